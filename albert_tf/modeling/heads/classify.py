"""The head of `classify`."""

from typing import Any

import keras
from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import PooledModel, serializable
from albert_tf.modeling.layers import Linear, Tensor, Tensors
from albert_tf.modeling.losses import cross_entropy, divergence
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.storage.folder import TOPIC_GATE

LEAST_LOGIT = -5.0  # the floor of the off-topic gate's logit


@serializable
class AlbertClassifier(PooledModel):
    """Returns [batch, labels] logits."""

    def add_head(self) -> None:
        super().add_head()
        if self.card.off_topic:
            self.topic_gate = Linear(self.config, self.config.hidden_size, len(self.card.labels), TOPIC_GATE)

    def answer(self, inputs: Inputs) -> Tensors:
        if not self.card.off_topic:
            return super().answer(inputs)
        if self.card.exit_threshold is None:
            hidden = self.backbone.encode(inputs, None, self.head_positions())
            logits, on_topic = self.head(hidden, inputs, None), ops.sigmoid(self.gate_logit(hidden, inputs["mask"]))
        else:  # an exit has no gate, but it has learnt off-topic text as one more class
            logits, now, hidden = self.with_exits(inputs)
            at_exit = 1.0 - ops.softmax(self.with_background_logit(now.answer))[:, -1:]
            on_topic = now.is_open * ops.sigmoid(self.gate_logit(hidden, now.mask)) + (1.0 - now.is_open) * at_exit
        outputs = self.name_outputs(logits)
        outputs |= {"embedding": self.embed(hidden, inputs["mask"])} if self.card.embedding else {}
        return outputs | {"scores": outputs["scores"] * on_topic}

    def gate_logit(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Returns the log odds that a text is on topic, [batch, 1].

        They have a floor, so that the labels' scores keep their order.
        """
        nearness = self.topic_gate(unit_length(pool_states(hidden, mask, self.card.head_pooling)))
        return ops.maximum(ops.max(nearness, axis=-1, keepdims=True), LEAST_LOGIT)

    def against_background(self, logits: Tensor, hidden: Tensor, mask: Tensor) -> Tensor:
        """Returns logits whose softmax gives the gated scores, once the off-topic logit of 0 is appended."""
        return ops.log_softmax(logits) + self.gate_logit(hidden, mask)

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """Returns the probability of the best label.

        With a gate, no label is likely for off-topic text, so such text goes on to the last layer.
        """
        scores = (
            ops.softmax(self.with_background_logit(logits))[..., :-1] if self.card.off_topic else ops.softmax(logits)
        )
        return ops.max(scores, axis=-1, keepdims=True)

    def stored_parts(self) -> dict[str, Any]:
        return super().stored_parts() | ({TOPIC_GATE: self.topic_gate} if self.card.off_topic else {})

    def name_outputs(self, logits: Tensor) -> Tensors:
        return {"scores": ops.softmax(logits)}

    def keras_metrics(self) -> Any:
        return [keras.metrics.SparseCategoricalAccuracy("accuracy")]

    def with_background_logit(self, logits: Tensor) -> Tensor:
        """Adds the logit of off-topic text. It is always 0, so the model needs no weights for it."""
        return ops.pad(logits, [(0, 0)] * (len(logits.shape) - 1) + [(0, 1)])

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(logits, batch["label"], smoothing)

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        return divergence(student, teacher)
