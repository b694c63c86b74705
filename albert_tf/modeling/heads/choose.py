"""The head of `choose`."""

from typing import Any

import keras
from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import MASKED, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy, divergence


@serializable
class AlbertChooser(PooledModel):
    """[batch, 1] logits, for a row of each choice."""

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"logit": logits}

    def keras_loss(self) -> Any:
        """A row's target is 1 if it has the right choice, and else 0."""
        return keras.losses.BinaryCrossentropy(from_logits=True)

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(_choice_logits(logits, batch), batch["label"])

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(_choice_logits(student, batch), _choice_logits(teacher, batch))


def _choice_logits(logits: Tensor, batch: Tensors) -> Tensor:
    """[samples, choices], with no chance for the empty rows of a question that has fewer."""
    present = as_float(batch["mask"][:, :, 0])
    return ops.reshape(logits, ops.shape(present)) + (1.0 - present) * MASKED
