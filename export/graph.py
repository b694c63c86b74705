"""A model as the TensorFlow function that every format is made from."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from albert_tf.disk import json_bytes
from albert_tf.modeling.heads import TaskModel
from albert_tf.tasks.base import INPUTS, Task


@dataclass(frozen=True)
class Form:
    """What is exported, and how."""

    format: str
    task: str
    quantize: str
    length: int  # the most pieces in a row
    dynamic: bool
    looped: bool = False
    ids_only: bool = False


class Network(tf.Module):
    """Holds the plain variables: a Keras model in a SavedModel is stored twice, or not found by a server."""

    def __init__(self, model: TaskModel, task: str, shape: tuple[int | None, int | None]) -> None:
        super().__init__()
        self.weights = [weight.value for weight in model.trainable_weights]
        self.specs = [tf.TensorSpec(shape, tf.int32, name) for name in INPUTS]

        def run(ids: tf.Tensor, mask: tf.Tensor, segment_ids: tf.Tensor) -> dict[str, tf.Tensor]:
            return model.serve({"ids": ids, "mask": mask, "segment_ids": segment_ids}, task)

        self.run = tf.function(run, self.specs, autograph=False)


def description(model: TaskModel, task: Task, form: Form) -> bytes:
    """The `albert_tf.json` inside an export."""
    about: dict[str, Any] = {key: value for key, value in vars(form).items() if value is not False}
    return json_bytes({**task.card.to_json(), "config": model.config.to_json(), "export": about})
