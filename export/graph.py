"""Wraps a model in the TensorFlow function from which every format is converted."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from albert_tf.core.disk import json_bytes
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import INPUTS


@dataclass(frozen=True)
class Form:
    """What is exported, and how."""

    format: str
    task: str
    quantize: str
    length: int  # the most tokens in a row
    dynamic: bool
    looped: bool = False
    ids_only: bool = False
    padded: bool = False  # TFLite: run on the padding too, so that every shape is static
    max_bytes: int = 0  # TFLite: the most bytes in each text; 0 if the file takes ids
    min_score: float | None = None  # set only if the user chose it; the card then has it too


class Network(tf.Module):
    """The model as a TensorFlow function of `ids`, `mask` and `segment_ids`.

    It holds the plain variables and not the Keras model. In a SavedModel, a Keras model's weights are either stored
    twice or not found by a server.
    """

    def __init__(
        self, model: TaskModel, task: Task, shape: tuple[int | None, int | None], cut_padding: bool = False
    ) -> None:
        super().__init__()
        self.weights = [weight.value for weight in model.served_weights()]
        self.specs = [tf.TensorSpec(shape, tf.int32, name) for name in INPUTS]

        def run(ids: tf.Tensor, mask: tf.Tensor, segment_ids: tf.Tensor) -> Tensors:
            inputs = {"ids": ids, "mask": mask, "segment_ids": segment_ids}
            return _serve_unpadded(model, task, inputs) if cut_padding else model.serve(inputs, task)

        self.run = tf.function(run, self.specs, autograph=False)


def _serve_unpadded(model: TaskModel, task: Task, inputs: Tensors) -> Tensors:
    """Runs one fixed-length row without its padding, which saves time. The outputs keep their static shapes."""
    length = inputs["mask"].shape[1]
    last_real = tf.reduce_max(tf.minimum(inputs["mask"], 1) * tf.range(1, length + 1))
    used = tf.maximum(last_real, 1)  # clients warm up on a row of zeros
    outputs = model.serve({name: x[:, :used] for name, x in inputs.items()}, task)
    return {name: with_fixed_shape(x, length if task.is_per_token(name) else None) for name, x in outputs.items()}


def with_fixed_shape(x: tf.Tensor, length: int | None = None) -> tf.Tensor:
    """Gives one row's output a static shape. A per-token output is padded with zeros to `length`."""
    if length is None:
        return tf.reshape(x, [1, *x.shape[1:]])
    padding = [[0, 0], [0, length - tf.shape(x)[1]]] + [[0, 0]] * (len(x.shape) - 2)
    return tf.reshape(tf.pad(x, padding), [1, length, *x.shape[2:]])


def description(model: TaskModel, task: Task, form: Form) -> bytes:
    """Returns the content of the `albert_tf.json` inside an export."""
    about: dict[str, Any] = {key: value for key, value in vars(form).items() if value}
    return json_bytes({**task.card.to_json(), "config": model.config.to_json(), "export": about})
