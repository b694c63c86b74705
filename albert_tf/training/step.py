"""The training step, which makes one update from the whole batch, however the batch is split.

Keras's own step has three problems under `tf.distribute`. It fails with XLA or gradient accumulation, it clips each
replica's gradient separately, and it draws the same dropout on every replica.
"""

import collections
import math
from typing import Any

import keras
import tensorflow as tf

from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.objectives import Objective
from albert_tf.schema.config import AlbertConfig
from albert_tf.training.execution import Devices

CLIP_NORM = 1.0
FIRST_LOSS_SCALE, GROW_SCALE_AFTER = 2.0**12, 1000
SEEDS_PER_PART = 4096  # seeds reserved for the dropout sites of one forward pass
# For this many tokens, base keeps 1.2 GB for the backward pass. A larger micro-batch is no faster on a CPU.
PART_TOKENS = 1024


def part_tokens(config: AlbertConfig) -> int:
    """Returns the most tokens in a micro-batch on a CPU. A model that is lighter than base gets more."""
    return PART_TOKENS * max(AlbertConfig().flops_per_token(0) // config.flops_per_token(0), 1)


class Trainer(keras.Model):
    """The Keras model that `fit` runs. Create it, and the objective's model, in the strategy's scope."""

    train_function: Any

    def __init__(self, objective: Objective, optimizer: Any, devices: Devices, seed: int) -> None:
        super().__init__(name="trainer")
        self.network, self.objective, self.devices, self.seed = objective.model, objective, devices, seed
        # Without recomputation, the windows of long texts would take more memory than a laptop has.
        self.network.backbone.recompute = devices.execution.recompute or bool(self.network.card.window)
        self.scales_loss = self.network.compute_dtype == "float16"
        optimizer.skips_nan = self.scales_loss
        self.set_loss_scale(FIRST_LOSS_SCALE if self.scales_loss else 1.0, 0)
        self.unread = collections.deque[Tensors]()  # the logs of steps that may still be running
        self.wants_stop = False  # when any worker sets this, all workers see it in the log "stop"
        self.built = True
        self.compile(optimizer=optimizer, jit_compile=False, auto_scale_loss=False)
        optimizer.build(self.network.trainable_weights)

    def restart(self) -> None:
        """Resets the optimizer and the schedule to their state before the first step."""
        for slot in self.optimizer.variables:
            slot.assign(tf.zeros(slot.shape, slot.dtype))
        self.set_loss_scale(FIRST_LOSS_SCALE if self.scales_loss else 1.0, 0)
        self.unread.clear()
        self.wants_stop = False
        self.make_train_function()

    def set_loss_scale(self, scale: float, finite_steps: int) -> None:
        """Stores both values as tensors that pass from step to step. They are floats: a GPU keeps int32 on the host."""
        self.loss_scale, self.finite_steps = tf.constant(scale, tf.float32), tf.constant(finite_steps, tf.float32)

    def read_logs(self) -> list[dict[str, float]]:
        """Returns the logs of each step since the last call. This waits for the device."""
        logs = [{name: float(value) for name, value in step.items()} for step in self.unread]
        self.unread.clear()
        return logs

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Does nothing, since everything is built already.

        Keras would trace the model on the mean of the replicas' batches, which turns the ids into floats.
        """

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is not None and not force:
            return
        strategy, on_tpu = self.distribute_strategy, self.devices.kind == "TPU"
        # TPUStrategy compiles the whole step itself. Elsewhere, collectives cannot be compiled.
        self._gradients = self.gradients
        if self.devices.xla and not on_tpu:
            self._gradients = tf.function(self.gradients, jit_compile=True, autograph=False)
        self._apply = self.apply_update
        is_one_device = strategy is tf.distribute.get_strategy() and not tf.distribute.has_strategy()
        if is_one_device and self.devices.execution.xla is not False:
            self._apply = tf.function(self.apply_update, jit_compile=True, autograph=False)

        @tf.function(autograph=False)
        def step(iterator: Any, scale: tf.Tensor, finite_steps: tf.Tensor, stop: tf.Tensor) -> tuple[Tensors, Any, Any]:
            logs = strategy.run(self.train_step, args=(next(iterator), scale, stop))
            logs = {name: strategy.experimental_local_results(value)[0] for name, value in logs.items()}
            if self.scales_loss:
                finite_steps = tf.where(logs["finite"] > 0, finite_steps + 1, 0.0)
                change = tf.where(finite_steps > 0, 2.0, 0.5)
                scale *= tf.where(finite_steps % GROW_SCALE_AFTER == 0, change, 1.0)
            return {**logs, "scale": scale}, scale, finite_steps

        def train_function(iterator: Any) -> dict[str, float]:
            stop = tf.constant(float(self.wants_stop))
            logs, self.loss_scale, self.finite_steps = step(iterator, self.loss_scale, self.finite_steps, stop)
            self.unread.append(logs)
            return {}  # Keras would read any logs at once, and so wait for the device

        self.train_function = train_function

    def gradients(self, batch: Tensors, shares: Tensors, seed: tf.Tensor) -> tuple[list[tf.Tensor], Tensors]:
        """Returns one micro-batch's gradients and sums. The loss weights each sum by its entry in `shares`."""
        weights = [weight.value for weight in self.network.trainable_weights]
        with tf.GradientTape() as tape:
            sums = self.objective.sums(batch, seed)
            loss = tf.add_n([sums[name] * shares[name] for name in sums if name.endswith("loss")])
        found = zip(tape.gradient(loss, weights), weights, strict=True)
        return [tf.zeros(w.shape) if g is None else tf.convert_to_tensor(g) for g, w in found], sums

    def _parts(self, ids: tf.Tensor) -> tuple[Any, Any]:
        """Returns the number of micro-batches and the samples in each. On a CPU, long rows give more micro-batches."""
        network, samples, parts = self.network, ids.shape[0], self.devices.execution.accumulate
        most = part_tokens(network.config)
        may_split = ids.shape[-1] is None and self.devices.shapes == "any" and self.devices.kind == "CPU"
        if not may_split or network.backbone.recompute or network.compares_rows:
            return parts, samples // parts
        if math.prod(ids.shape[:-1]) * (network.card.longest or 0) <= parts * most:
            return parts, samples // parts
        divisors = tf.constant([count for count in range(parts, samples + 1) if samples % count == 0])
        enough = tf.reduce_min(tf.where(divisors * most >= tf.size(ids), divisors, samples))
        return enough, samples // enough

    def train_step(self, batch: Tensors, scale: tf.Tensor, stop: tf.Tensor) -> Tensors:
        context, (parts, size) = tf.distribute.get_replica_context(), self._parts(batch["ids"])
        is_whole = isinstance(parts, int) and parts == 1
        own = {"tokens": tf.cast(tf.reduce_sum(batch["mask"]), tf.float32), "stop": tf.identity(stop)}
        counts, totals = context.all_reduce("SUM", (self.objective.counts(batch), own))
        shares = {name: tf.math.divide_no_nan(scale, count) for name, count in counts.items()}

        def part_gradients(index: Any) -> tuple[list[tf.Tensor], Tensors]:
            part = batch
            if not is_whole:
                part = {name: tf.gather(x, index * size + tf.range(size)) for name, x in batch.items()}
            step = tf.cast(self.optimizer.iterations, tf.int32)
            place = tf.cast(context.replica_id_in_sync_group, tf.int32) * parts + index
            first = tf.random.stateless_uniform([2], tf.stack([self.seed, step]), None, None, tf.int32)[0]
            return self._gradients(part, shares, tf.stack([first, place * SEEDS_PER_PART]))

        if is_whole:
            result = part_gradients(0)
        else:
            zeros = [tf.zeros(w.shape) for w in self.network.trainable_weights], dict.fromkeys(counts, 0.0)
            _, result = tf.while_loop(
                lambda index, _: index < parts,
                lambda index, total: (index + 1, tf.nest.map_structure(tf.add, total, part_gradients(index))),
                (0, zeros),
                parallel_iterations=1,  # or all micro-batches would hold their activations at once
            )
        gradients, sums = context.all_reduce("SUM", result)
        logs = {name: tf.math.divide_no_nan(sums[name], counts[name]) for name in sums}
        logs["loss"] = tf.add_n([value for name, value in logs.items() if name.endswith("loss")])
        return {**logs, **totals, **self._apply(gradients, scale)}

    def apply_update(self, gradients: list[tf.Tensor], scale: tf.Tensor) -> Tensors:
        """Clips the gradients and applies them.

        After an overflow, every gradient is set to NaN. In float16, the optimizer then skips the whole update.
        """
        norm = tf.linalg.global_norm(gradients) / scale
        finite = tf.math.is_finite(norm)
        factor = tf.where(finite, CLIP_NORM / tf.maximum(norm, CLIP_NORM) / scale, float("nan"))
        clipped = [gradient * factor for gradient in gradients]
        self.optimizer.apply(clipped, self.network.trainable_weights)
        return {"gradient_norm": norm, "finite": tf.cast(finite, tf.float32)}
