"""The SentencePiece and WordPiece tokenizers, made from TFLite's built-in ops."""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from albert_tf.export.tflite import lite_ops
from albert_tf.export.tflite.lite_normalizer import SPACE, Characters, Normalized, Normalizer, read_utf8
from albert_tf.export.tflite.lite_ops import (
    Dictionary,
    added_at,
    as_int,
    look_up,
    next_marked,
    places_in,
    places_of,
    shifted,
)

from albert_tf.text.marks import LONGEST_WORD
from albert_tf.text.tokenizer import MASK_TEXT, Tokenizer, encodable

# Scores are integers, because the converter would quantize a table of floats. The lowest bits are left for a length.
SCORE_UNITS, LENGTH_UNITS = 1 << 20, lite_ops.LONGEST_KEY
NEVER = -(1 << 60)
MASK_MARK = "\ud800"  # a surrogate, which valid UTF-8 never contains
WHITE_SPACE = {code: 1 for code in range(0x3001) if chr(code).isspace()}


class Tokens(NamedTuple):
    """The tokens of a text. Each vector has one extra entry after the last token, which means nothing."""

    ids: tf.Tensor
    starts: tf.Tensor  # in bytes, after any spaces before the token
    ends: tf.Tensor

    @property
    def size(self) -> tf.Tensor:
        return tf.shape(self.ids)[0] - 1


def _whole_word_marks(tokenizer: Tokenizer, tokens: dict[str, int]) -> list[bool]:
    """Returns, for each token, whether a word of that spelling always becomes that one token, in any context."""
    if any(" " in text[1:] for text in tokens):  # such a token may extend into the next word
        return [False] * len(tokens)
    found = tokenizer.encode_many([encodable(text) if text.startswith(" ") else "" for text in tokens])
    return [text != " " and own.tolist() == [id_] for own, (text, id_) in zip(found, tokens.items(), strict=True)]


class LiteTokenizer:
    """Tokenizes one text. With `with_masks`, the text "[MASK]" becomes the mask token."""

    def __init__(self, tokenizer: Tokenizer, with_masks: bool = False) -> None:
        rules, self.unknown = tokenizer.rules(), tokenizer.special.unk
        if with_masks:
            sequences, tokens = {MASK_TEXT: f" {MASK_MARK} "}, {f" {MASK_MARK}": tokenizer.special.mask}
            rules = dataclasses.replace(rules, sequences=rules.sequences | sequences, tokens=rules.tokens | tokens)
        tokens = {text: id_ for text, id_ in rules.tokens.items() if len(text) <= lite_ops.LONGEST_KEY}
        self.normalizer, self.vocabulary = Normalizer(rules), Dictionary([list(map(ord, text)) for text in tokens])
        self.ids, self.scores = self.vocabulary.by_slot(list(tokens.values())), None
        self.is_whole_word = self.vocabulary.by_slot(_whole_word_marks(tokenizer, tokens))
        if rules.scores is not None:
            scores = [round(rules.scores.get(id_, 0) * SCORE_UNITS) for id_ in tokens.values()]
            self.scores = self.vocabulary.by_slot(scores)
            self.unknown_score = round(rules.scores[self.unknown] * SCORE_UNITS)

    def __call__(self, data: tf.Tensor) -> Tokens:
        """Tokenizes int32 bytes that are padded with zeros."""
        text = read_utf8(data)
        normalized = self.normalizer(text.codes)
        places, ids, is_known = self._cut(normalized.codes)
        if self.scores is None:
            return self._whole_words(text, normalized, places, ids, is_known)
        return self._merged_unknowns(text, normalized, places, ids, is_known)

    def _cut(self, codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns where each token starts, its id, and whether it is in the vocabulary.

        Most words are one token, which a single look-up finds. The search for the best tokenization runs only on the
        other words.
        """
        opens = tf.equal(codes, SPACE)
        starts, word_of = places_of(opens), tf.cumsum(as_int(opens)) - 1
        slots, found = self.vocabulary.find_parts(codes, starts, word_of)
        is_whole = as_int(found) * look_up(self.is_whole_word, slots)
        others = places_of(tf.gather(is_whole, word_of) < 1)  # never empty, as the last space is not a whole word
        places, ids, is_known = self._search(tf.gather(codes, others))

        # A character's mark is 0 inside a token, 1 where an unknown token starts, and the id plus 2 where a known token
        # starts.
        marks = tf.concat([is_whole * (look_up(self.ids, slots) + 2), as_int(is_known) * (ids + 1) + 1], 0)
        marks = added_at(tf.concat([starts, tf.gather(others, places)], 0), marks, tf.shape(codes)[0])
        places = places_of(marks > 0)
        marks = tf.gather(marks, places)
        return places, marks - 2, marks > 1

    def _search(self, codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the same as `_cut`, from a table of every token that starts at every character."""
        slots, found = self.vocabulary.find(codes)
        longest = self.vocabulary.longest(found)
        steps = tf.maximum(longest, 1) if self.scores is None else self._best_steps(slots, found, longest)
        places = places_of(lite_ops.on_path(steps))
        lengths = tf.gather(steps, places)
        is_known = self.vocabulary.pick(found, places, lengths)
        return places, look_up(self.ids, self.vocabulary.pick(slots, places, lengths)), is_known

    def _best_steps(self, slots: tf.Tensor, found: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
        """Returns, for each place, the length of the first token in the best tokenization of the rest of its word.

        In a tie, the shortest token wins. All words are searched at once, with one iteration for each token of the
        longest word.
        """
        places, lengths = places_in(longest), np.arange(1, self.vocabulary.width + 1, dtype=np.int32)
        known = tf.cast(look_up(self.scores, slots), tf.int64) * LENGTH_UNITS
        otherwise = np.where(lengths == 1, self.unknown_score * LENGTH_UNITS, NEVER)
        # The lowest bits encode the length, so the maximum also tells which length won.
        gains = tf.where(found, known, otherwise) + (LENGTH_UNITS - lengths).astype(np.int64)

        # No token crosses a word boundary, so as many tokens have ended there as have begun.
        reach = tf.maximum(longest, 1)
        ended = tf.cumsum(added_at(places + reach, tf.minimum(reach, 1), tf.shape(places)[0] + len(lengths)))
        is_inside = tf.cast(ended < tf.minimum(places_in(ended), tf.shape(places)[0]), tf.int64)
        targets = tf.expand_dims(places, 1) + lengths
        # The text after a boundary scores 0. So such targets point to the last place, which always holds 0.
        targets = tf.where(tf.gather(is_inside, targets) > 0, targets, tf.shape(places)[0])

        def improve(best: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            totals = tf.concat([best - best % LENGTH_UNITS, tf.zeros([1], tf.int64)], 0)
            better = tf.reduce_max(gains + tf.gather(totals, targets), axis=1)
            return better, tf.reduce_any(tf.not_equal(better, best))

        best = lite_ops.until_settled(improve, tf.cast(reach, tf.int64) + NEVER)
        return LENGTH_UNITS - as_int(best % LENGTH_UNITS)

    def _merged_unknowns(
        self, text: Characters, normalized: Normalized, places: tf.Tensor, ids: tf.Tensor, is_known: tf.Tensor
    ) -> Tokens:
        """Merges each run of unknown characters into one token, as SentencePiece does.

        Each token ends where the next begins.
        """
        is_last = tf.equal(places, tf.shape(normalized.codes)[0] - 1)
        kept = places_of(is_known | shifted(is_known, True) | is_last)
        ids = tf.gather(tf.where(is_known, ids, self.unknown), kept)

        is_end = tf.equal(places_in(text.codes), tf.shape(text.codes)[0] - 1)
        is_text = tf.not_equal(text.codes, SPACE) & (
            look_up(self.normalizer.is_space, self.normalizer.runs(text.codes)) < 1
        )
        firsts = tf.gather(normalized.sources, tf.gather(places, kept))
        firsts = tf.maximum(firsts, tf.reduce_min(places_of(is_text | is_end)))
        lasts = tf.gather(firsts, tf.minimum(places_in(firsts) + 1, tf.shape(firsts)[0] - 1))
        visible = next_marked((lite_ops.by_code(WHITE_SPACE, text.codes) < 1) | is_end, firsts)
        return Tokens(ids, tf.gather(text.starts, tf.minimum(visible, lasts)), tf.gather(text.starts, lasts))

    def _whole_words(
        self, text: Characters, normalized: Normalized, places: tf.Tensor, ids: tf.Tensor, is_known: tf.Tensor
    ) -> Tokens:
        """Replaces a word that is too long or cannot be spelt with one unknown token, as WordPiece does."""
        opens = tf.equal(normalized.codes, SPACE)
        word_of, size = tf.cumsum(as_int(opens)), tf.shape(opens)[0]
        words = tf.gather(word_of, places)
        faults = added_at(words, as_int(~is_known), size + 1)
        is_long = added_at(word_of, as_int(~opens), size + 1) > LONGEST_WORD
        is_spelt = tf.gather((faults < 1) & ~is_long, words)
        kept = places_of(is_spelt | tf.gather(opens, places))
        ids, places = tf.gather(tf.where(is_spelt, ids, self.unknown), kept), tf.gather(places, kept)

        firsts = tf.gather(normalized.sources, tf.minimum(places + as_int(tf.gather(opens, places)), size - 1))
        following = tf.gather(places, tf.minimum(places_in(places) + 1, tf.shape(places)[0] - 1))
        after = tf.gather(normalized.sources, tf.maximum(following - 1, 0)) + 1
        is_own = look_up(self.normalizer.is_stripped, self.normalizer.runs(text.codes)) < 1
        return Tokens(ids, tf.gather(text.starts, firsts), tf.gather(text.starts, next_marked(is_own, after)))
