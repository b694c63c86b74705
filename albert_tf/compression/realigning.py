"""A probe that lets the teacher's head read a student which has lost its last layers."""

import numpy as np

from albert_tf.compression.teacher import TeacherBatches
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Linear, Tensors
from albert_tf.modeling.objectives import flat_inputs
from albert_tf.runtime.keras_engine import KerasEngine

PROBE_TOKENS = 40_000
RIDGE = 0.03  # as a share of the states' mean variance


def refit_head(student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> float:
    """Fits `student.state_map` from its states to the teacher's, and folds that into the head's first layer.

    Returns the variance of the teacher's states.
    """
    ours, theirs = _paired_states(student, teacher, batches)
    centred = ours - ours.mean(0)
    covariance = centred.T @ centred
    penalty = (RIDGE * covariance.diagonal().mean() + 1e-6) * np.eye(len(covariance))
    mapping = np.linalg.solve(covariance + penalty, centred.T @ theirs)
    shift = theirs.mean(0) - ours.mean(0) @ mapping
    for layer in student.first_head_layers():
        kernel = layer.kernel.numpy()
        layer.kernel.assign(mapping @ kernel)
        layer.bias.assign(layer.bias.numpy() + shift @ kernel)
    with student.distribute_strategy.scope():  # it is trained with the student, and not saved
        student.state_map = Linear(student.config, len(mapping), len(mapping), "state_map")
    student.state_map.set_weights([mapping, shift])
    return float(theirs.var(0).mean()) + 1e-6


def _paired_states(student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> tuple[np.ndarray, np.ndarray]:
    """[positions, H] each: what the head reads of the student, and of the teacher."""
    engine, ours, theirs = _HeadInputs(student), [], []
    for batch in batches.first(PROBE_TOKENS):
        inputs = flat_inputs(batch)
        states = batch["teacher_states"].reshape(-1, *batch["teacher_states"].shape[2:])
        own = engine(inputs)["states"]
        is_real = np.asarray(student.head_input_weights(inputs["mask"])) > 0
        ours.append(own[is_real])
        theirs.append(np.asarray(teacher.head_inputs(states, inputs["mask"]))[is_real])
    return np.concatenate(ours, dtype=float), np.concatenate(theirs, dtype=float)


class _HeadInputs(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        hidden = self.model.backbone.encode(inputs, positions=self.model.head_positions())
        return {"states": self.model.head_inputs(hidden, inputs["mask"])}
