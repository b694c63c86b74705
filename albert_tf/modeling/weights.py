"""One table of weight names, those of transformers' ALBERT, for loading and for saving."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, note
from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Linear, Norm
from albert_tf.schema.families import DISTILBERT
from albert_tf.storage.folder import ModelFolder, write_folder
from albert_tf.storage.hub import WEIGHTS
from albert_tf.text.tokenizer import Tokenizer

Stored = dict[str, np.ndarray]
BACKBONE = "albert."
# Stored by transformers beside the weights: tied copies, and buffers.
_REDUNDANT = (
    "predictions.decoder.",
    "predictions.weight",
    "albert.embeddings.position_ids",
    "albert.embeddings.token_type_ids",
)


def _backbone_parts(backbone: AlbertBackbone) -> Iterator[tuple[str, Any]]:
    """Each layer or bare weight under its stored name."""
    embeddings, inner = backbone.embeddings, backbone.config.inner_group_num
    tables = {"words": "word", "positions": "position", "segments": "token_type", "distances": "distance"}
    for ours, theirs in tables.items():
        if hasattr(embeddings, ours):
            yield f"albert.embeddings.{theirs}_embeddings.weight", getattr(embeddings, ours)
    yield "albert.embeddings.LayerNorm", embeddings.norm
    if backbone.config.projects:
        yield "albert.encoder.embedding_hidden_mapping_in", backbone.projection
    block = "albert.encoder.albert_layer_groups.{}.albert_layers.{}.{}".format
    for index, attention in enumerate(backbone.attentions):
        for name in ("query", "key", "value", "dense"):
            yield block(*divmod(index, inner), f"attention.{name}"), getattr(attention, name)
        yield block(*divmod(index, inner), "attention.LayerNorm"), attention.norm
    for index, feed in enumerate(backbone.feed_forwards):
        yield block(*divmod(index, inner), "ffn"), feed.widen
        yield block(*divmod(index, inner), "ffn_output"), feed.narrow
        yield block(*divmod(index, inner), "full_layer_layer_norm"), feed.norm
    yield "albert.pooler", backbone.pooler


def _slots(model: TaskModel | AlbertBackbone) -> Iterator[tuple[str, Any, bool]]:
    """Name, variable, and whether it is stored transposed."""
    backbone, head = (model.backbone, model.stored_parts()) if isinstance(model, TaskModel) else (model, {})
    for name, part in (*_backbone_parts(backbone), *head.items()):
        if isinstance(part, Linear):
            yield from ((f"{name}.weight", part.kernel, True), (f"{name}.bias", part.bias, False))
        elif isinstance(part, Norm):
            yield from ((f"{name}.weight", part.gamma, False), (f"{name}.bias", part.beta, False))
        else:
            yield name, part, False


def weights_by_name(model: TaskModel) -> dict[str, Any]:
    return {name: weight for name, weight, _ in _slots(model)}


def read_weights(model: TaskModel | AlbertBackbone) -> Stored:
    """Read-only, and not copied: `.numpy()` would hold a large vocabulary in memory twice."""
    values = ((name, np.asarray(ops.stop_gradient(weight)), flip) for name, weight, flip in _slots(model))
    stored = {name: value.T if flip else value for name, value, flip in values}
    if "predictions.bias" in stored:  # transformers 5 reads the second name
        stored["predictions.decoder.bias"] = stored["predictions.bias"]
    return model.to_stored(stored) if isinstance(model, TaskModel) else stored


def assign_weights(model: TaskModel | AlbertBackbone, stored: Stored, where: object = "the weights") -> None:
    slots = list(_slots(model))
    missing = [name for name, _, _ in slots if name not in stored]
    if missing and all(name.startswith("albert.pooler") for name in missing):
        # transformers stores no pooler beside some heads. Only a head that reads it needs one.
        if isinstance(model, AlbertBackbone) and model.config.family != DISTILBERT:  # which is released without one
            note(f"Warning: {where} has no pooler, so that starts untrained")
        if isinstance(model, AlbertBackbone) or not model.needs_pooler():
            slots, missing = [slot for slot in slots if slot[0] in stored], []
    if missing:
        raise AlbertError(f"{where}: {len(missing)} tensors are missing: {', '.join(missing[:4])}")
    if isinstance(model, TaskModel):
        stored = model.from_stored(stored)
    for name, weight, flip in slots:
        expected = tuple(weight.shape)[:: -1 if flip else 1]
        if stored[name].shape != expected:
            raise AlbertError(f"{where}: {name} has the shape {stored[name].shape}; config.json says {expected}")
        weight.assign(stored[name].T if flip else stored[name])
    prefix = BACKBONE if isinstance(model, AlbertBackbone) else ""
    extra = stored.keys() - {name for name, _, _ in slots}
    if unused := sorted(name for name in extra if name.startswith(prefix) and not name.startswith(_REDUNDANT)):
        note(f"Warning: {where}: {len(unused)} tensors are not used: {', '.join(unused[:4])}")


def load_into(model: TaskModel | AlbertBackbone, folder: ModelFolder) -> None:
    assign_weights(model, folder.tensors(), folder.path / WEIGHTS)


def load_keras(model: StrPath | ModelFolder, dtype: str = "float32") -> TaskModel:
    """Returns a model folder or hub id as a Keras model; its `.backbone` is one too."""
    folder = model if isinstance(model, ModelFolder) else ModelFolder.open(model)
    loaded = new_model(folder.config, folder.card, dtype)
    load_into(loaded, folder)
    return loaded


def save_folder(model: TaskModel, tokenizer: Tokenizer, path: Path) -> None:
    write_folder(path, model.config, model.card, read_weights(model), tokenizer)


def copy_weights(source: TaskModel, target: TaskModel) -> None:
    """Between models of one shape. A weight that they share is left alone."""
    for theirs, ours in zip(source.trainable_weights, target.trainable_weights, strict=True):
        if ours is not theirs:
            ours.assign(theirs)
