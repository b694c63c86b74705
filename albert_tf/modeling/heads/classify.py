"""The head of `classify`."""

from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Linear, Tensor, Tensors
from albert_tf.modeling.losses import cross_entropy, divergence
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.storage.folder import TOPIC_GATE

LEAST_LOGIT = -5.0  # of the gate


@serializable
class AlbertClassifier(PooledModel):
    """[batch, labels] logits."""

    def add_head(self) -> None:
        super().add_head()
        if self.card.off_topic:
            self.topic_gate = Linear(self.config, self.config.hidden_size, len(self.card.labels), TOPIC_GATE)

    def answer(self, inputs: Inputs) -> Tensors:
        if not self.card.off_topic:
            return super().answer(inputs)
        hidden = self.backbone.encode(inputs, None, self.head_positions())
        outputs = self.name_outputs(self.head(hidden, inputs, None))
        nearness = self.topic_gate(unit_length(pool_states(hidden, inputs["mask"], self.card.head_pooling)))
        # Never 0, so that the labels keep their order.
        on_topic = ops.sigmoid(ops.maximum(ops.max(nearness, axis=-1, keepdims=True), LEAST_LOGIT))
        return outputs | {"scores": outputs["scores"] * on_topic}

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        return ops.max(ops.softmax(logits), axis=-1, keepdims=True)

    def stored_parts(self) -> dict[str, Any]:
        return super().stored_parts() | ({TOPIC_GATE: self.topic_gate} if self.card.off_topic else {})

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"scores": ops.softmax(logits)}

    def with_background_logit(self, logits: Tensor) -> Tensor:
        """Adds the logit of off-topic text. It is always 0, so the model needs no weights for it."""
        return ops.pad(logits, ((0, 0), (0, 1)))

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(logits, batch["label"], smoothing)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(student, teacher)
