"""The head of `choose`."""

from typing import Any

import keras
from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import MASKED, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy, divergence


@serializable
class AlbertChooser(PooledModel):
    """Returns [batch, 1] logits. Each choice has a row of its own."""

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"logit": logits}

    def keras_loss(self) -> Any:
        """Returns a binary loss. A row's target is 1 if it has the right choice, and 0 otherwise."""
        return keras.losses.BinaryCrossentropy(from_logits=True)

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(_choice_logits(logits, batch), batch["label"])

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(_choice_logits(student, batch), _choice_logits(teacher, batch))


def _choice_logits(logits: Tensor, batch: Tensors) -> Tensor:
    """Returns [samples, choices] logits. The empty rows of a question with fewer choices are masked out."""
    present = as_float(batch["mask"][:, :, 0])
    return ops.reshape(logits, ops.shape(present)) + (1.0 - present) * MASKED
