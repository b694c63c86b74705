// What an app needs around a file that takes text: bytes in, and the outputs as labels or spans. See docs/phones.md.
import 'dart:convert';
import 'dart:math';
import 'dart:typed_data';

/// `start` and `end` index the Dart string.
typedef Entity = ({String text, String label, int start, int end, double score});

/// UTF-8, cut or padded with zeros to the size of the input tensor.
Uint8List textInput(String text, int size) => Uint8List(size)..setAll(0, utf8.encode(text).take(size));

/// From an offset in UTF-8 to one in the string. A character of four bytes counts twice there.
int stringIndex(List<int> bytes, int offset) =>
    bytes.take(offset).fold(0, (index, byte) => index + (byte >= 0xF0 ? 2 : byte & 0xC0 == 0x80 ? 0 : 1));

List<Entity> entities(String text, List<String> labels, int count, List<int> found, List<double> scores) {
  final bytes = utf8.encode(text);
  return List.generate(count, (index) {
    final (start, end) = (stringIndex(bytes, found[3 * index]), stringIndex(bytes, found[3 * index + 1]));
    final label = labels[found[3 * index + 2]];
    return (text: text.substring(start, end), label: label, start: start, end: end, score: scores[index]);
  });
}

/// Null for off-topic text: `minScore` is the `min_score` that `finetune` printed.
(String, double)? bestLabel(List<String> labels, List<double> scores, double minScore) {
  final best = scores.reduce(max);
  return best < minScore ? null : (labels[scores.indexOf(best)], best);
}
