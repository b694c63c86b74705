"""Pools the states of a text's tokens into one vector."""

from keras import ops

from albert_tf.modeling.layers import Tensor
from albert_tf.schema.card import MEAN_SQRT_LEN


def pool_states(hidden: Tensor, mask: Tensor, pooling: str) -> Tensor:
    """Pools [batch, length, H] to [batch, H], as the state of [CLS] or the mean of the real tokens' states.

    `MEAN_SQRT_LEN` divides their sum by the square root of their count instead.
    """
    if pooling == "cls":
        return hidden[:, 0]
    weights = ops.expand_dims(ops.cast(mask, "float32"), -1)
    counts = ops.maximum(ops.sum(weights, axis=1), 1.0)
    return ops.sum(hidden * weights, axis=1) / (ops.sqrt(counts) if pooling == MEAN_SQRT_LEN else counts)


def unit_length(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-7)
