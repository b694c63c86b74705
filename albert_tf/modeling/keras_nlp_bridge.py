"""Copies weights to and from keras-nlp's `AlbertBackbone`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.families import ALBERT

_FIELDS = {
    "vocab_size": "vocabulary_size",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_heads",
    "embedding_size": "embedding_dim",
    "hidden_size": "hidden_dim",
    "intermediate_size": "intermediate_dim",
    "num_hidden_groups": "num_groups",
    "inner_group_num": "num_inner_repetitions",
    "hidden_dropout_prob": "dropout",
    "max_position_embeddings": "max_sequence_length",
    "type_vocab_size": "num_segments",
}


def from_keras_nlp(backbone: Any) -> AlbertBackbone:
    """Returns our backbone with the shape and weights of keras-nlp's."""
    fields = {ours: getattr(backbone, theirs) for ours, theirs in _FIELDS.items()}
    result = AlbertBackbone(AlbertConfig(**fields, embedding_projection=True))
    for ours, theirs in _twins(result, backbone):
        ours.assign(np.reshape(theirs.numpy(), ours.shape))
    return result


def to_keras_nlp(backbone: AlbertBackbone) -> Any:
    """Returns keras-nlp's backbone with the shape and weights of ours."""
    import keras_hub

    config = backbone.config
    groups = config.copies("attention")
    fits = config.hidden_act == "gelu_new" and config.layer_norm_eps == 1e-12 and not config.num_hidden_layers % groups
    if not (config.family == ALBERT and config.is_standard and fits):
        raise AlbertError("keras-nlp has only the standard ALBERT, with gelu_new and groups of equal size")
    fields = {theirs: getattr(config, ours) for ours, theirs in _FIELDS.items()}
    result = keras_hub.models.AlbertBackbone(**{**fields, "num_groups": groups})
    for ours, theirs in _twins(backbone, result):
        theirs.assign(np.reshape(ours.numpy(), theirs.shape))
    return result


def _twins(ours: AlbertBackbone, theirs: Any) -> Iterator[tuple[Any, Any]]:
    """Yields pairs of matching variables. Their attention kernels have an axis for the heads, while ours are flat."""
    embeddings = ours.embeddings
    yield embeddings.words, theirs.token_embedding.embeddings
    yield embeddings.positions, theirs.position_embedding.position_embeddings
    yield embeddings.segments, theirs.segment_embedding.embeddings
    layers = [
        (embeddings.norm, theirs.embeddings_layer_norm),
        (ours.projection, theirs.embeddings_projection),
        (ours.pooler, theirs.pooled_dense),
    ]
    for block, other in zip(ours.blocks, (x for group in theirs.transformer_layers for x in group), strict=True):
        attention, feed, heads = block.attention, block.feed_forward, other._self_attention_layer
        layers += [
            (attention.query, heads.query_dense),
            (attention.key, heads.key_dense),
            (attention.value, heads.value_dense),
            (attention.dense, heads.output_dense),
            (attention.norm, other._self_attention_layer_norm),
            (feed.widen, other._feedforward_intermediate_dense),
            (feed.narrow, other._feedforward_output_dense),
            (feed.norm, other._feedforward_layer_norm),
        ]
    for own, other in layers:
        yield from zip(own.weights, other.weights, strict=True)
