"""The head of `multilabel`."""

from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Tensor, Tensors
from albert_tf.modeling.losses import TEMPERATURE


@serializable
class AlbertMultilabelClassifier(PooledModel):
    """Returns [batch, labels] logits. Each is an independent yes or no for its label."""

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"scores": ops.sigmoid(logits)}

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """Returns the certainty of the label that is nearest to its threshold."""
        thresholds = np.clip(np.array(self.card.thresholds or 0.5, "float32"), 1e-6, 1 - 1e-6)  # for finite logits
        margins = ops.abs(logits - np.log(thresholds / (1 - thresholds)))
        return ops.sigmoid(ops.min(margins, axis=-1, keepdims=True))

    def keras_loss(self) -> Any:
        return keras.losses.BinaryCrossentropy(from_logits=True)

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        if "label_weights" not in batch:
            return _cross_entropy(logits, batch["labels"])
        # The positive examples of a rare label weigh more. The shift (logit adjustment) compensates for that, so that
        # the logits remain the true log odds.
        weights, wanted = ops.maximum(batch["label_weights"], 1.0), batch["labels"]
        shifted = logits + ops.log(weights)
        return ops.sum(weights * wanted * ops.softplus(-shifted) + (1 - wanted) * ops.softplus(shifted), axis=-1)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        student, teacher = student / TEMPERATURE, teacher / TEMPERATURE
        wanted = ops.sigmoid(teacher)
        return TEMPERATURE**2 * (_cross_entropy(student, wanted) - _cross_entropy(teacher, wanted))


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    """Returns the binary cross-entropy, summed over the labels.

    With a sum, a label is learnt equally fast however many labels there are.
    """
    return ops.sum(ops.softplus(logits) - wanted * logits, axis=-1)
