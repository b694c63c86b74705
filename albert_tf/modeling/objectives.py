"""Losses as sums, beside the counts to divide them by.

The counts come from the batch alone, so a training step can total them over replicas and
micro-batches first. The gradient is then that of the whole batch, however it was split.
"""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from albert_tf.modeling.heads import TaskModel, Tensors, pool_states, unit_length
from albert_tf.modeling.layers import MASKED, Tensor, dropout
from albert_tf.tasks.base import INPUTS
from albert_tf.text.tokenizer import MASK

SIMILARITY_SCALE = 20.0
TEMPERATURE, STATE_WEIGHT = 2.0, 1.0  # of distillation


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    if smoothing:
        return (1 - smoothing) * loss - smoothing * ops.mean(ops.log_softmax(logits), axis=-1)
    return loss


def as_float(x: Tensor) -> Tensor:
    return ops.cast(x, "float32")


def _right(logits: Tensor, labels: Tensor) -> Tensor:
    return as_float(ops.equal(ops.argmax(logits, axis=-1), labels))


@dataclass
class Objective:
    """Terms whose names end in "loss" are minimised; the others are only reported."""

    model: TaskModel

    def weights(self, batch: Tensors) -> Tensors:
        """For each term, the weight of each of its elements."""
        raise NotImplementedError

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        raise NotImplementedError

    def counts(self, batch: Tensors) -> Tensors:
        return {name: ops.sum(weight) for name, weight in self.weights(batch).items()}

    def sums(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        terms = self.terms(batch, seed)
        return {name: ops.sum(terms[name] * weight) for name, weight in self.weights(batch).items()}


@dataclass
class Pretraining(Objective):
    scoring: bool = False  # held-out scores count only [MASK] positions, not kept or replaced ones

    def weights(self, batch: Tensors) -> Tensors:
        words, rows = batch["word_weights"], batch["weight"]
        if not self.scoring:
            return {"mlm_loss": words, "sop_loss": rows}
        shown = ops.take_along_axis(batch["ids"], batch["positions"], axis=1)
        words = words * as_float(ops.equal(shown, MASK))
        return {"mlm_loss": words, "mlm_accuracy": words, "sop_loss": rows, "sop_accuracy": rows}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        logits = self.model.forward(batch, seed)
        terms = {}
        for head, labels in (("mlm", batch["words"]), ("sop", batch["swapped"])):
            terms[f"{head}_loss"] = cross_entropy(logits[head], labels)
            if self.scoring:
                terms[f"{head}_accuracy"] = _right(logits[head], labels)
        return terms


def flat_inputs(batch: Tensors) -> Tensors:
    """[samples, rows, length] to [samples * rows, length]."""
    return {name: ops.reshape(batch[name], (-1, ops.shape(batch[name])[-1])) for name in INPUTS}


def edge_logits(logits: Tensor, batch: Tensors) -> Tensor:
    """[samples, 2, length]: of the start and of the end, with no chance for padding."""
    return ops.transpose(logits, (0, 2, 1)) + (1.0 - as_float(batch["mask"])) * MASKED


def choice_logits(logits: Tensor, batch: Tensors) -> Tensor:
    """[samples, choices], with no chance for the empty rows of a question that has fewer."""
    present = as_float(batch["mask"][:, :, 0])
    return ops.reshape(logits, ops.shape(present)) + (1.0 - present) * MASKED


@dataclass
class Finetuning(Objective):
    label_smoothing: float = 0.0
    piece_dropout: float = 0.0  # the share of pieces that are hidden, as padding is

    def weights(self, batch: Tensors) -> Tensors:
        if self.model.card.task == "tag":
            return {"loss": as_float(batch["tags"] >= 0) * batch["weight"][:, None]}
        return {"loss": batch["weight"]}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        return {"loss": self.loss(self.model.forward(self.inputs(batch, seed), seed), batch)}

    def inputs(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        inputs = flat_inputs(batch)
        if not self.piece_dropout:
            return inputs
        kept = dropout(as_float(inputs["mask"]), self.piece_dropout, seed, 2) > 0
        is_special = inputs["ids"] <= MASK
        return {**inputs, "mask": inputs["mask"] * ops.cast(ops.logical_or(kept, is_special), "int32")}

    def loss(self, logits: Tensor, batch: Tensors) -> Tensor:
        match self.model.card.task:
            case "classify":
                return cross_entropy(logits, batch["label"], self.label_smoothing)
            case "regress":
                return ops.square((logits[:, 0] - batch["value"]) / self.model.card.value_scale)
            case "tag":
                return cross_entropy(logits, ops.maximum(batch["tags"], 0), self.label_smoothing)
            case "answer":
                edges = ops.stack([batch["start"], batch["end"]], axis=1)
                return ops.mean(cross_entropy(edge_logits(logits, batch), edges), axis=1)
            case "choose":
                return cross_entropy(choice_logits(logits, batch), batch["label"])
            case _:
                return _contrast(logits, batch)


@dataclass(kw_only=True)
class TaughtByMean(Finetuning):
    """A fixed second head reads the mean of the states. It learns the labels too, and [CLS] learns its answers.

    The saved model has only the standard head, with most of what mean pooling gains on few rows.
    """

    mean_head: Callable[[Tensor], Tensor]

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        inputs = self.inputs(batch, seed)
        hidden = self.model.backbone.encode(inputs, seed)
        logits = self.model.head(hidden, inputs, seed)
        mean_logits = self.mean_head(pool_states(hidden, inputs["mask"], "mean"))
        imitation = _divergence(logits, ops.stop_gradient(mean_logits))
        return {"loss": self.loss(logits, batch) + self.loss(mean_logits, batch) + imitation}


def _contrast(vectors: Tensor, batch: Tensors) -> Tensor:
    """Pairs are compared with the others of their micro-batch."""
    sides = ops.reshape(unit_length(vectors), (-1, 2, vectors.shape[-1]))
    first, second, real = sides[:, 0], sides[:, 1], batch["weight"] > 0
    if "value" not in batch:  # matching texts: each must pick its partner (InfoNCE)
        scores = SIMILARITY_SCALE * ops.matmul(first, ops.transpose(second)) + MASKED * (1 - as_float(real))
        return cross_entropy(scores, ops.arange(ops.shape(first)[0], dtype="int32"))
    # Scored pairs: a pair's cosine must pass that of every pair with a lower score (CoSENT).
    cosines, values = SIMILARITY_SCALE * ops.sum(first * second, axis=-1), batch["value"]
    lower = as_float(ops.logical_and(values[None, :] < values[:, None], real[None, :]))
    gaps = cosines[None, :] - cosines[:, None] + MASKED * (1 - lower)
    return ops.logsumexp(ops.pad(gaps, ((0, 0), (1, 0))), axis=-1)


@dataclass
class Distillation(Objective):
    """The student matches the teacher's final states, `batch["taught"]`, and what its head makes of them."""

    teacher: TaskModel

    def weights(self, batch: Tensors) -> Tensors:
        pieces = as_float(flat_inputs(batch)["mask"][:, : self.model.reads()])
        return {"state_loss": pieces, "answer_loss": pieces if self.model.card.task == "tag" else batch["weight"]}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        inputs, card = flat_inputs(batch), self.model.card
        hidden = self.model.backbone.encode(inputs, seed, self.model.reads())
        taught = ops.reshape(batch["taught"], ops.shape(hidden))
        ours, theirs = self.model.head(hidden, inputs, None), self.teacher.head(taught, inputs, None)
        match card.task:
            case "regress":
                answer = ops.square((ours - theirs)[:, 0] / card.value_scale)
            case "embed":
                answer = ops.sum(ops.square(unit_length(ours) - unit_length(theirs)), axis=-1)
            case "answer":
                answer = ops.mean(_divergence(edge_logits(ours, batch), edge_logits(theirs, batch)), axis=1)
            case "choose":
                answer = _divergence(choice_logits(ours, batch), choice_logits(theirs, batch))
            case _:
                answer = _divergence(ours, theirs)
        return {"state_loss": STATE_WEIGHT * ops.mean(ops.square(hidden - taught), axis=-1), "answer_loss": answer}


def _divergence(ours: Tensor, theirs: Tensor) -> Tensor:
    ours, theirs = ops.log_softmax(ours / TEMPERATURE), ops.log_softmax(theirs / TEMPERATURE)
    return TEMPERATURE**2 * ops.sum(ops.exp(theirs) * (theirs - ours), axis=-1)
