"""Losses as sums, beside the counts to divide them by.

The counts come from the batch alone, so a training step can total them over replicas and
micro-batches first. The gradient is then that of the whole batch, however it was split.
"""

from dataclasses import dataclass

from keras import ops

from albert_tf.modeling.exits import layer_means
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensor, Tensors, take_rows
from albert_tf.modeling.losses import as_float, cross_entropy
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.tasks.features import INPUTS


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
    scored_id: int | None = None  # for held-out scores, that of [MASK]: they leave out kept and replaced tokens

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


class TaughtPretraining(Pretraining):
    """The model also learns a teacher's vector for each text, and its state for each token.

    The vector is learnt with no map, so the mean of the model's states is an embedding. It is learnt at every layer,
    so the model can later be cut to fewer. The tokens' states pass through `state_map`, which is not stored.
    """

    HEADS_WEIGHT = 0.02  # of the losses for masked words and sentence order
    EARLY_WEIGHT = 0.45  # of the mean loss of the vectors before the last layer

    def weights(self, batch: Tensors) -> Tensors:
        rows, tokens = batch["weight"], as_float(batch["mask"]) * batch["weight"][:, None]
        if self.scored_id is None:
            # Order is averaged over all rows, or the one pair of a batch of short texts would outweigh the rest.
            return {**super().weights(batch), "sop_loss": rows, "vector_loss": rows, "state_loss": tokens}
        return {**super().weights(batch), "vector_cosine": rows, "state_cosine": tokens}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        model, mask, earlier = self.model, batch["mask"], list[Tensor]()
        hidden = model.backbone.encode_at_once(batch, seed, None, earlier.append)  # [batch, length, H]
        heads = self.head_terms(model.logits(hidden, take_rows(hidden, batch["positions"])), batch)
        mapped = model.for_each_token(model.state_map, ops.cast(hidden, model.compute_dtype))
        state = _cosine(as_float(mapped), batch["teacher_states"])
        vector = _cosine(pool_states(hidden, mask, "mean"), batch["teacher_vector"])
        if self.scored_id is not None:
            return {**heads, "vector_cosine": vector, "state_cosine": state}
        vector_loss = 1 - vector
        for states in earlier:
            early = _cosine(layer_means(model.backbone, states, mask), batch["teacher_vector"])
            vector_loss += self.EARLY_WEIGHT / len(earlier) * (1 - early)
        heads["sop_loss"] *= batch["pair_weights"]
        heads = {name: self.HEADS_WEIGHT * loss for name, loss in heads.items()}
        return {**heads, "vector_loss": vector_loss, "state_loss": 1 - state}


def _cosine(one: Tensor, other: Tensor) -> Tensor:
    return ops.sum(unit_length(one) * unit_length(other), axis=-1)


def flat_inputs(batch: Tensors) -> Tensors:
    """[samples, rows, length] to [samples * rows, length]."""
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


@dataclass
class Taught(Objective):
    """A student learns its teacher's answers, and so do its early exits."""

    teacher: TaskModel

    def answer_weights(self, batch: Tensors) -> Tensors:
        names = ["answer_loss"] + ["exit_loss"] * (self.model.card.exit_threshold is not None)
        return dict.fromkeys(names, self.model.distillation_weights(batch))

    def answer_terms(self, states: Tensor, means: list[Tensor], teacher_states: Tensor, batch: Tensors) -> Tensors:
        model, inputs = self.model, flat_inputs(batch)
        wanted = self.teacher.head(teacher_states, inputs, None)
        terms = {"answer_loss": model.distillation_loss(model.head(states, inputs, None), wanted, batch)}
        if means:
            losses = [model.distillation_loss(logits, wanted, batch) for logits in model.exit_logits(means)]
            terms["exit_loss"] = sum(losses) / len(losses)
        return terms


class Distillation(Taught):
    """The student also matches the teacher's final states."""

    def weights(self, batch: Tensors) -> Tensors:
        tokens = as_float(flat_inputs(batch)["mask"][:, : self.model.head_positions()])
        return {"state_loss": tokens, **self.answer_weights(batch)}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        states, means = self.model.encode_with_means(flat_inputs(batch), seed)
        teacher_states = ops.reshape(batch["teacher_states"], ops.shape(states))
        state_loss = ops.mean(ops.square(states - teacher_states), axis=-1)
        return {"state_loss": state_loss, **self.answer_terms(states, means, teacher_states, batch)}


@dataclass
class LayerDistillation(Taught):
    """For a student that has lost the last layers. Its states are unlike the teacher's, so `state_map` relates them.

    Matching what the head reads, and not the answers alone, adds about a point on SST-2.
    """

    state_weight: float = 0.0  # 0 for a student without a `state_map`

    def weights(self, batch: Tensors) -> Tensors:
        weights = self.answer_weights(batch)
        if self.state_weight:
            weights["state_loss"] = self.model.head_input_weights(as_float(flat_inputs(batch)["mask"]))
        return weights

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        model, teacher = self.model, self.teacher
        inputs, stored = flat_inputs(batch), batch["teacher_states"]  # [samples, rows, positions, H]
        teacher_states = ops.reshape(stored, (-1, ops.shape(stored)[2], teacher.config.hidden_size))
        states, means = model.encode_with_means(inputs, seed)
        terms = self.answer_terms(states, means, teacher_states, batch)
        if self.state_weight:
            mapped = model.for_each_token(model.state_map, model.head_inputs(states, inputs["mask"]))
            errors = ops.square(mapped - teacher.head_inputs(teacher_states, inputs["mask"]))
            terms["state_loss"] = self.state_weight * ops.mean(errors, axis=-1)
        return terms
