"""The head of `regress`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Tensor, Tensors


@serializable
class AlbertRegressor(PooledModel):
    """Returns [batch, 1] values, or their logarithms if the card has a `log_shift`.

    The values are standardised for training, so that their scale does not affect it.
    """

    def in_units(self, logits: Tensor) -> Tensor:
        return logits * self.card.value_scale + self.card.value_mean

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """Returns a certainty that grows as the value changes less between exits, since a value has no probability."""
        return 1.0 / (1.0 + ops.abs(logits - before) / self.card.value_scale)

    def name_outputs(self, logits: Tensor) -> Tensors:
        shift = self.card.log_shift
        if shift is None:
            return {"value": logits}
        return {"value": ops.relu(ops.exp(logits) - shift)}  # values that are learnt as logarithms are never negative

    def keras_loss(self) -> Any:
        return keras.losses.MeanSquaredError()

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return ops.square((logits[:, 0] - batch["value"]) / self.card.value_scale)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return ops.square((student - teacher)[:, 0] / self.card.value_scale)

    def to_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Rescales the head's weights to the user's units, so that transformers gives the same value."""
        return _rescaled(tensors, self.card.value_scale, self.card.value_mean)

    def from_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return _rescaled(tensors, 1 / self.card.value_scale, -self.card.value_mean / self.card.value_scale)


def _rescaled(tensors: dict[str, np.ndarray], scale: float, shift: float) -> dict[str, np.ndarray]:
    weight, bias = tensors["classifier.weight"], tensors["classifier.bias"]
    return {**tensors, "classifier.weight": weight * scale, "classifier.bias": bias * scale + shift}
