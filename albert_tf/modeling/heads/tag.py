"""The head of `tag`."""

from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import TaskModel, serializable
from albert_tf.modeling.layers import Linear, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy, divergence


@serializable
class AlbertTagger(TaskModel):
    """Returns [batch, length, labels] logits."""

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, len(self.card.labels), "classifier")

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        return self.for_each_token(self.classifier, self.dropped(hidden, seed))

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"scores": ops.softmax(logits)}

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(logits, ops.maximum(batch["tags"], 0), smoothing)

    def task_weights(self, batch: Tensors) -> Tensor:
        return as_float(batch["tags"] >= 0) * batch["weight"][:, None]

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(student, teacher)

    def distillation_weights(self, batch: Tensors) -> Tensor:
        return as_float(batch["mask"][:, 0])

    def stored_parts(self) -> dict[str, Any]:
        return {"classifier": self.classifier}
