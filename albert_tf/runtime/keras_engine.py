"""Runs a Keras model, with one graph for all input shapes."""

import tensorflow as tf

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.runtime.engines import require_unforked
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import INPUTS, Arrays


class KerasEngine:
    length = None
    batch_tokens = 1024  # more is no faster on a CPU

    def __init__(self, model: TaskModel, task: Task | None = None) -> None:
        require_unforked()
        self.model, self.task = model, task
        specs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in INPUTS}
        self.function = tf.function(self.outputs, [specs], autograph=False)
        if tf.config.list_physical_devices("GPU"):
            self.batch_tokens = 16384

    def outputs(self, inputs: Tensors) -> Tensors:
        assert self.task, "an engine without a task overrides this"
        return self.model.serve(inputs, self.task)

    def __call__(self, inputs: Arrays) -> Arrays:
        require_unforked()
        return {name: output.numpy() for name, output in self.function(inputs).items()}
