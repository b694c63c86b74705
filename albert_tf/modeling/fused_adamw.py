"""The optimizer that a task's model gets from `compile` with no arguments."""

from typing import Any

import keras


@keras.saving.register_keras_serializable("albert_tf")
class FusedAdamW(keras.optimizers.AdamW):
    """Keras's AdamW, with its update compiled by XLA. Op by op, the update takes a seventh of a step of `mini`.

    Compiling the whole step would not serve, since XLA compiles again for each length of a batch. The update has the
    same shapes in every step.
    """

    def apply(self, grads: list[Any], trainable_variables: list[Any] | None = None) -> None:
        if keras.backend.backend() != "tensorflow":
            return super().apply(grads, trainable_variables)
        import tensorflow as tf

        if tf.distribute.has_strategy() or not self.built or tf.executing_eagerly():
            return super().apply(grads, trainable_variables)
        update = super().apply
        dense = [None if each is None else tf.convert_to_tensor(each) for each in grads]
        return tf.function(lambda each: update(each, trainable_variables), jit_compile=True, autograph=False)(dense)
