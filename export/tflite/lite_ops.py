"""Lookup tables and list operations, made from TFLite's built-in ops.

No tensor is ever empty, because some kernels refuse empty tensors.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

NO_SYMBOL = 0x1FFFFF  # a symbol that no key contains
HASH_BITS, MIXER, PRIME = 28, 177_777_779, 268_435_399  # PRIME is the largest prime that fits in HASH_BITS
LONGEST_KEY, FURTHEST_SHIFT, LOAD = 64, 2048, 0.92
_BY_PLACE = np.random.default_rng(0).integers(1, 1 << HASH_BITS, LONGEST_KEY + 1)


def look_up(table: Any, indices: tf.Tensor) -> tf.Tensor:
    """Returns int32 values from a constant table, which is stored in the narrowest integer type that holds it."""
    values = np.asarray(table, np.int64)
    narrowest = next(kind for kind in (np.int8, np.int16, np.int32) if (values.astype(kind) == values).all())
    return tf.cast(tf.gather(values.astype(narrowest), indices), tf.int32)


def run_of(starts: Sequence[int], values: tf.Tensor) -> tf.Tensor:
    """Returns, for each value, the index of the last of `starts` that is not above it. `starts` begins with 0."""
    return tf.raw_ops.Bucketize(input=values, boundaries=[*map(float, starts[1:]), float(1 << 24)])


def by_code(values: Mapping[int, int], codes: tf.Tensor) -> tf.Tensor:
    """Returns the value of each code point, or 0 for a code point that is not in `values`."""
    edges = sorted({0, *values, *(code + 1 for code in values)})
    runs = [next(same) for _, same in itertools.groupby(edges, lambda code: values.get(code, 0))]
    return look_up([values.get(code, 0) for code in runs], run_of(runs, codes))


def as_int(marks: tf.Tensor) -> tf.Tensor:
    return tf.cast(marks, tf.int32)


def places_of(marks: tf.Tensor) -> tf.Tensor:
    return tf.reshape(as_int(tf.where(marks)), [-1])


def places_in(values: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.shape(values)[0])


def shifted(values: tf.Tensor, first: int | bool) -> tf.Tensor:
    """Shifts the values one place to the right, and puts `first` at the start."""
    return tf.concat([[first], values], 0)[:-1]


def added_at(places: tf.Tensor, amounts: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Returns a vector [size] that has, at each place, the sum of the amounts for that place."""
    return tf.scatter_nd(tf.expand_dims(places, 1), amounts, tf.reshape(size, [1]))


def next_marked(marks: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Returns the first marked place at or after each of `places`. The last entry of `marks` must be true."""
    return tf.gather(places_of(marks), tf.gather(tf.cumsum(as_int(marks), exclusive=True), places))


def on_path(steps: tf.Tensor) -> tf.Tensor:
    """Returns which places are reached from the first one, if each place leads `steps` places further.

    No step may lead past the end. At first, every place counts as reached. Each iteration drops the places that no
    reached place leads to, until nothing changes. A whole text needs only a few iterations, because a path that starts
    inside a word joins the true path at the end of that word.
    """
    places = places_in(steps)
    targets, size = tf.expand_dims(places + steps, 1), tf.shape(steps) + 1
    is_first = as_int(tf.equal(places, 0))

    def drop(reached: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept = tf.minimum(tf.scatter_nd(targets, reached, size)[:-1], 1) + is_first
        return kept, tf.reduce_max(reached - kept) > 0

    return until_settled(drop, tf.minimum(steps, 1)) > 0


def until_settled(turn: Any, first: tf.Tensor) -> tf.Tensor:
    """Applies `turn` until the vector stops changing. `turn` takes and returns the vector and a "changed" flag."""
    shapes = tf.TensorShape([None]), tf.TensorShape([])
    return tf.while_loop(lambda _, changed: changed, turn, (first, tf.constant(True)), shapes)[0]


class Dictionary:
    """A perfect hash table that finds, all at once, every key that starts at any place in a sequence of symbols.

    To hash a key, each symbol is scrambled and multiplied by a random number for its place, and the products are
    summed. One running sum therefore gives the hashes of all prefixes. Two strings have the same hash about once in
    2**56. Each key has a slot of its own, which is its hash modulo the size, plus a shift chosen for its bucket.
    """

    def __init__(self, keys: Sequence[Sequence[int]]) -> None:
        self.keys, self.width = keys, max(map(len, keys))
        symbols = np.array([(*key, *[-1] * (self.width - len(key))) for key in keys], np.int64)
        hashes = ((symbols + 1) * MIXER % PRIME) @ _BY_PLACE[: self.width]
        self.buckets, self.size, shifts = len(keys) // 2 + 1, int(len(keys) / LOAD), None
        while shifts is None:
            self.size += 1
            shifts = _shifts(hashes % self.buckets, hashes % self.size, self.buckets, self.size)
        self.shifts, self.slots = shifts, hashes % self.size + shifts[hashes % self.buckets]
        self.hashes = self.by_slot(hashes, -1)

    def by_slot(self, values: Any, empty: int = 0) -> np.ndarray:
        """Turns a value for each key into a table that is indexed by slot."""
        table = np.full(self.size + self.shifts.max(), empty, np.int64)
        table[self.slots] = values
        return table

    def find(self, symbols: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the slot of the string of each length at each place, and whether it is a key: [places, width]."""
        padded = tf.cast(tf.concat([symbols, [NO_SYMBOL] * self.width], 0), tf.int64)
        windows = tf.gather((padded + 1) * MIXER % PRIME, tf.expand_dims(places_in(symbols), 1) + tf.range(self.width))
        return self._slots(tf.cumsum(windows * _BY_PLACE[: self.width], axis=1))

    def find_parts(self, symbols: tf.Tensor, starts: tf.Tensor, part_of: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Cuts the sequence at `starts`. Returns the slot of each part, and whether it is a key: [parts]."""
        # One symbol past the longest key is enough to spoil the hash. Later symbols are left out, so that no sum
        # overflows.
        places = tf.minimum(places_in(symbols) - tf.gather(starts, part_of), self.width + 1)
        factors = tf.gather(np.append(_BY_PLACE[: self.width + 1], 0), places)
        terms = (tf.cast(symbols, tf.int64) + 1) * MIXER % PRIME * factors
        return self._slots(added_at(part_of, terms, tf.shape(starts)[0]))

    def _slots(self, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        slots = as_int(hashes % self.size) + look_up(self.shifts, hashes % self.buckets)
        return slots, tf.equal(tf.gather(self.hashes, slots), hashes)

    def longest(self, found: tf.Tensor) -> tf.Tensor:
        """Returns the length of the longest key that starts at each place, or 0 if none does."""
        return tf.reduce_max(as_int(found) * tf.range(1, self.width + 1), axis=1)

    def pick(self, cells: tf.Tensor, places: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Returns the entry of `cells` [places, width] for each of these places and its length."""
        return tf.gather(tf.reshape(cells, [-1]), places * self.width + lengths - 1)


def _shifts(bucket_of: np.ndarray, places: np.ndarray, buckets: int, size: int) -> np.ndarray | None:
    """Returns, for each bucket, the smallest shift that moves all its keys to free slots.

    The fullest buckets are placed first. The result is None if some bucket has no such shift.
    """
    if len(np.unique(bucket_of * size + places)) < len(places):
        return None
    counts, shifts = np.bincount(bucket_of, minlength=buckets), np.zeros(buckets, np.int64)
    members = np.split(places[np.argsort(bucket_of)], counts.cumsum())
    free = np.ones(size + FURTHEST_SHIFT, bool)
    for bucket in np.argsort(-counts)[: np.count_nonzero(counts)]:
        fits = np.logical_and.reduce([free[place : place + FURTHEST_SHIFT] for place in members[bucket]])
        shifts[bucket] = fits.argmax()
        if not fits[shifts[bucket]]:
            return None
        free[members[bucket] + shifts[bucket]] = False
    return shifts
