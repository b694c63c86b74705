"""The head of `embed`. It only pools the states, and has no weights of its own."""

from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import TaskModel, serializable
from albert_tf.modeling.layers import MASKED, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy
from albert_tf.modeling.pooling import unit_length

SIMILARITY_SCALE = 20.0


@serializable
class AlbertEmbedder(TaskModel):
    """Returns [batch, H] sentence vectors."""

    compares_rows = True

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        return self.embed(hidden, inputs["mask"])

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"embedding": logits}

    def keras_loss(self) -> Any:
        return pair_loss

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return _contrast(logits, batch)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return ops.sum(ops.square(unit_length(student) - unit_length(teacher)), axis=-1)


@serializable
def pair_loss(unused: Tensor, vectors: Tensor) -> Tensor:
    """Returns the contrastive loss of a batch in which rows 0 and 1 match, rows 2 and 3 match, and so on."""
    return _contrast(vectors, {"weight": ops.ones_like(vectors[::2, 0])})


def _contrast(vectors: Tensor, batch: Tensors) -> Tensor:
    """Returns the loss of each pair, which is compared with the other pairs of its micro-batch."""
    sides = ops.reshape(unit_length(vectors), (-1, 2, vectors.shape[-1]))
    first, second, real = sides[:, 0], sides[:, 1], batch["weight"] > 0
    if "value" not in batch:  # matching texts: each must pick its partner (InfoNCE)
        scores = SIMILARITY_SCALE * ops.matmul(first, ops.transpose(second)) + MASKED * (1 - as_float(real))
        return cross_entropy(scores, ops.arange(ops.shape(first)[0], dtype="int32"))
    # Scored pairs: a pair's cosine must exceed that of every pair with a lower score (CoSENT).
    cosines, values = SIMILARITY_SCALE * ops.sum(first * second, axis=-1), batch["value"]
    lower = as_float(ops.logical_and(values[None, :] < values[:, None], real[None, :]))
    gaps = cosines[None, :] - cosines[:, None] + MASKED * (1 - lower)
    return ops.logsumexp(ops.pad(gaps, ((0, 0), (1, 0))), axis=-1)
