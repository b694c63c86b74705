"""What compression takes from the teacher: which of its parts matter, and its final hidden states."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.compression.pruning import BlockUsage, Usage
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batch
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.intercept import intercepting
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.objectives import Finetuning, flat_inputs
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.runner import run_rows
from albert_tf.tasks.features import Arrays, Row, Sample
from albert_tf.training.teacher_cache import TeacherCache, require_finite

USAGE_BATCH, USAGE_TOKENS = 8, 5000


def measure_usage(teacher: TaskModel, samples: list[Sample], seed: int, blocks: int = 1) -> list[BlockUsage]:
    """For the heads and feed-forward units of its first blocks: how much the loss would move without each."""
    config, measured = teacher.config, teacher.backbone.blocks[:blocks]
    layers = [layer for block in measured for layer in (block.attention.dense, block.feed_forward.narrow)]
    sizes = [config.num_attention_heads, config.intermediate_size] * len(measured)

    @tf.function(reduce_retracing=True, autograph=False)
    def measure(batch: dict[str, tf.Tensor]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        inputs, gates = flat_inputs(batch), [tf.ones(layer.kernel.shape[0]) for layer in layers]
        seen: list[list[tf.Tensor]] = [[] for _ in layers]

        def gate(index: int, x: tf.Tensor) -> tf.Tensor:
            seen[index].append(tf.boolean_mask(x, tf.reshape(inputs["mask"] > 0, [-1])))
            return x * tf.cast(gates[index], x.dtype)

        gated = {layer: functools.partial(gate, index) for index, layer in enumerate(layers)}
        with tf.GradientTape() as tape, intercepting(gated):
            tape.watch(gates)
            logits = teacher.head(teacher.backbone.encode(inputs), inputs, None)
            objective = Finetuning(teacher)
            loss = tf.reduce_sum(objective.loss(logits, batch) * objective.weights(batch)["loss"])
        rows = [tf.pad(tf.cast(tf.concat(parts, 0), tf.float32), [[0, 0], [0, 1]], constant_values=1) for parts in seen]
        return tape.gradient(loss, gates), [tf.matmul(x, x, transpose_a=True) for x in rows]

    usages = [
        Usage(np.zeros(size), np.zeros((layer.kernel.shape[0] + 1,) * 2))
        for size, layer in zip(sizes, layers, strict=True)
    ]
    batches, tokens = LengthBatches(samples, USAGE_BATCH, seed), 0
    for step in range(batches.steps_per_epoch):
        batch = batches(step)
        for usage, gradient, gram in zip(usages, *measure(batch), strict=True):
            usage.importance += np.abs(gradient.numpy().reshape(len(usage.importance), -1).sum(1))
            usage.gram += gram.numpy()
        tokens += batch["mask"].sum()
        if tokens >= USAGE_TOKENS:
            break
    return list(map(BlockUsage, usages[0::2], usages[1::2]))


class HeadInputs(KerasEngine):
    """Gives the states that a model's head reads: one for the whole text, or one for each token."""

    def outputs(self, inputs: Tensors) -> Tensors:
        hidden = self.model.backbone.encode(inputs, positions=self.model.head_positions())
        return {"states": self.model.head_inputs(hidden, inputs["mask"])}


class TeacherBatches:
    """Batches with `teacher_states`, which are what the teacher's head reads. A labelled sample has only zeros there.

    `as_teacher` turns one of the student's rows into the teacher's.
    """

    def __init__(
        self, batches: LengthBatches, teacher: TaskModel, as_teacher: Callable[[Row], Row], path: Path
    ) -> None:
        self.batches, self.size, self.is_pooled = batches, batches.size, teacher.reads_one_state
        table, engine, width = batches.table, HeadInputs(teacher), teacher.config.hidden_size
        is_taught = np.repeat([not each.targets.get("labelled") for each in batches.samples] + [False], table.rows_each)
        sizes = np.array([min(len(row.ids), 1) if self.is_pooled else len(row.ids) for row in table.rows]) * is_taught

        def read(chosen: slice) -> np.ndarray:
            rows = [as_teacher(row) for row in itertools.compress(table.rows[chosen], sizes[chosen])]
            found = [each["states"][: len(row.ids)] for row, each in zip(rows, run_rows(engine, rows), strict=True)]
            return require_finite(np.concatenate([np.zeros((0, width), np.float32), *found]))

        self.cache = TeacherCache(path, sizes, width, np.float16, read)

    def _gather(self, members: tf.Tensor, length: tf.Tensor | int) -> Batch:
        table = self.batches.table
        states = self.cache.gather(table.rows_of(members), 1 if self.is_pooled else length)
        return {**table.batch(members, length), "teacher_states": states}  # [samples, rows, positions, H]

    def __call__(self, members: np.ndarray) -> Arrays:
        with tf.device("CPU"):  # a GPU would copy the whole table to gather from it
            batch = self._gather(members.astype(np.int32), int(self.batches.lengths[members].max()))
        return {name: tensor.numpy() for name, tensor in batch.items()}

    def first(self, tokens: int) -> Iterator[Arrays]:
        """Gives batches of a sample of what the teacher has answered, with about so many tokens in all."""
        lengths = self.batches.lengths * self.batches.table.rows_each
        taught = np.flatnonzero([not sample.targets.get("labelled") for sample in self.batches.samples])
        drawn = np.random.default_rng(0).permutation(taught)
        drawn = drawn[: np.searchsorted(np.cumsum(lengths[drawn]), tokens) + 1]
        return map(self, np.array_split(drawn[np.argsort(lengths[drawn])], -(-len(drawn) // self.size)))

    def dataset(self, start: int, stop: int, rows: range) -> tf.data.Dataset:
        return self.batches.dataset(start, stop, rows, self._gather)
