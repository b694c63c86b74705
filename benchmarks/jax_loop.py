"""The product's models, losses and optimizer in a JAX training loop, for machines without TensorFlow.

Import it with KERAS_BACKEND=jax.
"""

from typing import Any

import jax
import jax.numpy as jnp
import keras

from albert_tf.modeling.objectives import Objective
from albert_tf.training.optimizers import AlbertOptimizer, WarmupDecay


class JaxLoop:
    def __init__(self, objective: Objective, schedule: WarmupDecay, loss_scale: float = 1.0) -> None:
        self.variables = objective.model.trainable_variables
        optimizer = AlbertOptimizer(schedule)
        optimizer.build(self.variables)
        self.state = [[jnp.copy(v.value) for v in group] for group in (self.variables, optimizer.variables)]

        def loss(weights: Any, batch: Any, seed: Any) -> Any:
            with keras.StatelessScope(list(zip(self.variables, weights, strict=True))):
                sums, counts = objective.sums(batch, seed), objective.counts(batch)
            return loss_scale * sum(sums[name] / counts[name] for name in sums if name.endswith("loss"))

        def step(state: Any, batch: Any, seed: Any) -> Any:
            value, gradients = jax.value_and_grad(loss)(state[0], batch, seed)
            norm = jnp.sqrt(sum(jnp.sum(g * g) for g in gradients)) / loss_scale
            clipped = [g / loss_scale / jnp.maximum(norm, 1.0) for g in gradients]
            return list(optimizer.stateless_apply(state[1], clipped, state[0])), value / loss_scale, norm

        self._step, self.steps = jax.jit(step, donate_argnums=0), 0

    def step(self, batch: Any) -> tuple[Any, Any]:
        """The loss and the gradient norm; neither waits for the device."""
        self.steps += 1
        self.state, loss, norm = self._step(self.state, batch, jnp.array([self.steps, 0], "uint32"))
        return loss, norm

    def finish(self) -> None:
        for variable, value in zip(self.variables, self.state[0], strict=True):
            variable.assign(value)
