"""Wraps a user's Keras model that contains our backbone as a `TaskModel`, so that every format can export it."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.backbone import AlbertBackbone, Inputs
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.keras_model import OTHER_NAMES
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.text_encoder import TextEncoder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.tasks.features import INPUTS

SINGLE_OUTPUT = "outputs"
ENCODING = ("encode_at_once", "trace", "through_pooler")  # the methods through which a backbone's weights are read


class KerasParts:
    """A user's model, with the backbone, text encoder and inputs that were found in it.

    This class is not a layer, so Keras does not count the model's weights twice.
    """

    def __init__(self, model: keras.Model) -> None:
        self.model, self.layers = model, model._flatten_layers()
        backbones = [layer for layer in self.layers if isinstance(layer, AlbertBackbone)]
        encoders = [layer for layer in self.layers if isinstance(layer, TextEncoder)]
        if len(backbones) != 1 or len(encoders) > 1:
            raise AlbertError(
                f"{model.name} has {len(backbones)} AlbertBackbone and {len(encoders)} TextEncoder layers; "
                "an export needs one backbone, and at most one TextEncoder"
            )
        self.backbone, self.encoder = backbones[0], next(iter(encoders), None)
        self.inputs: list[Any] = list(getattr(model, "inputs", None) or ())  # a subclassed model declares no inputs
        self.texts = sum(x.dtype == "string" for x in self.inputs) if self.inputs else len(encoders)
        self._require_text_inputs()
        self.fixed_length: int | None = self.inputs[0].shape[1] if self.inputs and not self.texts else None

    def _require_text_inputs(self) -> None:
        for place, x in enumerate(self.inputs):
            is_tokens = self._name_of(x) in INPUTS and len(x.shape) == 2 and not self.texts
            if not (is_tokens or (x.dtype == "string" and place < 2)):
                raise AlbertError(
                    f"the input {x.name!r} of {self.model.name} is not text, so nothing was written; an export takes "
                    "one string or a pair of them, or inputs named ids, mask and segment_ids"
                )

    def _name_of(self, x: Any) -> str:
        """Returns our name for an input. If the model takes a dict, the key is used and not the tensor's name."""
        given = self.model._inputs_struct if hasattr(self.model, "_inputs_struct") else None
        name = next((key for key in given if given[key] is x), x.name) if isinstance(given, dict) else x.name
        return "ids" if len(self.inputs) == 1 and "int" in x.dtype else OTHER_NAMES.get(name, name)

    def call(self, rows: Inputs, texts: list[tf.Tensor]) -> Tensors:
        """Calls the model on `rows` or on `texts`, whichever it takes, and returns its outputs by name."""
        given: Any = texts[0] if self.texts else rows
        if self.inputs:
            flat = [x[:, None] if len(spec.shape) == 2 else x for x, spec in zip(texts, self.inputs, strict=False)]
            flat = flat if self.texts else [tf.cast(rows[self._name_of(x)], x.dtype) for x in self.inputs]
            given = keras.tree.pack_sequence_as(getattr(self.model, "_inputs_struct", flat[0]), flat)
        outputs = self.model(given, training=False)
        if isinstance(outputs, list | tuple):
            names = getattr(self.model, "output_names", None) or [f"output_{n}" for n in range(len(outputs))]
            outputs = dict(zip(names, outputs, strict=False)) if len(outputs) > 1 else outputs[0]
        named = outputs if isinstance(outputs, dict) else {SINGLE_OUTPUT: outputs}
        for name, x in named.items():
            if not tf.is_tensor(x) or x.dtype == tf.string:
                raise AlbertError(f"the output {name!r} of {self.model.name} is not one tensor of numbers")
        return {
            name: tf.cast(x, tf.float32) if x.dtype.is_floating else tf.cast(x, tf.int32) for name, x in named.items()
        }

    @contextlib.contextmanager
    def running_on(self, backbone: AlbertBackbone, rows: Inputs) -> Iterator[list[Any]]:
        """Makes the model use `backbone` in place of its own, and makes its tokenizer return `rows` for any text.

        Yields a list that collects the texts that the model tokenizes.
        """
        read: list[Any] = []

        def encode(text: Any, text_b: Any, length: int) -> Inputs:
            read.extend(each for each in (text, text_b) if each is not None)
            return rows

        changes: list[tuple[Any, str, Any]] = [(self.backbone, name, getattr(backbone, name)) for name in ENCODING]
        vocabularies = {each.vocabulary for each in (self.backbone, self.encoder) if each and each.vocabulary}
        changes += [(vocabulary, "encode", encode) for vocabulary in vocabularies]
        for owner, name, method in changes:
            vars(owner)[name] = method
        try:
            yield read
        finally:
            for owner, name, _ in changes:
                del vars(owner)[name]


class OwnModel(TaskModel):
    """Gives the outputs of a user's model, computed with this model's backbone."""

    def __init__(self, config: AlbertConfig, card: Card, backbone: AlbertBackbone, parts: KerasParts) -> None:
        super().__init__(config, card, backbone)
        self.parts = parts

    def with_backbone(self, backbone: AlbertBackbone, card: Card | None = None) -> "OwnModel":
        return OwnModel(backbone.config, card or self.card, backbone, self.parts)

    def served_weights(self) -> list[Any]:
        replaced = set(map(id, self.parts.backbone.weights))
        return self.weights + [weight for weight in self.parts.model.weights if id(weight) not in replaced]

    def answer(self, inputs: Inputs) -> Tensors:
        rows, length = {name: inputs[name] for name in INPUTS}, tf.shape(inputs["ids"])[1]
        if fixed := self.parts.fixed_length:
            rows = {name: tf.reshape(tf.pad(x, [[0, 0], [0, fixed - length]]), [-1, fixed]) for name, x in rows.items()}
        unread = [tf.fill(tf.shape(rows["ids"])[:1], "")] * self.parts.texts
        with self.parts.running_on(self.backbone, rows):
            outputs = self.parts.call(rows, unread)
        return outputs | {name: outputs[name][:, :length] for name in self.card.token_outputs if fixed}


class _Answer(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        return self.model.answer(inputs)


def layer_with_op(model: OwnModel, op_types: Collection[str]) -> str | None:
    """Describes the first of the user's layers that runs a TensorFlow op of one of these types."""
    ours = set(model.parts.backbone._flatten_layers())
    layers = {layer.name: layer for layer in model.parts.layers if layer not in ours}
    for op in _Answer(model).function.get_concrete_function().graph.get_operations():
        scopes = reversed(op.name.split("/")[:-1]) if op.type in op_types else ()
        names = (name for scope in scopes for name in (scope.rpartition("_")[0], scope))  # a scope may have a number
        if layer := next((layers[name] for name in names if name in layers), None):
            return f"the layer {layer.name!r} ({type(layer).__name__})"
    return None


def require_plain_text(parts: KerasParts, backbone: AlbertBackbone, rows: Inputs, texts: list[str]) -> None:
    """Raises an error unless the model passes its strings unchanged to one call of its tokenizer.

    An export tokenizes its input as it arrives, so it would skip anything else that the model does to the strings.
    """
    given = [tf.constant(texts), tf.constant(texts[::-1])][: parts.texts]
    with parts.running_on(backbone, rows) as read:
        parts.call(rows, given)
    if len(read) != len(given) or not all(np.array_equal(np.ravel(a), b) for a, b in zip(read, given, strict=True)):
        raise AlbertError(
            f"{parts.model.name} does not give its strings straight to one call of its TextEncoder, so nothing was "
            "written; change the text before it reaches the model"
        )
