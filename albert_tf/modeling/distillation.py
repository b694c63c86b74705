"""The distillation objectives, for pre-training and for `compress`.

A student has two losses. The first compares its answer to a text with the teacher's, and its earlier layers learn that
answer too. The second compares its states with the teacher's, after a linear map.
"""

from dataclasses import dataclass

from keras import ops

from albert_tf.modeling.exits import layer_means
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensor, Tensors, take_rows
from albert_tf.modeling.losses import as_float
from albert_tf.modeling.objectives import Objective, Pretraining, flat_inputs
from albert_tf.modeling.pooling import pool_states, unit_length


def answer_loss(layer_losses: list[Tensor], early_weight: float) -> Tensor:
    """Returns the last layer's loss, plus `early_weight` times the mean loss of the layers before it."""
    *early, last = layer_losses
    return last + early_weight * sum(early) / len(early) if early else last


def state_cosine(student: TaskModel, states: Tensor, teacher_states: Tensor) -> Tensor:
    """Returns the cosine between the student's and the teacher's states, [batch, positions].

    If the student has a `state_map`, its states pass through that first. The map is trained with the student, but is
    not saved.
    """
    if hasattr(student, "state_map"):
        states = student.for_each_token(student.state_map, states)
    return _cosine(as_float(states), teacher_states)


def _cosine(one: Tensor, other: Tensor) -> Tensor:
    return ops.sum(unit_length(one) * unit_length(other), axis=-1)


class TaughtPretraining(Pretraining):
    """Pre-training in which the student also learns the teacher's vector for each text.

    The mean of the student's states thereby becomes a sentence embedding.
    """

    HEADS_WEIGHT = 0.02  # the weight of the masked-word and sentence-order losses
    EARLY_WEIGHT = 0.45

    def weights(self, batch: Tensors) -> Tensors:
        rows, tokens = batch["weight"], as_float(batch["mask"]) * batch["weight"][:, None]
        if self.scored_id is None:
            # The sentence-order loss is averaged over all rows, and not only over pairs. Otherwise, the only pair in a
            # batch of short texts would outweigh the rest.
            return {**super().weights(batch), "sop_loss": rows, "vector_loss": rows, "state_loss": tokens}
        return {**super().weights(batch), "vector_cosine": rows, "state_cosine": tokens}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        model, mask, earlier = self.model, batch["mask"], list[Tensor]()
        hidden = model.backbone.encode_at_once(batch, seed, None, earlier.append)  # [batch, length, H]
        heads = self.head_terms(model.logits(hidden, take_rows(hidden, batch["positions"])), batch)
        state = state_cosine(model, ops.cast(hidden, model.compute_dtype), batch["teacher_states"])
        means = [*(layer_means(model.backbone, x, mask) for x in earlier), pool_states(hidden, mask, "mean")]
        cosines = [_cosine(mean, batch["teacher_vector"]) for mean in means]
        if self.scored_id is not None:
            return {**heads, "vector_cosine": cosines[-1], "state_cosine": state}
        heads["sop_loss"] *= batch["pair_weights"]
        heads = {name: self.HEADS_WEIGHT * loss for name, loss in heads.items()}
        vector_loss = answer_loss([1 - cosine for cosine in cosines], self.EARLY_WEIGHT)
        return {**heads, "vector_loss": vector_loss, "state_loss": 1 - state}


@dataclass
class Distillation(Objective):
    """Trains the student on the logits that the teacher's head computes from the batch's `teacher_states`.

    If the batch has `labelled`, the samples that it marks have no teacher states. They are trained on their own
    targets.
    """

    teacher: TaskModel
    state_weight: float
    has_background: bool = False  # whether the student also learns what the teacher's gate finds off topic

    def weights(self, batch: Tensors) -> Tensors:
        positions = self.teacher.head_input_weights(as_float(flat_inputs(batch)["mask"]))
        return {"answer_loss": self.model.distillation_weights(batch), "state_loss": positions}

    def terms(self, batch: Tensors, seed: Tensor | None) -> Tensors:
        model, inputs, wanted = self.model, flat_inputs(batch), self.teacher_logits(batch)
        hidden, means = model.encode_with_means(inputs, seed)
        answers = [*model.exit_logits(means), model.head(hidden, inputs, None)]
        cosines = state_cosine(model, model.head_inputs(hidden, inputs["mask"]), self._teacher_states(batch))
        is_taught = 1 - batch["labelled"][:, None] if "labelled" in batch else 1
        return {
            "answer_loss": answer_loss([self._loss(logits, wanted, batch) for logits in answers], 1.0),
            "state_loss": self.state_weight * is_taught * (1 - cosines),
        }

    def teacher_logits(self, batch: Tensors) -> Tensor:
        teacher, states = self.teacher, self._teacher_states(batch)
        inputs = {"mask": teacher.head_input_weights(flat_inputs(batch)["mask"])}
        logits = teacher.head(states, inputs, None)
        return teacher.against_background(logits, states, inputs["mask"]) if self.has_background else logits

    def _teacher_states(self, batch: Tensors) -> Tensor:
        stored = batch["teacher_states"]  # [samples, rows, positions, H]
        return ops.reshape(stored, (-1, ops.shape(stored)[2], self.teacher.config.hidden_size))

    def _loss(self, logits: Tensor, wanted: Tensor, batch: Tensors) -> Tensor:
        model = self.model
        if self.has_background:
            logits, wanted = model.with_background_logit(logits), model.with_background_logit(wanted)
        loss = model.distillation_loss(logits, wanted, batch)
        return ops.where(batch["labelled"] > 0, model.task_loss(logits, batch), loss) if "labelled" in batch else loss
