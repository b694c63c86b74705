"""The encoder block and its parts.

Activations are flat, [tokens, width], with all the tokens of a batch on one axis. Every dense layer is then one matmul.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from albert_tf.modeling import int4
from albert_tf.schema.config import AlbertConfig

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
    # This uses erf, because TensorFlow's own GELU uses erfc, which ONNX lacks.
    return 0.5 * x * (1.0 + ops.erf(x * math.sqrt(0.5)))


ACTIVATIONS: dict[str, Function] = {"gelu_new": gelu_tanh, "gelu": gelu_exact, "relu": ops.relu}


def softmax(scores: Tensor, bias: Tensor) -> Tensor:
    return ops.cast(ops.softmax(ops.cast(scores, "float32") + bias), scores.dtype)


class _GivenSeed(keras.random.SeedGenerator):
    """Wraps a seed tensor, because Keras accepts a tensor as a seed only from a generator."""

    def __init__(self, seed: Tensor) -> None:
        self.seed = seed

    def next(self, ordered: bool = True) -> Tensor:
        return self.seed


def dropout(x: Tensor, rate: float, seed: Tensor | None, site: int) -> Tensor:
    """Applies stateless dropout. The same `seed` and `site` give the same mask. Without a seed, nothing is dropped."""
    if seed is None or not rate:
        return x
    return keras.random.dropout(x, rate, seed=_GivenSeed(offset_seed(seed, site)))


def offset_seed(seed: Tensor | None, by: int) -> Tensor | None:
    return None if seed is None else seed + ops.convert_to_tensor([0, by], seed.dtype)


def take_rows(x: Tensor, positions: Tensor | int) -> Tensor:
    """Selects positions, from [batch, length, width] to [batch, count, width].

    An int selects that many leading positions. A tensor lists the positions for each text.
    """
    if isinstance(positions, int):
        return x[:, :positions]
    # A matmul, unlike a gather, stays on TFLite's delegates and has a dense gradient.
    chosen = ops.equal(ops.expand_dims(positions, -1), ops.arange(ops.shape(x)[1], dtype="int32"))
    return ops.matmul(ops.cast(chosen, x.dtype), x)


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    return ops.take(table, ids, axis=0)


class BaseLayer(keras.layers.Layer):
    """A layer that makes its float32 weights in `__init__`, and computes in the dtype of its input."""

    def __init__(self, config: AlbertConfig, autocast: bool = False, **kwargs: Any) -> None:
        super().__init__(autocast=autocast, **kwargs)
        self.config = config
        self.built = True

    def new(self, name: str, shape: tuple[int, ...], initializer: str | None = None) -> Any:
        start = initializer or keras.initializers.TruncatedNormal(stddev=self.config.initializer_range)
        return self.add_weight(shape, start, "float32", name=name, autocast=False)


_CAST_WEIGHTS: ContextVar[dict["Linear", tuple[Tensor, Tensor]] | None] = ContextVar("cast_weights", default=None)


@contextlib.contextmanager
def cast_once() -> Iterator[None]:
    """Makes each `Linear` read and cast its weights only at its first call inside the context.

    A shared block is called twelve times in base. Casting once makes a bfloat16 step of base on 64 tokens 1.2 times as
    fast, and changes nothing in float32.
    """
    token = _CAST_WEIGHTS.set({})
    try:
        yield
    finally:
        _CAST_WEIGHTS.reset(token)


class Linear(BaseLayer):
    """A dense layer from [tokens, inputs] to [tokens, outputs], whose result is multiplied by `gain`."""

    def __init__(self, config: AlbertConfig, inputs: int, outputs: int, name: str, gain: float = 1.0) -> None:
        super().__init__(config, name=name)
        self.kernel = self.new("kernel", (inputs, outputs))
        self.bias = self.new("bias", (outputs,), "zeros")
        self.gain = gain
        self.in_int4 = False

    def call(self, x: Tensor) -> Tensor:
        kernel, bias = self._weights_in(ops.dtype(x))
        return ops.add(ops.matmul(x, kernel), bias)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*shape[:-1], self.kernel.shape[1])

    def _weights_in(self, dtype: str) -> tuple[Tensor, Tensor]:
        known = _CAST_WEIGHTS.get()
        if known and self in known:
            return known[self]
        kernel, bias = self.kernel, self.bias
        if self.in_int4:
            kernel = int4.rounded(ops.convert_to_tensor(kernel), 0)
        if self.gain != 1:
            kernel, bias = kernel * self.gain, bias * self.gain
        weights = ops.cast(kernel, dtype), ops.cast(bias, dtype)
        if known is not None:
            known[self] = weights
        return weights


class Norm(BaseLayer):
    """Layer normalisation in float32. It converts to fewer ops than Keras's own layer."""

    def __init__(self, config: AlbertConfig, width: int) -> None:
        super().__init__(config, name="norm")
        self.gamma = self.new("gamma", (width,), "ones")
        self.beta = self.new("beta", (width,), "zeros")

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        x = x - ops.mean(x, axis=-1, keepdims=True)
        scale = ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.config.layer_norm_eps)
        return ops.cast(ops.add(x * scale * self.gamma, self.beta), inputs.dtype)


class Attention(BaseLayer):
    """Multi-head scaled dot-product attention, with its residual and norm."""

    def __init__(self, config: AlbertConfig, name: str = "attention") -> None:
        super().__init__(config, name=name)
        hidden, width = config.hidden_size, config.attention_size
        self.query = Linear(config, hidden, width, "query", gain=config.head_size**-0.5)
        self.key = Linear(config, hidden, width, "key")
        self.value = Linear(config, hidden, width, "value")
        self.dense = Linear(config, width, hidden, "dense")
        self.norm = Norm(config, hidden)

    def call(self, queries: Tensor, x: Tensor, bias: Tensor, seed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the new states of `queries`, which attend to the states `x`, and the attention weights."""
        config, batch = self.config, ops.shape(bias)[0]
        q = self._heads_first(self.query(queries), batch)  # [batch, heads, queries, head_size]
        k = ops.transpose(self._split_heads(self.key(x), batch), (0, 2, 3, 1))  # [batch, heads, head_size, length]
        v = self._heads_first(self.value(x), batch)  # [batch, heads, length, head_size]

        weights = softmax(ops.matmul(q, k), bias)  # [batch, heads, queries, length]
        mixed = ops.matmul(dropout(weights, config.attention_probs_dropout_prob, seed, 1), v)
        mixed = ops.transpose(mixed, (0, 2, 1, 3))  # [batch, queries, heads, head_size]
        mixed = ops.reshape(mixed, (*queries.shape[:-2], -1, config.attention_size))  # [tokens,width]

        update = dropout(self.dense(mixed), config.hidden_dropout_prob, seed, 2)  # [tokens,H]
        return self.norm(queries + update), weights

    def _split_heads(self, flat: Tensor, batch: Any) -> Tensor:
        return ops.reshape(flat, (batch, -1, self.config.num_attention_heads, self.config.head_size))

    def _heads_first(self, flat: Tensor, batch: Any) -> Tensor:
        if self.config.num_attention_heads == 1:  # tf2onnx gets this transpose wrong
            return ops.reshape(flat, (batch, 1, -1, self.config.head_size))
        return ops.transpose(self._split_heads(flat, batch), (0, 2, 1, 3))


class FeedForward(BaseLayer):
    """The position-wise network, with its residual and norm."""

    def __init__(self, config: AlbertConfig, name: str = "feed_forward") -> None:
        super().__init__(config, name=name)
        self.widen = Linear(config, config.hidden_size, config.intermediate_size, "widen")
        self.narrow = Linear(config, config.intermediate_size, config.hidden_size, "narrow")
        self.norm = Norm(config, config.hidden_size)

    def call(self, x: Tensor, seed: Tensor | None = None) -> Tensor:
        units = ACTIVATIONS[self.config.hidden_act](self.widen(x))  # [tokens,intermediate_size]
        update = dropout(self.narrow(units), self.config.hidden_dropout_prob, seed, 3)  # [tokens,H]
        return self.norm(x + update)


@keras.saving.register_keras_serializable("albert_tf")
class TransformerEncoder(BaseLayer):
    """One post-norm encoder block: `block(hidden, padding_mask)` on [batch, length, hidden]."""

    def __init__(
        self,
        config: AlbertConfig | dict[str, Any],
        attention: Attention | None = None,
        feed_forward: FeedForward | None = None,
        **kwargs: Any,
    ) -> None:
        config = as_config(config)
        super().__init__(config, **{"autocast": True, **kwargs})
        self.attention = attention or Attention(config)
        self.feed_forward = feed_forward or FeedForward(config)
        self.seeds = keras.random.SeedGenerator()

    def call(self, hidden: Tensor, padding_mask: Tensor, training: bool = False) -> Tensor:
        x = ops.reshape(hidden, (-1, self.config.hidden_size))
        x, _ = self.update(x, x, padding_bias(padding_mask), self.seeds.next() if training else None)
        return ops.reshape(x, ops.shape(hidden))

    def compute_output_shape(self, hidden_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return hidden_shape

    def update(self, queries: Tensor, x: Tensor, bias: Tensor, seed: Tensor | None) -> tuple[Tensor, Tensor]:
        """Runs the block on flat states. It has the same arguments and results as `Attention.call`."""
        attended, weights = self.attention(queries, x, bias, seed=seed)
        return self.feed_forward(attended, seed=seed), weights

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "config": dataclasses.asdict(self.config)}


def padding_bias(mask: Tensor) -> Tensor:
    """Turns a mask [batch, length] of 1 and 0 into a bias [batch, 1, 1, length] for the attention scores."""
    return ops.expand_dims(ops.expand_dims((1.0 - ops.cast(mask, "float32")) * MASKED, 1), 1)


def as_config(config: AlbertConfig | dict[str, Any]) -> AlbertConfig:
    return config if isinstance(config, AlbertConfig) else AlbertConfig(**config)
