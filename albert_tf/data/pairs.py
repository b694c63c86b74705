"""Two consecutive segments of one document, for many rows at once."""

from typing import NamedTuple

import tensorflow as tf

from albert_tf.data.draws import Draws
from albert_tf.data.shards import Marks
from albert_tf.tasks.graph_rows import pair_lengths


class Text(NamedTuple):
    """A chunk's tokens without its marks. The other fields give the bounds of each sentence and of its document."""

    ids: tf.Tensor
    starts: tf.Tensor
    ends: tf.Tensor
    document_starts: tf.Tensor
    document_ends: tf.Tensor


class Segment(NamedTuple):
    """One range of tokens for each row. Both fields are [rows]."""

    start: tf.Tensor
    size: tf.Tensor


def find_sentences(chunk: tf.Tensor, marks: Marks) -> Text:
    ends_document = chunk == marks.document_end
    is_mark = ends_document | (chunk == marks.sentence_end)
    places = tf.cast(tf.where(is_mark)[:, 0], tf.int32)
    ends = places - tf.range(tf.size(places))  # the end of the sentence before each mark
    starts = tf.concat([[0], ends[:-1]], 0)
    documents = tf.cumsum(tf.cast(tf.gather(ends_document, places), tf.int32), exclusive=True)
    document_starts = tf.gather(tf.math.segment_min(starts, documents), documents)
    document_ends = tf.gather(tf.math.segment_max(ends, documents), documents)
    usable = tf.where((ends > starts) & (document_ends - document_starts > 1))[:, 0]  # a pair needs two tokens
    columns = tf.gather(tf.stack([starts, ends, document_starts, document_ends]), usable, axis=1)
    return Text(tf.gather(chunk, tf.where(~is_mark)[:, 0]), *tf.unstack(columns))


def consecutive_segments(text: Text, positions: tf.Tensor, targets: tf.Tensor, draws: Draws) -> tuple[Segment, Segment]:
    """Returns two consecutive segments around each position.

    Together they are whole sentences with at least `targets` tokens, if the document has that many.
    """

    def holding(places: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.searchsorted(text.ends, places, side="right"), tf.size(text.ends) - 1)

    first = holding(positions)
    start = tf.gather(text.starts, first)
    positions = tf.clip_by_value(positions, start, tf.gather(text.ends, first) - 1)
    reach = 2 * targets + 64  # a longer sentence is read only this far from the position
    lowest = tf.maximum(tf.gather(text.document_starts, first), positions - reach)
    highest = tf.minimum(tf.gather(text.document_ends, first), positions + reach)

    # Take at least two sentences. If the document ends too soon, take earlier ones.
    last = tf.minimum(tf.maximum(holding(tf.maximum(start, lowest) + targets - 1), first + 1), holding(highest - 1))
    end = tf.minimum(tf.gather(text.ends, last), highest)
    first = tf.maximum(tf.minimum(tf.minimum(first, holding(end - targets)), last - 1), holding(lowest))
    start = tf.maximum(tf.gather(text.starts, first), lowest)

    between_sentences = tf.gather(text.ends, first + draws.below(last - first))
    within_a_lone_one = start + 1 + draws.below(end - start - 1)  # so that its label still means order
    cut = tf.where(last > first, between_sentences, within_a_lone_one)
    return Segment(start, cut - start), Segment(cut, end - cut)


def fit_pair(first: Segment, second: Segment, capacity: tf.Tensor, draws: Draws) -> tuple[Segment, Segment]:
    """Trims the longer side at both ends, so that a ragged end does not tell which came first."""

    def trimmed(segment: Segment, keep: tf.Tensor) -> Segment:
        return Segment(segment.start + draws.below(segment.size - keep + 1), keep)

    kept = pair_lengths(first.size, second.size, capacity)
    return trimmed(first, kept[0]), trimmed(second, kept[1])
