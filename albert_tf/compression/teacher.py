"""What compression takes from the teacher: which of its parts matter, and its final hidden states."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.compression.pruning import BlockUsage, Usage
from albert_tf.core.disk import replacing
from albert_tf.core.errors import note
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batch
from albert_tf.data.samples import Extents, mapped_table
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.intercept import intercepting
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.objectives import Finetuning, flat_inputs
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_rows
from albert_tf.runtime.progress import Meter
from albert_tf.tasks.features import Arrays, Sample

USAGE_BATCH, USAGE_TOKENS = 8, 5000
CHUNK = 2048  # rows whose states are held at a time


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


class TeacherBatches:
    """Batches with `teacher_states`: the teacher's final states at the positions that its head reads.

    They are computed once and kept on disk in float16. `old_ids` maps the student's tokens to the teacher's.
    """

    def __init__(self, batches: LengthBatches, teacher: TaskModel, old_ids: np.ndarray, path: Path) -> None:
        self.batches, self.size = batches, batches.size
        self.positions, width = teacher.head_positions(), teacher.config.hidden_size
        rows = [row for row in batches.table.rows if row.ids]
        sizes = [min(len(row.ids), self.positions or len(row.ids)) for row in batches.table.rows]
        self.extents = Extents(sizes)
        if not path.exists():
            note(f"Running the teacher once on {len(rows):,} rows ({sum(sizes) * width * 2 / 1e6:,.0f} MB on disk)")
            engine, meter = _States(teacher, old_ids), Meter("The teacher", sum(len(row.ids) for row in rows))
            with meter.shown(), replacing(path) as partial, partial.open("wb") as file:
                for start in range(0, len(rows), CHUNK):
                    chunk = rows[start : start + CHUNK]
                    for row, output in zip(chunk, run_rows(engine, chunk, meter), strict=True):
                        output["hidden"][: len(row.ids)].astype(np.float16).tofile(file)
        self.states = mapped_table(path, np.float16, (sum(sizes), width))

    def _gather(self, members: tf.Tensor, length: tf.Tensor | int) -> Batch:
        places, is_real = self.extents.places(self.batches.table.rows_of(members), self.positions or length)
        found = tf.gather(self.states.value(), places)
        teacher_states = tf.where(is_real[..., None], tf.cast(found, tf.float32), 0.0)  # [samples, rows, positions, H]
        return {**self.batches.table.batch(members, length), "teacher_states": teacher_states}

    def __call__(self, step: int) -> Arrays:
        with tf.device("CPU"):  # a GPU would copy the whole table to gather from it
            return {name: tensor.numpy() for name, tensor in self._gather(*self.batches.plan(step)).items()}

    def first(self, tokens: int) -> Iterator[Arrays]:
        """Batches until they have this many tokens, or an epoch ends."""
        for step in range(self.batches.steps_per_epoch):
            yield (batch := self(step))
            tokens -= batch["mask"].sum()
            if tokens <= 0:
                return

    def dataset(self, start: int, stop: int, rows: range) -> tf.data.Dataset:
        return self.batches.dataset(start, stop, rows, self._gather)


class _States(KerasEngine):
    """From the student's tokens to the states that the teacher's head reads."""

    def __init__(self, teacher: TaskModel, old_ids: np.ndarray) -> None:
        super().__init__(teacher)
        self.old_ids = old_ids

    def outputs(self, inputs: Tensors) -> Tensors:
        inputs = {**inputs, "ids": tf.gather(self.old_ids, inputs["ids"])}
        return {"hidden": self.model.backbone.encode(inputs, positions=self.model.head_positions())}
