"""The table of weight names for both loading and saving. The names are those of transformers' ALBERT."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.modeling.layers import Linear, Norm
from albert_tf.schema.families import DISTILBERT

Slot = tuple[str, Any, bool]  # a stored name, its variable, and whether it is stored transposed
Stored = dict[str, np.ndarray]
BACKBONE, POOLER = "albert.", "albert.pooler"
# transformers stores these tied copies and buffers along with the weights.
_REDUNDANT = (
    "predictions.decoder.",
    "predictions.weight",
    "albert.embeddings.position_ids",
    "albert.embeddings.token_type_ids",
)


def backbone_parts(backbone: Any) -> Iterator[tuple[str, Any]]:
    """Yields each layer or bare weight with its stored name."""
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


def slots_of(parts: Iterable[tuple[str, Any]]) -> Iterator[Slot]:
    for name, part in parts:
        if isinstance(part, Linear):
            yield from ((f"{name}.weight", part.kernel, True), (f"{name}.bias", part.bias, False))
        elif isinstance(part, Norm):
            yield from ((f"{name}.weight", part.gamma, False), (f"{name}.bias", part.beta, False))
        else:
            yield name, part, False


def assign_backbone(backbone: Any, stored: Stored, where: object) -> None:
    """Assigns the encoder's weights from `stored`, and ignores the weights of any head."""
    own = {name: value for name, value in stored.items() if name.startswith(BACKBONE)}
    assign_slots(list(slots_of(backbone_parts(backbone))), own, where, needs_pooler=False)
    if not any(name.startswith(POOLER) for name in own) and backbone.config.family != DISTILBERT:  # it has no pooler
        note(f"Warning: {where} has no pooler, so that starts untrained")


def assign_slots(slots: list[Slot], stored: Stored, where: object, needs_pooler: bool) -> None:
    """Assigns the stored tensors to their variables, and checks their names and shapes.

    transformers stores no pooler with some heads, so the pooler may be missing unless the head reads it.
    """
    slots = [slot for slot in slots if slot[0] in stored or needs_pooler or not slot[0].startswith(POOLER)]
    if missing := [name for name, _, _ in slots if name not in stored]:
        raise AlbertError(f"{where}: {len(missing)} tensors are missing: {', '.join(missing[:4])}")
    for name, weight, flip in slots:
        expected = tuple(weight.shape)[:: -1 if flip else 1]
        if stored[name].shape != expected:
            raise AlbertError(f"{where}: {name} has the shape {stored[name].shape}; config.json says {expected}")
        weight.assign(stored[name].T if flip else stored[name])
    extra = stored.keys() - {name for name, _, _ in slots}
    if unused := sorted(name for name in extra if not name.startswith(_REDUNDANT)):
        note(f"Warning: {where}: {len(unused)} tensors are not used: {', '.join(unused[:4])}")
