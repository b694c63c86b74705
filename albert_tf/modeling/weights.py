"""Loads a model's weights from a model folder, and saves them to one."""

from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from albert_tf.core.disk import StrPath
from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.modeling.weight_names import (
    BACKBONE,
    Slot,
    Stored,
    assign_backbone,
    assign_slots,
    backbone_parts,
    slots_of,
)
from albert_tf.storage.folder import ModelFolder, write_folder
from albert_tf.storage.hub import WEIGHTS
from albert_tf.text.tokenizer import Tokenizer


def _slots(model: TaskModel | AlbertBackbone) -> list[Slot]:
    backbone, head = (model.backbone, model.stored_parts()) if isinstance(model, TaskModel) else (model, {})
    return list(slots_of([*backbone_parts(backbone), *head.items()]))


def weights_by_name(model: TaskModel) -> dict[str, Any]:
    return {name: weight for name, weight, _ in _slots(model)}


def read_weights(model: TaskModel | AlbertBackbone) -> Stored:
    """Returns the weights under their stored names, as read-only arrays.

    They are not copied, because `.numpy()` would hold a large vocabulary's embeddings in memory twice.
    """
    values = ((name, np.asarray(ops.stop_gradient(weight)), flip) for name, weight, flip in _slots(model))
    stored = {name: value.T if flip else value for name, value, flip in values}
    if "predictions.bias" in stored:  # transformers 5 reads the second name
        stored["predictions.decoder.bias"] = stored["predictions.bias"]
    return model.to_stored(stored) if isinstance(model, TaskModel) else stored


def assign_weights(model: TaskModel | AlbertBackbone, stored: Stored, where: object = "the weights") -> None:
    if isinstance(model, AlbertBackbone):
        assign_backbone(model, stored, where)
        return
    slots = _slots(model)
    has_head = all(name in stored for name, _, _ in slots if not name.startswith(BACKBONE))
    assign_slots(slots, model.from_stored(stored) if has_head else stored, where, model.needs_pooler())


def load_into(model: TaskModel | AlbertBackbone, folder: ModelFolder) -> None:
    assign_weights(model, folder.tensors(), folder.path / WEIGHTS)


def load_keras(model: StrPath | ModelFolder, dtype: str = "float32") -> TaskModel:
    """Loads a model folder or hub id as a Keras model. Its `.backbone` is a Keras model too."""
    folder = model if isinstance(model, ModelFolder) else ModelFolder.open(model)
    loaded = new_model(folder.config, folder.card, dtype)
    load_into(loaded, folder)
    if model is not folder:  # the commands have their own tokenizer
        loaded.backbone.vocabulary = Vocabulary(folder.tokenizer(), folder.card.prefixes)
    return loaded


def save_folder(model: TaskModel, tokenizer: Tokenizer, path: Path) -> None:
    write_folder(path, model.config, model.card, read_weights(model), tokenizer)


def copy_weights(source: TaskModel, target: TaskModel) -> None:
    """Copies the weights between two models of the same shape. A weight that they share is left alone."""
    for theirs, ours in zip(source.weights, target.weights, strict=True):
        if ours is not theirs:
            ours.assign(theirs)
