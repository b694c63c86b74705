"""Turns UTF-8 bytes into normalised characters, with TFLite's built-in ops."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from albert_tf.export.tflite import lite_ops
from albert_tf.export.tflite.lite_ops import Dictionary, as_int, by_code, look_up, places_in, places_of, shifted

from albert_tf.text.rules import ITSELF, STRIPPED, Rules

SPACE, REPLACEMENT, LAST_CODE = 0x20, 0xFFFD, 0x10FFFF
_KEEP = -1  # in a stored replacement, this stands for the original character

# These tables are indexed by a character's first byte. `_SIZES` has the character's length in bytes, or 0 if no
# character starts with that byte. `_LEADS` has the bits that the byte adds to the code point.
_BYTES = np.arange(256)
_SIZES = np.select([_BYTES < 0x80, _BYTES < 0xC2, _BYTES < 0xE0, _BYTES < 0xF0, _BYTES < 0xF5], [1, 0, 2, 3, 4], 0)
_LEADS = (_BYTES & np.array([0, 0x7F, 0x1F, 0x0F, 0x07])[_SIZES]) << (6 * (_SIZES - 1).clip(0))
# The place values of the next three bytes. A byte that is not part of the character gets 0.
_WEIGHTS = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 0], [64, 1, 0], [4096, 64, 1]])[_SIZES]


class Characters(NamedTuple):
    """The characters of a text, with a space added at each end. Those two spaces take up no bytes."""

    codes: tf.Tensor
    starts: tf.Tensor  # in bytes


class Normalized(NamedTuple):
    """A normalised text. Each word has one space before it, and one more space ends the text."""

    codes: tf.Tensor
    sources: tf.Tensor  # for each code point, the index of the original character


def read_utf8(data: tf.Tensor) -> Characters:
    """Decodes UTF-8 from int32 bytes that are padded with zeros.

    An invalid byte becomes U+FFFD, or joins the character before it.
    """
    size = tf.reduce_max(as_int(tf.cast(data, tf.bool)) * (places_in(data) + 1))
    text = tf.concat([[SPACE], data], 0)[: size + 1]
    text = tf.concat([text, [SPACE] * 4], 0)
    starts = places_of(((text < 0x80) | (text >= 0xC0))[:-3])
    first = tf.gather(text, starts)
    rest = tf.gather(text, tf.expand_dims(starts, 1) + [1, 2, 3])
    # A byte that is not a continuation byte gets a value above any code point, but too small to overflow the sum.
    bits = look_up(np.where((_BYTES >= 0x80) & (_BYTES < 0xC0), _BYTES - 0x80, 1 << 21), rest)
    parts = tf.minimum(tf.cast(bits, tf.int64) * tf.gather(_WEIGHTS, first), 1 << 21)
    codes = look_up(np.where(_SIZES, _LEADS, REPLACEMENT), first) + tf.reduce_sum(as_int(parts), axis=1)
    return Characters(tf.where(codes > LAST_CODE, REPLACEMENT, codes), tf.maximum(starts - 1, 0))


class Normalizer:
    def __init__(self, rules: Rules) -> None:
        self.run_starts = list(rules.characters)
        self.classes, sequences = _by_classes(rules.sequences)
        self.sequences = Dictionary(list(sequences)) if sequences else None
        self.least_of_sequences = min((max(map(ord, text)) for text in rules.sequences), default=0)
        # The rules are numbered in this order: the runs of characters, the sequences, and one rule that gives nothing.
        targets = [*rules.characters.values(), *sequences.values(), ""]
        self.is_stripped = [target == STRIPPED for target in targets]
        self.is_space = [target == " " for target in targets]
        stored = [[_KEEP if c == ITSELF else ord(c) for c in target if c != STRIPPED] for target in targets]
        self.sizes = list(map(len, stored))
        self.pool, self.pool_ends = [code for target in stored for code in target], np.cumsum(self.sizes)

    def runs(self, codes: tf.Tensor) -> tf.Tensor:
        return lite_ops.run_of(self.run_starts, codes)

    def __call__(self, codes: tf.Tensor) -> Normalized:
        rules = self._rules(codes)
        ends = tf.cumsum(look_up(self.sizes, rules))  # where each replacement ends in the output
        total = tf.reduce_max(ends)
        sources = tf.cumsum(lite_ops.added_at(ends, tf.minimum(ends, 1), total + 1)[:-1])
        stored = look_up(self.pool, tf.gather(look_up(self.pool_ends, rules) - ends, sources) + places_in(sources))
        replaced = tf.where(tf.equal(stored, _KEEP), tf.gather(codes, sources), stored)
        kept = places_of(tf.not_equal(replaced, SPACE) | tf.not_equal(shifted(replaced, 0), SPACE))
        return Normalized(tf.gather(replaced, kept), tf.gather(sources, kept))

    def _rules(self, codes: tf.Tensor) -> tf.Tensor:
        """Returns the number of the rule that starts at each character."""
        singles, sequences = self.runs(codes), self.sequences
        if not sequences:
            return singles
        is_plain = tf.reduce_max(codes) < self.least_of_sequences  # true of English text, which skips the search
        return tf.cond(is_plain, lambda: singles, lambda: self._with_sequences(sequences, codes, singles))

    def _with_sequences(self, sequences: Dictionary, codes: tf.Tensor, singles: tf.Tensor) -> tf.Tensor:
        slots, found = sequences.find(by_code(self.classes, codes))
        steps = tf.maximum(sequences.longest(found), 1)
        numbers = sequences.by_slot(len(self.run_starts) + np.arange(len(sequences.keys)))
        rules = tf.where(steps > 1, look_up(numbers, sequences.pick(slots, places_in(codes), steps)), singles)
        return tf.where(lite_ops.on_path(steps), rules, len(self.sizes) - 1)


def _by_classes(sequences: dict[str, str]) -> tuple[dict[int, int], dict[tuple[int, ...], str]]:
    """Groups the characters that are interchangeable in every rule into numbered classes.

    Returns each character's class, and the rules written in classes. Only a tenth of NFKC's rules remain.
    """
    uses = defaultdict[str, list[tuple[str, str, str]]](list)
    for source, target in sequences.items():
        for place, character in enumerate(source):
            uses[character].append((source[:place], source[place + 1 :], target))
    numbers: dict[frozenset[tuple[str, str, str]], int] = {}
    classes = {ord(each): numbers.setdefault(frozenset(own), len(numbers) + 1) for each, own in uses.items()}
    return classes, {tuple(classes[ord(each)] for each in source): target for source, target in sequences.items()}
