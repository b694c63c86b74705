"""The Keras conveniences of the backbone and the task models: optional inputs, strings, `.input` and shapes."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.layers import Tensor, Tensors
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.tasks.features import INPUTS

# keras-hub's and transformers' names for our inputs.
OTHER_NAMES = {
    "token_ids": "ids",
    "padding_mask": "mask",
    "input_ids": "ids",
    "attention_mask": "mask",
    "token_type_ids": "segment_ids",
}


def is_text(x: Any) -> bool:
    """Returns whether `x` is a batch of strings, as a tensor, an array or a list."""
    if isinstance(x, list | tuple):
        return bool(x) and all(isinstance(each, str | bytes) for each in x)
    dtype = getattr(x, "dtype", None)
    return getattr(dtype, "kind", "-") in "OSU" or getattr(dtype, "name", dtype) == "string"


def named_inputs(inputs: Any) -> Tensors:
    """Returns the inputs under our names. A bare tensor is taken for the ids."""
    named = dict(inputs) if isinstance(inputs, Mapping) else {"ids": inputs}
    named = {OTHER_NAMES.get(name, name): x for name, x in named.items()}
    unknown = [name for name in named if name not in (*INPUTS, "positions")]
    if unknown or len(np.shape(named["ids"]) if isinstance(named.get("ids"), list) else _shape(named.get("ids"))) != 2:
        found = f"{unknown[0]!r} is not an input; " if unknown else ""
        raise AlbertError(
            f"{found}give a dict of `ids` [batch, length] and, if you have them, `mask` and `segment_ids`"
        )
    return named


def _shape(x: Any) -> tuple[int | None, ...]:
    return tuple(getattr(x, "shape", ()))


def real_tokens(named: Tensors) -> Tensor:
    """Returns a boolean [batch, length]. Without a mask, the id 0 is padding, except at the start of a row."""
    if "mask" in named:
        return ops.not_equal(ops.cast(named["mask"], "int32"), 0)
    ids = named["ids"]
    return ops.logical_or(ops.not_equal(ids, 0), ops.equal(ops.cumsum(ops.ones_like(ids), axis=1), 1))


def whole_inputs(inputs: Any, vocabulary: Vocabulary | None, length: int) -> Tensors:
    """Returns all three inputs in int32. It takes strings, ids, or a dict that may lack some of the inputs."""
    if is_text(inputs):
        if vocabulary is None:
            raise AlbertError("this model has no vocabulary, so it takes ids; make them with albert_tf.TextEncoder")
        return vocabulary.encode(inputs, None, length)
    named = {name: ops.cast(ops.convert_to_tensor(x), "int32") for name, x in named_inputs(inputs).items()}
    if "mask" not in named:
        named["mask"] = ops.cast(real_tokens(named), "int32")
    if "segment_ids" not in named:
        named["segment_ids"] = ops.zeros_like(named["ids"])
    return named


def _as_array(x: Any) -> Any:
    """Turns a batch of strings into an array of objects, the only form in which Keras takes them.

    Keras would read a list as several inputs.
    """
    return np.array(x, object) if isinstance(x, list | tuple | np.ndarray) and is_text(x) else x


class TextModel(keras.Model):
    """A model that creates its weights in `__init__`, and is connected to Keras inputs only on demand."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True  # so that it takes strings

    def symbolic_call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = super().symbolic_call(inputs, *args, **kwargs)
        self.__dict__.setdefault("_first_call", (inputs, outputs))  # Keras would keep them only as flat lists
        return outputs

    def _connected(self) -> tuple[Any, Any]:
        if "_first_call" not in vars(self):
            self({name: keras.Input((None,), dtype="int32", name=name) for name in INPUTS})
        return vars(self)["_first_call"]

    @property
    def input(self) -> Any:
        return self._connected()[0]

    @property
    def output(self) -> Any:
        return self._connected()[1]

    def connect_layers(self) -> None:
        """Calls each layer on Keras inputs, so that `summary` can show its output shape."""

    def summary(self, *args: Any, **kwargs: Any) -> None:
        self.connect_layers()
        super().summary(*args, **kwargs)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(held_out := kwargs.get("validation_data"), list | tuple):
            kwargs["validation_data"] = (_as_array(held_out[0]), *held_out[1:])
        return super().fit(_as_array(x), _as_targets(x, y), *args, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate(_as_array(x), _as_targets(x, y), *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(_as_array(x), *args, **kwargs)


def _as_targets(x: Any, y: Any) -> Any:
    return np.array(y) if is_text(x) and isinstance(y, list) else y


def _named_layers(layer: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each layer with its path. A layer comes before the layers inside it."""
    yield name, layer
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        yield from _named_layers(inner, f"{name}/{inner.name}")


def frozen_layers(model: Any) -> list[str]:
    return [name for name, layer in _named_layers(model) if not layer.trainable]


def freeze(model: Any, names: list[str]) -> None:
    for name, layer in _named_layers(model) if names else ():
        layer.trainable = name not in names
