"""The head of `answer`."""

from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import TaskModel, serializable
from albert_tf.modeling.layers import MASKED, Linear, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy, divergence


@serializable
class AlbertAnswerer(TaskModel):
    """Returns [batch, length, 2] logits: for each token, that the answer starts there, and that it ends there."""

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, 2, "classifier")

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        return self.for_each_token(self.classifier, hidden)

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"start_logits": logits[:, :, 0], "end_logits": logits[:, :, 1]}

    def keras_loss(self) -> Any:
        return span_loss

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        edges = ops.stack([batch["start"], batch["end"]], axis=1)
        return ops.mean(cross_entropy(_edge_logits(logits, batch), edges), axis=1)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return ops.mean(divergence(_edge_logits(student, batch), _edge_logits(teacher, batch)), axis=1)

    def stored_parts(self) -> dict[str, Any]:
        return {"qa_outputs": self.classifier}


@serializable
def span_loss(edges: Tensor, logits: Tensor) -> Tensor:
    """Returns the mean loss of the start and the end. `edges` is [batch, 2]: the answer's first and last token."""
    return ops.mean(cross_entropy(ops.transpose(logits, (0, 2, 1)), edges), axis=1)


def _edge_logits(logits: Tensor, batch: Tensors) -> Tensor:
    """Returns the start and end logits as [samples, 2, length], with the padding masked out."""
    return ops.transpose(logits, (0, 2, 1)) + (1.0 - as_float(batch["mask"])) * MASKED
