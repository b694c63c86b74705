"""The two heads of `intent`: a classifier and a tagger."""

from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Inputs
from albert_tf.modeling.heads.base import serializable
from albert_tf.modeling.heads.classify import AlbertClassifier
from albert_tf.modeling.layers import Linear, Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy, divergence
from albert_tf.tasks.intent import TAG_SCORES

INTENT_WEIGHT = 0.5  # the weight of the label's loss relative to the tags' loss; tags take longer to learn


@serializable
class AlbertIntentClassifier(AlbertClassifier):
    """Returns the logits of the `label`, [batch, labels], and of the `tags`, [batch, length, tags]."""

    reads_one_state = False

    def add_head(self) -> None:
        self.tagger = Linear(self.config, self.config.hidden_size, len(self.card.tags) or 1, "tagger")
        super().add_head()  # the gate must come last, because a `.keras` file identifies layers by their order

    def head_positions(self) -> None:
        return None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensors:
        tags = self.for_each_token(self.tagger, self.dropped(hidden, seed))
        return {"label": super().head(hidden, inputs, seed), "tags": tags}

    def first_head_layers(self) -> list[Linear]:
        return [self.backbone.pooler, self.tagger]

    def head_inputs(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Returns every token's state. That covers the classifier too: what holds for each state holds for the mean."""
        return hidden

    def head_input_weights(self, mask: Tensor) -> Tensor:
        return mask

    def is_for_tokens(self, layer: Linear) -> bool:
        return layer is self.tagger

    def keras_loss(self) -> Any:
        return {"label": super().keras_loss(), "tags": super().keras_loss() if self.card.tags else None}

    def keras_metrics(self) -> Any:
        return {"label": super().keras_metrics()}

    def name_outputs(self, logits: Tensors) -> Tensors:
        return super().name_outputs(logits["label"]) | {TAG_SCORES: ops.softmax(logits["tags"])}

    def with_background_logit(self, logits: Tensors) -> Tensors:
        return logits | {"label": super().with_background_logit(logits["label"])}

    def against_background(self, logits: Tensors, hidden: Tensor, mask: Tensor) -> Tensors:
        return logits | {"label": super().against_background(logits["label"], hidden, mask)}

    def task_loss(self, logits: Tensors, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        of_tags = cross_entropy(logits["tags"], ops.maximum(batch["tags"], 0))
        of_label = super().task_loss(logits["label"], batch, smoothing)
        return INTENT_WEIGHT * of_label + _row_means(of_tags, batch["tags"] >= 0)

    def classifier_logits(self, inputs: Inputs) -> Tensor:
        return self.forward(inputs, None)["label"]

    def classifier_loss(self, logits: Tensor, batch: Tensors) -> Tensor:
        return super().task_loss(logits, batch)

    def distillation_loss(self, student: Tensors, teacher: Tensors, batch: Tensors) -> Tensor:
        of_tags = divergence(student["tags"], teacher["tags"])
        of_label = super().distillation_loss(student["label"], teacher["label"], batch)
        return INTENT_WEIGHT * of_label + _row_means(of_tags, batch["mask"][:, 0])

    def stored_parts(self) -> dict[str, Any]:
        return super().stored_parts() | {"tagger": self.tagger}


def _row_means(losses: Tensor, counted: Tensor) -> Tensor:
    """Averages the counted losses of each row, from [batch, length] to [batch]."""
    weights = as_float(counted)
    return ops.sum(losses * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1.0)
