"""Fine-tuning batches of rows of similar length, as a function of seed and step."""

import functools
from collections.abc import Sequence

import numpy as np

from albert_tf.tasks.features import IGNORED, Arrays, PerPiece, Row, Sample, pad_rows

POOL = 50  # batches that are sorted together: enough to spare padding, few enough to stay shuffled


def collate(samples: Sequence[Sample], size: int, rows_each: int, length: int) -> Arrays:
    """Inputs of [size, rows_each, length], and targets; what fills it up has the weight 0."""
    empty = Row([], 0)
    groups = [sample.rows for sample in samples] + [[]] * (size - len(samples))
    rows = [row for group in groups for row in (*group, *[empty] * (rows_each - len(group)))]
    batch = {name: array.reshape(size, rows_each, length) for name, array in pad_rows(rows, length).items()}
    batch["weight"] = (np.arange(size) < len(samples)).astype(np.float32)
    for name, first in samples[0].targets.items():
        if isinstance(first, PerPiece):
            batch[name] = np.full((size, length), IGNORED, np.int32)
            for index, sample in enumerate(samples):
                batch[name][index, : len(sample.targets[name])] = sample.targets[name]
        else:
            values = np.array([sample.targets[name] for sample in samples])
            batch[name] = np.zeros((size, *values.shape[1:]), np.float32 if values.dtype.kind == "f" else np.int32)
            batch[name][: len(samples)] = values
    return batch


class LengthBatches:
    """Every sample once an epoch. With `static`, lengths are rounded up to a few shapes for XLA."""

    def __init__(self, samples: list[Sample], size: int, seed: int, static: bool = False) -> None:
        self.samples, self.size, self.seed, self.static = samples, size, seed, static
        self.lengths = np.array([max(len(row.ids) for row in sample.rows) for sample in samples])
        self.longest = int(self.lengths.max())
        self.rows_each = max(len(sample.rows) for sample in samples)
        self.steps_per_epoch = -(-len(samples) // size)
        self._epoch = functools.lru_cache(2)(self._plan_epoch)

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, epoch])
        order, batches = rng.permutation(len(self.samples)), []
        for start in range(0, len(order), POOL * self.size):
            pool = order[start : start + POOL * self.size]
            pool = pool[np.argsort(self.lengths[pool], kind="stable")]
            batches += [pool[first : first + self.size] for first in range(0, len(pool), self.size)]
        return [batches[index] for index in rng.permutation(len(batches))]

    def members(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[index]

    def __call__(self, step: int, part: int = 0, parts: int = 1) -> Arrays:
        """One replica's `part` of the batch for `step`."""
        members = self.members(step)
        length = int(self.lengths[members].max())
        if self.static:
            length = min(max(16, 1 << (length - 1).bit_length()), self.longest)
        batch = collate([self.samples[index] for index in members], self.size, self.rows_each, length)
        return {name: np.split(array, parts)[part] for name, array in batch.items()}
