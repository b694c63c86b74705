"""Stateless random numbers, so that a batch is a function of the seed and its number alone."""

import tensorflow as tf

DRAWS_PER_PURPOSE = 32
PURPOSES = ("runs", "positions", "rows")


class Draws:
    """A source of stateless random ops. Each call makes an op with a seed of its own."""

    def __init__(self, seed: int, purpose: str, number: tf.Tensor) -> None:
        self.stream = (seed * len(PURPOSES) + PURPOSES.index(purpose)) * DRAWS_PER_PURPOSE
        self.number = number

    def seed(self) -> tf.Tensor:
        self.stream += 1
        return tf.stack([tf.constant(self.stream, tf.int64), self.number])

    def uniform(self, shape: object, dtype: tf.DType = tf.float32) -> tf.Tensor:
        """Returns uniform random numbers in [0, 1)."""
        return tf.raw_ops.StatelessRandomUniform(shape=shape, seed=self.seed(), dtype=dtype)

    def below(self, limits: tf.Tensor) -> tf.Tensor:
        """Returns a random integer in [0, limit) for each of `limits`."""
        return tf.cast(self.uniform(tf.shape(limits), tf.float64) * tf.cast(limits, tf.float64), tf.int32)
