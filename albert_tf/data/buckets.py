"""Batches of rows of similar length, as a function of seed and step."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from albert_tf.data.dataset import Batch, without_autograph
from albert_tf.data.samples import SampleTable
from albert_tf.tasks.features import Arrays, Sample

POOL = 50  # batches sorted together: enough to save padding, and few enough to stay shuffled
LARGEST_PLAN = 1 << 24  # samples; a longer run repeats the order of its first epochs


class LengthPlan:
    """Decides which samples each step takes. Every sample is taken once in each epoch.

    `shapes` says how many different batch shapes a compiled step may get: "any", a "few" or "one".
    """

    def __init__(self, lengths: np.ndarray, size: int, seed: int, shapes: str = "any", pool: int = POOL) -> None:
        self.lengths, self.size, self.seed, self.shapes, self.pool = lengths, size, seed, shapes, pool
        self.longest = int(lengths.max())
        self.steps_per_epoch = -(-len(lengths) // size)
        self._planned_steps = self.steps_per_epoch * max(LARGEST_PLAN // (self.steps_per_epoch * size), 1)
        self._epoch = functools.lru_cache(2)(self._plan_epoch)

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, epoch])
        order, batches = rng.permutation(len(self.lengths)), []
        for start in range(0, len(order), self.pool * self.size):
            pool = order[start : start + self.pool * self.size]
            pool = pool[np.argsort(self.lengths[pool], kind="stable")]
            batches += [pool[first : first + self.size] for first in range(0, len(pool), self.size)]
        return [batches[index] for index in rng.permutation(len(batches))]

    def members(self, step: int) -> np.ndarray:
        epoch, index = divmod(step % self._planned_steps, self.steps_per_epoch)
        return self._epoch(epoch)[index]

    def plan(self, step: int) -> tuple[np.ndarray, int]:
        """Returns the indices of the step's samples, and the length to pad them to.

        A short batch is filled up with the index of the empty sample.
        """
        members = self.members(step)
        length = self.longest if self.shapes == "one" else int(self.lengths[members].max())
        if self.shapes == "few":
            length = min(max(16, 1 << (length - 1).bit_length()), self.longest)
        filled = np.full(self.size, len(self.lengths), np.int32)
        filled[: len(members)] = members
        return filled, length

    def steps(self, start: int, stop: int, make: Callable[..., Batch]) -> tf.data.Dataset:
        """Returns a data set that calls `make` with each step's samples, padded length and step number."""
        members, lengths = zip(*map(self.plan, range(start, min(stop, start + self._planned_steps))), strict=True)
        plan = tf.data.Dataset.from_tensor_slices((np.stack(members), np.array(lengths, np.int32)))
        fixed = lengths[0] if len(set(lengths)) == 1 and self.shapes != "any" else None
        numbered = plan.repeat().take(stop - start).enumerate(start)
        return numbered.map(without_autograph(lambda step, chosen: make(chosen[0], fixed or chosen[1], step)))


class LengthBatches(LengthPlan):
    """The batches of fine-tuning."""

    def __init__(self, samples: list[Sample], size: int, seed: int, shapes: str = "any") -> None:
        super().__init__(np.array([max(len(row.ids) for row in sample.rows) for sample in samples]), size, seed, shapes)
        self.samples, self.table = samples, SampleTable(samples)

    def __call__(self, step: int) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.table.batch(*self.plan(step)).items()}

    @without_autograph
    def dataset(
        self, start: int, stop: int, rows: range, gather: Callable[..., Batch] | None = None
    ) -> tf.data.Dataset:
        """Returns the given `rows` of each step's batch. If `gather` is given, it replaces `SampleTable.batch`."""
        make = gather or self.table.batch
        return self.steps(start, stop, lambda members, length, _: make(members[rows.start : rows.stop], length))
