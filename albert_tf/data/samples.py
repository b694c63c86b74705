"""Fine-tuning samples as a few flat tensors, from which TensorFlow ops gather a batch."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.data.dataset import Batch
from albert_tf.tasks.features import IGNORED, PerToken, Row, Sample


def mapped_table(path: Path, dtype: type, shape: tuple[int, int]) -> tf.Variable:
    """Maps a file of rows into a variable, without loading it.

    It must be a variable, since tf.data copies any plain tensor into memory.
    """
    mapped: np.ndarray = np.memmap(path, dtype, "c", shape=shape)
    with tf.device("CPU"):
        return tf.Variable(tf.experimental.dlpack.from_dlpack(mapped.__dlpack__()), trainable=False)


class Extents:
    """The starts and sizes of lists that are stored one after the other."""

    def __init__(self, sizes: Sequence[int] | np.ndarray) -> None:
        array = np.array(sizes, np.int64)
        self.sizes, self.starts = tf.constant(array), tf.constant(np.cumsum(array) - array)

    def places(self, chosen: tf.Tensor, length: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the indices of the `chosen` lists' items along a new last axis, and a mask of the real ones.

        Past the end of a list, the index is 0.
        """
        steps = tf.cast(tf.range(length), tf.int64)
        is_real = steps < tf.gather(self.sizes, chosen)[..., None]
        return tf.where(is_real, tf.gather(self.starts, chosen)[..., None] + steps, 0), is_real


class Lists:
    """Lists of integers, of any lengths."""

    def __init__(self, lists: Sequence[Sequence[int]]) -> None:
        self.extents = Extents(list(map(len, lists)))
        self.values = tf.constant(np.fromiter(itertools.chain(*lists, [0]), np.int32))

    def padded(self, chosen: tf.Tensor, length: tf.Tensor | int, filler: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the `chosen` lists, padded along a new last axis, and a mask of their real items."""
        places, is_real = self.extents.places(chosen, length)
        return tf.where(is_real, tf.gather(self.values, places), filler), is_real


class SampleTable:
    """Holds all samples as tensors. An extra empty sample with weight 0 comes last, to fill up short batches."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.count, self.rows_each = len(samples), max(len(sample.rows) for sample in samples)
        groups = [sample.rows for sample in samples] + [[]]
        self.rows = [row for group in groups for row in (*group, *[Row([], 0)] * (self.rows_each - len(group)))]
        self.ids = Lists([row.ids for row in self.rows])
        self.second_starts = tf.constant(np.array([row.segment_b_start for row in self.rows], np.int32))
        self.targets: dict[str, tf.Tensor] = {}
        self.token_targets: dict[str, Lists] = {}
        for name, first in samples[0].targets.items():
            values = [sample.targets[name] for sample in samples]
            if isinstance(first, PerToken):
                self.token_targets[name] = Lists([*values, []])
            else:
                array = np.array([*values, np.zeros_like(first)])
                self.targets[name] = tf.constant(array.astype(np.float32 if array.dtype.kind == "f" else np.int32))

    def rows_of(self, members: tf.Tensor) -> tf.Tensor:
        """Returns the indices of the samples' rows in `self.rows`, as [samples, rows_each]."""
        return members[:, None] * self.rows_each + tf.range(self.rows_each)

    def batch(self, members: tf.Tensor, length: tf.Tensor | int) -> Batch:
        """Returns the samples' inputs, as [samples, rows_each, length], with their weights and targets."""
        rows = self.rows_of(members)
        ids, is_real = self.ids.padded(rows, length, 0)
        is_second = is_real & (tf.range(length) >= tf.gather(self.second_starts, rows)[..., None])
        return {
            "ids": ids,
            "mask": tf.cast(is_real, tf.int32),
            "segment_ids": tf.cast(is_second, tf.int32),
            "weight": tf.cast(members < self.count, tf.float32),
            **{name: tf.gather(values, members) for name, values in self.targets.items()},
            **{name: lists.padded(members, length, IGNORED)[0] for name, lists in self.token_targets.items()},
        }
