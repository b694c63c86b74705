"""The training objectives. Each gives its losses as sums, and the counts to divide them by.

The counts depend only on the batch, so a training step can first total them over replicas and micro-batches. The
gradient is then that of the whole batch, however it was split.
"""

from dataclasses import dataclass

from keras import ops

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensor, Tensors
from albert_tf.modeling.losses import as_float, cross_entropy
from albert_tf.tasks.features import INPUTS


def _right(logits: Tensor, labels: Tensor) -> Tensor:
    return as_float(ops.equal(ops.argmax(logits, axis=-1), labels))


@dataclass
class Objective:
    """Terms whose names end in "loss" are minimised; the others are only reported."""

    model: TaskModel

    def weights(self, batch: Tensors) -> Tensors:
        """Returns, for each term, the weight of each of its elements."""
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
    scored_id: int | None = None  # the id of [MASK], set for held-out scores, which leave out kept and replaced tokens

    def weights(self, batch: Tensors) -> Tensors:
        words, rows = batch["word_weights"], batch.get("pair_weights", batch["weight"])
        if self.scored_id is None:
            return {"mlm_loss": words, "sop_loss": rows}
        shown = ops.take_along_axis(batch["ids"], batch["positions"], axis=1)
        words = words * as_float(ops.equal(shown, self.scored_id))
        return {"mlm_loss": words, "mlm_accuracy": words, "sop_loss": rows, "sop_accuracy": rows}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        return self.head_terms(self.model.forward(batch, seed), batch)

    def head_terms(self, logits: Tensors, batch: Tensors) -> Tensors:
        terms = {}
        for head, labels in (("mlm", batch["words"]), ("sop", batch["swapped"])):
            terms[f"{head}_loss"] = cross_entropy(logits[head], labels)
            if self.scored_id is not None:
                terms[f"{head}_accuracy"] = _right(logits[head], labels)
        return terms


def flat_inputs(batch: Tensors) -> Tensors:
    """Reshapes the inputs from [samples, rows, length] to [samples * rows, length]."""
    return {name: ops.reshape(batch[name], (-1, ops.shape(batch[name])[-1])) for name in INPUTS}


@dataclass
class Finetuning(Objective):
    label_smoothing: float = 0.0
    has_background: bool = False  # whether some rows are off topic; their label is the one after the last

    def weights(self, batch: Tensors) -> Tensors:
        return {"loss": self.model.task_weights(batch)}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        return {"loss": self.loss(self.model.forward(flat_inputs(batch), seed), batch)}

    def loss(self, logits: Tensor, batch: Tensors) -> Tensor:
        logits = self.model.with_background_logit(logits) if self.has_background else logits
        return self.model.task_loss(logits, batch, self.label_smoothing)
