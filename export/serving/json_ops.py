"""Builds JSON text with TensorFlow ops."""

import tensorflow as tf


def json_list(items: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    return "[" + tf.strings.reduce_join(items, -1, separator=", ") + "]"


def json_objects(**fields: tf.Tensor) -> tf.Tensor:
    """Returns a JSON object for each element of the fields. It formats numbers, but strings must already be JSON."""

    def text(value: tf.Tensor) -> tf.Tensor:
        return value if value.dtype == tf.string else tf.as_string(value, 6 if value.dtype.is_floating else -1)

    return "{" + tf.strings.join([f'"{name}": ' + text(value) for name, value in fields.items()], ", ") + "}"
