"""The head of `classify`."""

from keras import ops

from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Tensor, Tensors
from albert_tf.modeling.losses import cross_entropy, divergence


@serializable
class AlbertClassifier(PooledModel):
    """[batch, labels] logits."""

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"scores": ops.softmax(logits)}

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(logits, batch["label"], smoothing)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(student, teacher)
