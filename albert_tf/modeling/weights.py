"""One table of weight names, transformers' own, for loading and for saving."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.disk import StrPath
from albert_tf.errors import AlbertError, note
from albert_tf.folder import WEIGHTS, ModelFolder, write_folder
from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.modeling.heads import AlbertPretrainer, TaskModel, new_model
from albert_tf.modeling.layers import Linear, Norm
from albert_tf.text.hugging_face import tokenizer_files
from albert_tf.text.tokenizer import Tokenizer

Stored = dict[str, np.ndarray]
BACKBONE = "albert."
# Stored by transformers beside the weights: tied copies, and buffers.
_REDUNDANT = ("predictions.decoder.", "albert.embeddings.position_ids", "albert.embeddings.token_type_ids")


def backbone_parts(backbone: AlbertBackbone) -> Iterator[tuple[str, Any]]:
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


def model_parts(model: TaskModel | AlbertBackbone) -> Iterator[tuple[str, Any]]:
    yield from backbone_parts(model.backbone if isinstance(model, TaskModel) else model)
    if isinstance(model, AlbertPretrainer):
        if "mlm" in model.card.heads:
            yield "predictions.dense", model.words.dense
            yield "predictions.LayerNorm", model.words.norm
            yield "predictions.bias", model.words.bias
        if "sop" in model.card.heads:
            yield "sop_classifier.classifier", model.order
    elif hasattr(model, "classifier"):
        yield "qa_outputs" if model.card.task == "answer" else "classifier", model.classifier


def _slots(model: TaskModel | AlbertBackbone) -> Iterator[tuple[str, Any, bool]]:
    """Name, variable, and whether it is stored transposed."""
    for name, part in model_parts(model):
        if isinstance(part, Linear):
            yield from ((f"{name}.weight", part.kernel, True), (f"{name}.bias", part.bias, False))
        elif isinstance(part, Norm):
            yield from ((f"{name}.weight", part.gamma, False), (f"{name}.bias", part.beta, False))
        else:
            yield name, part, False


def _in_units(model: Any, stored: Stored, saving: bool) -> Stored:
    """A regression head is stored in the user's units, so that transformers gives the same value."""
    if not hasattr(model, "card") or model.card.task != "regress" or "classifier.bias" not in stored:
        return stored
    scale, mean = model.card.value_scale, model.card.value_mean
    if not saving:
        scale, mean = 1 / scale, -mean / scale
    weight, bias = stored["classifier.weight"], stored["classifier.bias"]
    return {**stored, "classifier.weight": weight * scale, "classifier.bias": bias * scale + mean}


def read_weights(model: TaskModel | AlbertBackbone) -> Stored:
    stored = {name: weight.numpy().T if flip else weight.numpy() for name, weight, flip in _slots(model)}
    if "predictions.bias" in stored:  # transformers 5 reads the second name
        stored["predictions.decoder.bias"] = stored["predictions.bias"]
    return _in_units(model, stored, saving=True)


def assign_weights(model: TaskModel | AlbertBackbone, stored: Stored, where: object = "the weights") -> None:
    slots = list(_slots(model))
    missing = [name for name, _, _ in slots if name not in stored]
    if missing and all(name.startswith("albert.pooler") for name in missing):
        # transformers stores no pooler beside some heads. Only a head that reads it needs one.
        if isinstance(model, AlbertBackbone):
            note(f"Warning: {where} has no albert.pooler, so that starts untrained")
        if isinstance(model, AlbertBackbone) or not (model.reads() or "sop" in model.card.heads):
            slots, missing = [slot for slot in slots if slot[0] in stored], []
    if missing:
        raise AlbertError(f"{where}: {len(missing)} tensors are missing: {', '.join(missing[:4])}")
    stored = _in_units(model, stored, saving=False)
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
    files = tokenizer_files(tokenizer, model.card.length)
    write_folder(path, model.config, model.card, read_weights(model), files)
