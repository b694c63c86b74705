"""WordPiece in TensorFlow ops.

tensorflow-text's own BERT normalisers differ from transformers' on control characters, ligatures and more. So each
character is replaced by a table that is read off the Python tokenizer, and tensorflow-text cuts the words into tokens.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from albert_tf.text.graph_ops import import_text_ops
from albert_tf.text.marks import LONGEST_WORD
from albert_tf.text.rules import ITSELF, STRIPPED

SEPARATOR = "x0x"  # letters and a digit: normalising leaves it alone, and it ends no word
BLOCK = 0x1000
# Past plane 3, Unicode is unassigned or private. Those characters are all treated alike, except in these blocks.
BLOCK_STARTS = (*range(0, 0x41000, BLOCK), 0xE0000, 0xF0000, 0xFF000, 0x100000, 0x10F000)
LONGEST_BYTES = 4 * LONGEST_WORD


def replacement_table(spaced: Callable[[str], str], strips: Callable[[str], bool]) -> tuple[list[int], list[str]]:
    """Returns the first code point of each run of characters that are treated alike, and each run's replacement.

    A replacement has spaces where words end.
    """
    starts: list[int] = []
    replacements: list[str] = []
    for first in BLOCK_STARTS:
        block = [chr(code) for code in range(first, first + BLOCK)]
        words = spaced(SEPARATOR.join(["", *block, ""]))
        for character, found in zip(block, words.split(SEPARATOR)[1:-1], strict=True):
            replacement = found.replace(character, ITSELF) if character != " " else found
            if not found and strips(character):
                replacement = STRIPPED
            if not replacements or replacement != replacements[-1]:
                starts.append(ord(character))
                replacements.append(replacement)
    return starts, replacements


class GraphWordPiece(tf.Module):
    """A WordPiece tokenizer in TensorFlow ops. Its offsets count bytes, as tensorflow-text's do."""

    def __init__(self, tokens: list[str], run_starts: list[int], replacements: list[str]) -> None:
        super().__init__()
        ops = import_text_ops()
        before, itself, after = zip(*(replacement.partition(ITSELF) for replacement in replacements), strict=True)
        self.run_starts, self.keeps_itself = np.array(run_starts, np.int32), np.array(list(map(bool, itself)))
        self.before, self.after = np.array(before, object), np.array(after, object)
        self.is_stripped = self.before == STRIPPED
        self.spaces = ops.WhitespaceTokenizer()
        self.wordpiece = ops.FastWordpieceTokenizer(
            tokens, max_bytes_per_word=LONGEST_BYTES + 1, token_out_type=tf.int32, no_pretokenization=True
        )

    def tokenize(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self.tokenize_with_offsets(text)[0]

    def tokenize_with_offsets(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
        replaced, starts, ends = self._characters(text)  # [batch, (characters)]
        normalized = tf.strings.reduce_join(replaced, axis=1)
        words, word_starts, word_ends = self.spaces.tokenize_with_offsets(normalized)  # [batch, (words)]
        # The op's own limit is in bytes, so a word of too many characters is swapped for one of too many bytes.
        is_long = tf.strings.length(words.values, unit="UTF8_CHAR") > LONGEST_WORD
        cut = self.wordpiece.tokenize_with_offsets(tf.where(is_long, "a" * (LONGEST_BYTES + 2), words.values))
        ids, token_starts, token_ends = cut  # [words, (tokens)]

        # The normalised texts are laid end to end. A token's place in them shows which characters it came from.
        word_of_token = ids.value_rowids()
        text_starts = tf.cumsum(tf.cast(tf.strings.length(normalized), tf.int64), exclusive=True)
        word_starts, word_ends = (tf.cast(each, tf.int64) for each in (word_starts, word_ends))
        first_bytes = word_starts.values + tf.gather(text_starts, words.value_rowids())
        origin, sizes = tf.gather(first_bytes, word_of_token), word_ends.values - word_starts.values
        token_ends = tf.where(tf.gather(is_long, word_of_token), tf.gather(sizes, word_of_token), token_ends.values)
        character_ends = tf.cumsum(tf.cast(tf.strings.length(replaced.values), tf.int64))
        first = tf.searchsorted(character_ends, origin + token_starts.values, side="right")
        last = tf.searchsorted(character_ends, origin + token_ends, side="left")

        splits = tf.gather(ids.row_splits, words.row_splits)
        flat = ids.values, tf.gather(starts.values, first), tf.gather(ends.values, last)
        ids, starts, ends = (tf.RaggedTensor.from_row_splits(values, splits, validate=False) for values in flat)
        return ids, starts, ends

    def _characters(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
        """Returns each character's replacement, and the byte offsets of its start and end in its text."""
        codes, starts = tf.strings.unicode_decode_with_offsets(text, "UTF-8")
        runs = tf.searchsorted(self.run_starts, codes.values, side="right") - 1
        is_kept = codes.with_values(~tf.gather(self.is_stripped, runs))
        runs = tf.boolean_mask(runs, is_kept.values)
        codes, starts = (tf.ragged.boolean_mask(each, is_kept) for each in (codes, starts))
        itself = tf.where(
            tf.gather(self.keeps_itself, runs), tf.strings.unicode_encode(codes.values[:, None], "UTF-8"), ""
        )
        replaced = tf.gather(self.before, runs) + itself + tf.gather(self.after, runs)
        ends = tf.concat([starts, tf.cast(tf.strings.length(text), tf.int64)[:, None]], 1)[:, 1:]
        return codes.with_values(replaced), starts, ends
