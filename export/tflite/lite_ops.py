"""Tables and list operations in ops that TFLite has built in. No tensor is ever empty, which some kernels refuse."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

NO_SYMBOL = 0x1FFFFF  # in no key
HASH_BITS, MIXER, PRIME = 28, 177_777_779, 268_435_399  # the last is the largest prime of that many bits
LONGEST_KEY, FURTHEST_SHIFT, LOAD = 64, 2048, 0.92
_BY_PLACE = np.random.default_rng(0).integers(1, 1 << HASH_BITS, LONGEST_KEY + 1)


def look_up(table: Any, indices: tf.Tensor) -> tf.Tensor:
    """From a constant table of int32, which is stored in as few bits as hold it."""
    values = np.asarray(table, np.int64)
    narrowest = next(kind for kind in (np.int8, np.int16, np.int32) if (values.astype(kind) == values).all())
    return tf.cast(tf.gather(values.astype(narrowest), indices), tf.int32)


def run_of(starts: Sequence[int], values: tf.Tensor) -> tf.Tensor:
    """For each value, the index of the last of `starts` that is not above it. The first of them is 0."""
    return tf.raw_ops.Bucketize(input=values, boundaries=[*map(float, starts[1:]), float(1 << 24)])


def by_code(values: Mapping[int, int], codes: tf.Tensor) -> tf.Tensor:
    """The value of each code point; 0 for one that is not listed."""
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
    """What comes before each value."""
    return tf.concat([[first], values], 0)[:-1]


def added_at(places: tf.Tensor, amounts: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """[size]: at each place, the sum of the amounts that are sent there."""
    return tf.scatter_nd(tf.expand_dims(places, 1), amounts, tf.reshape(size, [1]))


def next_marked(marks: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """For each place, the first from there on that is marked. The last must be."""
    return tf.gather(places_of(marks), tf.gather(tf.cumsum(as_int(marks), exclusive=True), places))


def on_path(steps: tf.Tensor) -> tf.Tensor:
    """Which places are reached from the first, where each leads `steps` further, and none past the end.

    All begin as reached, and those that no reached place leads to are dropped, until none is left to drop. That takes
    a few turns for a whole text, as a path that starts inside a word joins the true one at the word's end.
    """
    places = places_in(steps)
    targets, size = tf.expand_dims(places + steps, 1), tf.shape(steps) + 1
    is_first = as_int(tf.equal(places, 0))

    def drop(reached: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept = tf.minimum(tf.scatter_nd(targets, reached, size)[:-1], 1) + is_first
        return kept, tf.reduce_max(reached - kept) > 0

    return until_settled(drop, tf.minimum(steps, 1)) > 0


def until_settled(turn: Any, first: tf.Tensor) -> tf.Tensor:
    """`turn` takes and gives a vector, and whether it has changed."""
    shapes = tf.TensorShape([None]), tf.TensorShape([])
    return tf.while_loop(lambda _, changed: changed, turn, (first, tf.constant(True)), shapes)[0]


class Dictionary:
    """Finds every key that starts at every place of a sequence of symbols, at once.

    A key's hash is the sum of its scrambled symbols, each times a random number for its place, so one running sum gives
    the hashes of all prefixes. Two strings have the same one about once in 2**56. Each key has a slot of its own:
    its hash, plus a shift that was chosen for its bucket.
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
        """A table, from a value for each key."""
        table = np.full(self.size + self.shifts.max(), empty, np.int64)
        table[self.slots] = values
        return table

    def find(self, symbols: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[places, width]: for the string of each length at each place, its slot, and whether it is a key."""
        padded = tf.cast(tf.concat([symbols, [NO_SYMBOL] * self.width], 0), tf.int64)
        windows = tf.gather((padded + 1) * MIXER % PRIME, tf.expand_dims(places_in(symbols), 1) + tf.range(self.width))
        return self._slots(tf.cumsum(windows * _BY_PLACE[: self.width], axis=1))

    def find_parts(self, symbols: tf.Tensor, starts: tf.Tensor, part_of: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[parts]: the same for each part of a sequence that is cut at `starts`."""
        # One symbol past the longest key spoils the hash. The later ones are left out, so that no sum overflows.
        places = tf.minimum(places_in(symbols) - tf.gather(starts, part_of), self.width + 1)
        factors = tf.gather(np.append(_BY_PLACE[: self.width + 1], 0), places)
        terms = (tf.cast(symbols, tf.int64) + 1) * MIXER % PRIME * factors
        return self._slots(added_at(part_of, terms, tf.shape(starts)[0]))

    def _slots(self, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        slots = as_int(hashes % self.size) + look_up(self.shifts, hashes % self.buckets)
        return slots, tf.equal(tf.gather(self.hashes, slots), hashes)

    def longest(self, found: tf.Tensor) -> tf.Tensor:
        """The length of the longest key at each place; 0 where there is none."""
        return tf.reduce_max(as_int(found) * tf.range(1, self.width + 1), axis=1)

    def pick(self, cells: tf.Tensor, places: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """From [places, width], the cell of one length at each of these places."""
        return tf.gather(tf.reshape(cells, [-1]), places * self.width + lengths - 1)


def _shifts(bucket_of: np.ndarray, places: np.ndarray, buckets: int, size: int) -> np.ndarray | None:
    """For each bucket, the fullest first, the least shift that finds its keys free slots. None if one has none."""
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
