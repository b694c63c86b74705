"""The encoder block and its parts.

Activations are flat, [batch * length, width], so that every dense layer is one plain matmul.
A layer's `bind` reads and casts its weights once and returns the function that uses them:
a block that runs twelve times then pays for that once.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.config import AlbertConfig

Tensor = Any
Tensors = dict[str, Tensor]
Function = Callable[..., Tensor]

MASKED = -10000.0  # added to the attention score of padding; fits float16
GELU_SLOPE = math.sqrt(8 / math.pi)


def gelu_tanh(x: Tensor) -> Tensor:
    if ops.dtype(x) == "bfloat16":  # the same function in fewer ops; converters know only the usual form
        return x * ops.sigmoid(x * (GELU_SLOPE + GELU_SLOPE * 0.044715 * ops.square(x)))
    # The cube overflows float16 from 41 up.
    wide = ops.cast(x, "float32") if ops.dtype(x) == "float16" else x
    return ops.cast(ops.gelu(wide, approximate=True), x.dtype)


def gelu_exact(x: Tensor) -> Tensor:
    # Written with erf: TensorFlow's own uses erfc, which ONNX lacks.
    return 0.5 * x * (1.0 + ops.erf(x * math.sqrt(0.5)))


ACTIVATIONS: dict[str, Function] = {"gelu_new": gelu_tanh, "gelu": gelu_exact, "relu": ops.relu}


def softmax(scores: Tensor, bias: Tensor) -> Tensor:
    return ops.cast(ops.softmax(ops.cast(scores, "float32") + bias), scores.dtype)


class _GivenSeed(keras.random.SeedGenerator):
    """Keras takes a seed that is a tensor only from a generator."""

    def __init__(self, seed: Tensor) -> None:
        self.seed = seed

    def next(self, ordered: bool = True) -> Tensor:
        return self.seed


def dropout(x: Tensor, rate: float, seed: Tensor | None, site: int) -> Tensor:
    """Stateless dropout: the same `seed` and `site` give the same mask, and no seed gives none."""
    if seed is None or not rate:
        return x
    return keras.random.dropout(x, rate, seed=_GivenSeed(offset_seed(seed, site)))


def offset_seed(seed: Tensor | None, by: int) -> Tensor | None:
    return None if seed is None else seed + ops.convert_to_tensor([0, by], seed.dtype)


def take_rows(x: Tensor, positions: Tensor | int) -> Tensor:
    """[batch, length, width] to [batch, count, width]: the first few rows, or those listed."""
    if isinstance(positions, int):
        return x[:, :positions]
    # A matmul, unlike a gather, stays on TFLite's delegates and has a dense gradient.
    chosen = ops.equal(ops.expand_dims(positions, -1), ops.arange(ops.shape(x)[1], dtype="int32"))
    return ops.matmul(ops.cast(chosen, x.dtype), x)


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    return ops.take(table, ids, axis=0)


class Weights(keras.layers.Layer):
    """A layer that makes its float32 weights in `__init__`."""

    def __init__(self, config: AlbertConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        self.built = True

    def new(self, name: str, shape: tuple[int, ...], initializer: str | None = None) -> Any:
        start = initializer or keras.initializers.TruncatedNormal(stddev=self.config.initializer_range)
        return self.add_weight(shape, start, "float32", name=name, autocast=False)


class Linear(Weights):
    def __init__(self, config: AlbertConfig, inputs: int, outputs: int, name: str) -> None:
        super().__init__(config, name=name)
        self.kernel = self.new("kernel", (inputs, outputs))
        self.bias = self.new("bias", (outputs,), "zeros")
        # Calibration, int8 equalisation and pruning watch or rescale the input through this.
        self.on_input: Function | None = None

    def bind(self, dtype: str = "float32", gain: float = 1.0) -> Function:
        kernel, bias = (ops.cast(weight if gain == 1 else weight * gain, dtype) for weight in (self.kernel, self.bias))
        return lambda x: ops.add(ops.matmul(self.on_input(x) if self.on_input else x, kernel), bias)


class Norm(Weights):
    """Layer normalisation in float32, in fewer ops than Keras's own converts to."""

    def __init__(self, config: AlbertConfig, width: int) -> None:
        super().__init__(config, name="norm")
        self.gamma = self.new("gamma", (width,), "ones")
        self.beta = self.new("beta", (width,), "zeros")

    def normalize(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        x = x - ops.mean(x, axis=-1, keepdims=True)
        scale = ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.config.layer_norm_eps)
        return ops.cast(ops.add(x * scale * self.gamma, self.beta), inputs.dtype)


class Attention(Weights):
    """Multi-head scaled dot-product attention, with its residual and norm."""

    def __init__(self, config: AlbertConfig, name: str = "attention") -> None:
        super().__init__(config, name=name)
        hidden, width = config.hidden_size, config.attention_size
        self.query = Linear(config, hidden, width, "query")
        self.key = Linear(config, hidden, width, "key")
        self.value = Linear(config, hidden, width, "value")
        self.dense = Linear(config, width, hidden, "dense")
        self.norm = Norm(config, hidden)

    def bind(self, dtype: str) -> Function:
        config = self.config
        query = self.query.bind(dtype, gain=config.head_size**-0.5)
        key, value, dense = self.key.bind(dtype), self.value.bind(dtype), self.dense.bind(dtype)

        def attend(queries: Tensor, x: Tensor, bias: Tensor, batch: Any, seed: Tensor | None) -> Tensor:
            def heads(flat: Tensor, axes: tuple[int, ...] = (0, 2, 1, 3)) -> Tensor:
                if config.num_attention_heads == 1 and axes[-1] == 3:  # tf2onnx gets this transpose wrong
                    return ops.reshape(flat, (batch, 1, -1, config.head_size))
                split = ops.reshape(flat, (batch, -1, config.num_attention_heads, config.head_size))
                return ops.transpose(split, axes)  # [batch, heads, length, head_size]

            scores = ops.matmul(heads(query(queries)), heads(key(x), (0, 2, 3, 1)))
            weights = softmax(scores, bias)
            kept = dropout(weights, config.attention_probs_dropout_prob, seed, 1)
            mixed = ops.transpose(ops.matmul(kept, heads(value(x))), (0, 2, 1, 3))
            update = dense(ops.reshape(mixed, (-1, config.attention_size)))
            update = dropout(update, config.hidden_dropout_prob, seed, 2)
            return self.norm.normalize(queries + update), weights

        return attend


class FeedForward(Weights):
    """The position-wise network, with its residual and norm."""

    def __init__(self, config: AlbertConfig, name: str = "feed_forward") -> None:
        super().__init__(config, name=name)
        self.widen = Linear(config, config.hidden_size, config.intermediate_size, "widen")
        self.narrow = Linear(config, config.intermediate_size, config.hidden_size, "narrow")
        self.norm = Norm(config, config.hidden_size)
        self.apart = 0  # an int8 export gives this many leading units matmuls, and so a scale, of their own

    def bind(self, dtype: str) -> Function:
        activate, rate = ACTIVATIONS[self.config.hidden_act], self.config.hidden_dropout_prob
        if self.apart:
            return self._bind_in_two(activate)
        widen, narrow = self.widen.bind(dtype), self.narrow.bind(dtype)
        return lambda x, seed: self.norm.normalize(x + dropout(narrow(activate(widen(x))), rate, seed, 3))

    def _bind_in_two(self, activate: Function) -> Function:
        widen, narrow = self.widen, self.narrow
        parts = [(widen.kernel[:, u], widen.bias[u], narrow.kernel[u]) for u in np.s_[: self.apart, self.apart :]]

        def feed(x: Tensor, seed: None) -> Tensor:
            inputs = widen.on_input(x) if widen.on_input else x
            few, rest = (ops.matmul(activate(ops.matmul(inputs, up) + bias), down) for up, bias, down in parts)
            return self.norm.normalize(x + ops.add(rest, narrow.bias) + few)

        return feed


@keras.saving.register_keras_serializable("albert_tf")
class TransformerEncoder(Weights):
    """One post-norm encoder block: `block(hidden, padding_mask)` on [batch, length, hidden]."""

    def __init__(
        self,
        config: AlbertConfig | dict[str, Any],
        attention: Attention | None = None,
        feed_forward: FeedForward | None = None,
        **kwargs: Any,
    ) -> None:
        config = as_config(config)
        super().__init__(config, **kwargs)
        self.attention = attention or Attention(config)
        self.feed_forward = feed_forward or FeedForward(config)
        self.seeds = keras.random.SeedGenerator()

    def bind(self, dtype: str) -> Function:
        attend, feed = self.attention.bind(dtype), self.feed_forward.bind(dtype)

        def block(queries: Tensor, x: Tensor, bias: Tensor, batch: Any, seed: Tensor | None) -> Tensor:
            """Updates the rows `queries`, which attend to all of `x`; also returns the attention."""
            attended, weights = attend(queries, x, bias, batch, seed)
            return feed(attended, seed), weights

        return block

    def call(self, hidden: Tensor, padding_mask: Tensor, training: bool = False) -> Tensor:
        flat = ops.reshape(hidden, (-1, self.config.hidden_size))
        seed = self.seeds.next() if training else None
        block = self.bind(self.compute_dtype)
        flat, _ = block(flat, flat, padding_bias(padding_mask), ops.shape(hidden)[0], seed)
        return ops.reshape(flat, ops.shape(hidden))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "config": dataclasses.asdict(self.config)}


def padding_bias(mask: Tensor, masked: float = MASKED) -> Tensor:
    """[batch, length] of 1 and 0 to [batch, 1, 1, length], added to the attention scores."""
    return ops.expand_dims(ops.expand_dims((1.0 - ops.cast(mask, "float32")) * masked, 1), 1)


def as_config(config: AlbertConfig | dict[str, Any]) -> AlbertConfig:
    return config if isinstance(config, AlbertConfig) else AlbertConfig(**config)
