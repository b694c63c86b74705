"""The linear map from a student's states to its teacher's."""

import numpy as np

from albert_tf.compression.teacher import HeadInputs, TeacherBatches
from albert_tf.fitting.linear import ridge
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Linear
from albert_tf.modeling.objectives import flat_inputs

PROBE_TOKENS = 40_000
PENALTY = 0.03


def add_state_map(student: TaskModel, batches: TeacherBatches) -> float:
    """Gives the student a `state_map`, fitted by least squares.

    Returns the factor that turns one minus a cosine into the share of the teacher's variance that is unexplained.
    """
    engine, ours, theirs = HeadInputs(student), [], []
    for batch in batches.first(PROBE_TOKENS):
        states = batch["teacher_states"].reshape(-1, *batch["teacher_states"].shape[2:])
        is_taught = states.any(axis=-1)
        ours.append(engine(flat_inputs(batch))["states"][is_taught])
        theirs.append(states[is_taught])
    wanted = np.concatenate(theirs, dtype=float)
    fitted = ridge(np.concatenate(ours, dtype=float), wanted, PENALTY)
    with student.distribute_strategy.scope():
        student.state_map = Linear(student.config, len(fitted.kernel), len(fitted.bias), "state_map")
    student.state_map.set_weights([fitted.kernel, fitted.bias])
    return float(2 * np.square(wanted).mean() / (wanted.var(0).mean() + 1e-6))


def fold_into_head(student: TaskModel) -> None:
    """The student has its teacher's head, which then reads the student's states as if they were the teacher's."""
    mapping, shift = student.state_map.get_weights()
    for layer in student.first_head_layers():
        kernel = layer.kernel.numpy()
        layer.set_weights([mapping @ kernel, layer.bias.numpy() + shift @ kernel])
