"""Whole-word n-gram masking, for many rows at once."""

import math
from typing import NamedTuple

import tensorflow as tf

from albert_tf.data.dataset import Batch
from albert_tf.data.draws import Draws
from albert_tf.text.tokenizer import Tokenizer

MASK_RATE = 0.15
SPAN_WORDS = (1,) * 6 + (2,) * 3 + (3,) * 2  # a span of n words is drawn with weight 1/n
SPARE_SPANS, ROUNDS = 8, 3  # extra spans and rounds help to use up a row's mask budget


class Masking(NamedTuple):
    cap: int | None = None  # the most masks in a row; 0 masks nothing
    rate: float = MASK_RATE
    fewest: int = 1

    def most(self, tokens: int) -> int:
        most = math.ceil(self.rate * tokens)
        return most if self.cap is None else min(most, self.cap)


def masked_rows(
    tokens: tf.Tensor,
    joins: tf.Tensor,
    sizes: tf.Tensor,
    length: int,
    tokenizer: Tokenizer,
    masking: Masking,
    draws: Draws,
) -> Batch:
    """Returns the network's masked inputs [rows, length], and the words that were masked.

    `tokens` holds no special tokens. A row has `sizes` tokens, and its second segment starts at `joins`. Where the two
    are equal, the row is a single text.
    """
    special, (count, width) = tokenizer.special, tokens.shape
    join, size = joins[:, None], sizes[:, None]
    starts = word_starts(tokens, tokenizer) | (tf.range(width) == join)
    chosen, used = choose_positions(starts, joins, sizes, masking, draws)  # [rows, most masks]

    places, end = tf.range(length), size + 1 + tf.cast(size > join, tf.int32)  # `end` is the last [SEP]
    is_real, is_second = places <= end, places > join + 1
    shifted = [tf.pad(tokens, [[0, 0], [before, length - width - before]]) for before in (1, 2)]
    ids = tf.where(is_second, shifted[1], shifted[0])
    ids = tf.where((places == join + 1) | (places == end), special.sep, tf.where(is_real, ids, 0))
    ids = tf.where(places == 0, special.cls, ids)

    chosen = tf.where(used, chosen + 1 + tf.cast(chosen >= join, tf.int32), 0)  # an unused slot points at [CLS]
    words = of_each_row(ids, chosen)
    shown = tf.where(used, corrupted(words, tokenizer, draws), words)
    flat = chosen + length * tf.range(count)[:, None]
    ids = tf.tensor_scatter_nd_update(tf.reshape(ids, [-1]), flat[..., None], shown)
    return {
        "ids": tf.reshape(ids, [count, length]),
        "mask": tf.cast(is_real, tf.int32),
        "segment_ids": tf.cast(is_real & is_second, tf.int32),
        "positions": chosen,
        "words": tf.where(used, words, 0),
        "word_weights": tf.cast(used, tf.float32),
    }


def word_starts(ids: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    """Does what `Tokenizer.word_starts` does, in TensorFlow ops, for rows without special tokens."""
    opens, closes = tokenizer.word_edges
    before = ids[:, :-1]
    starts = (tf.gather(opens, ids[:, 1:]) | tf.gather(closes, before)) & (before != tokenizer.bare_space)
    return tf.pad(starts, [[0, 0], [1, 0]], constant_values=True)


def choose_positions(
    starts: tf.Tensor, joins: tf.Tensor, sizes: tf.Tensor, masking: Masking, draws: Draws
) -> tuple[tf.Tensor, tf.Tensor]:
    """Chooses a share of each row's `sizes` tokens to mask, in spans of whole words.

    `starts` marks the first token of each word. No span crosses `joins`, where a row's second segment starts.
    Returns two tensors of [rows, most]: the sorted positions, and which of them are used.
    """
    rows, length = starts.shape
    most = masking.most(length)
    budgets = tf.cast(masking.rate * tf.cast(sizes, tf.float32) + draws.uniform([rows]), tf.int32)
    remaining = tf.minimum(tf.maximum(budgets, masking.fewest), most)[:, None]
    firsts, choices = _candidate_spans(starts, joins, sizes, min(most + SPARE_SPANS, length), draws)

    taken = tf.zeros_like(firsts)  # [rows, spans]: tokens
    for _ in range(ROUNDS):  # takes the spans in order, and drops words from each until it fits the budget
        fitting = tf.where(choices <= remaining, choices, 0)
        wanted = tf.where(taken > 0, 0, tf.reduce_max(fitting, axis=0))
        granted = tf.where(tf.cumsum(wanted, axis=1) <= remaining, wanted, 0)
        taken, remaining = taken + granted, remaining - tf.reduce_sum(granted, axis=1, keepdims=True)

    totals, slots = tf.cumsum(taken, axis=1), tf.broadcast_to(tf.range(most), [rows, most])
    span = tf.minimum(tf.searchsorted(totals, slots, side="right"), firsts.shape[1] - 1)
    positions, used = slots + of_each_row(firsts + taken - totals, span), slots < totals[:, -1:]
    return -tf.math.top_k(-tf.where(used, positions, length), most).values, used


def _candidate_spans(
    starts: tf.Tensor, joins: tf.Tensor, sizes: tf.Tensor, count: int, draws: Draws
) -> tuple[tf.Tensor, tf.Tensor]:
    """Divides each row into spans, and draws `count` of them.

    Returns the first token of each [rows, count], and the size of its first one, two and three words [3, rows, count].
    """
    rows, length = starts.shape
    words_so_far = tf.cumsum(tf.cast(starts, tf.int32), axis=1)
    words, before_join = (of_each_row(words_so_far, end[:, None] - 1) for end in (sizes, joins))
    span_words = tf.gather(SPAN_WORDS, tf.cast(draws.uniform([rows, length]) * len(SPAN_WORDS), tf.int32))
    span_ends = tf.cumsum(span_words, axis=1)
    crossing = tf.searchsorted(span_ends, before_join)  # this span is cut at the join, and the later ones move up
    excess = of_each_row(span_ends, crossing) - before_join
    spans = tf.searchsorted(span_ends, words + excess) + 1
    drawn = tf.math.top_k(tf.where(tf.range(length) < spans, draws.uniform([rows, length]), -1.0), count).indices

    span = of_each_row(span_words, drawn)
    first = of_each_row(span_ends, drawn) - span - tf.where(drawn > crossing, excess, 0)
    span -= tf.where(drawn == crossing, excess, 0)
    edges = tf.concat([first + tf.minimum(span, n) for n in range(max(SPAN_WORDS) + 1)], axis=1)
    tokens = tf.minimum(tf.searchsorted(words_so_far, edges, side="right"), sizes[:, None])
    firsts, *ends = tf.split(tokens, max(SPAN_WORDS) + 1, axis=1)
    return firsts, tf.stack(ends) - firsts


def of_each_row(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, places, axis=1, batch_dims=1)


def corrupted(tokens: tf.Tensor, tokenizer: Tokenizer, draws: Draws) -> tf.Tensor:
    """Returns the tokens with 80% replaced by [MASK], 10% by a random token, and 10% unchanged."""
    random = draws.below(tf.fill(tokens.shape, len(tokenizer) - len(tokenizer.special)))
    for special in sorted(tokenizer.special):  # skips the special ids
        random += tf.cast(random >= special, tf.int32)
    draw = draws.uniform(tokens.shape)
    return tf.where(draw < 0.8, tokenizer.special.mask, tf.where(draw < 0.9, random, tokens))
