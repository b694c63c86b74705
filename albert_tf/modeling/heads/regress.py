"""The head of `regress`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Tensor, Tensors


@serializable
class AlbertRegressor(PooledModel):
    """[batch, 1] values, or their logarithms if the card has a `log_shift`.

    They are learnt in standard units, so that any scale of value trains alike.
    """

    def in_units(self, logits: Tensor) -> Tensor:
        return logits * self.card.value_scale + self.card.value_mean

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """A value has no probability, so it counts as sure once a layer no longer moves it."""
        return 1.0 / (1.0 + ops.abs(logits - before) / self.card.value_scale)

    def name_outputs(self, logits: Tensor) -> Tensors:
        shift = self.card.log_shift
        if shift is None:
            return {"value": logits}
        return {"value": ops.relu(ops.exp(logits) - shift)}  # no value that is learnt so is negative

    def keras_loss(self) -> Any:
        return keras.losses.MeanSquaredError()

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return ops.square((logits[:, 0] - batch["value"]) / self.card.value_scale)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return ops.square((student - teacher)[:, 0] / self.card.value_scale)

    def to_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """In the user's units, so that transformers gives the same value."""
        return _rescaled(tensors, self.card.value_scale, self.card.value_mean)

    def from_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return _rescaled(tensors, 1 / self.card.value_scale, -self.card.value_mean / self.card.value_scale)


def _rescaled(tensors: dict[str, np.ndarray], scale: float, shift: float) -> dict[str, np.ndarray]:
    weight, bias = tensors["classifier.weight"], tensors["classifier.bias"]
    return {**tensors, "classifier.weight": weight * scale, "classifier.bias": bias * scale + shift}
