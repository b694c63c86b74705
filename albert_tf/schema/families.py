"""BERT and DistilBERT are ALBERT with no sharing and no factorizing: these tables give their names for ours."""

from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError

ALBERT, BERT, DISTILBERT = "albert", "bert", "distilbert"
CLASS_PREFIXES = {ALBERT: "Albert", BERT: "Bert", DISTILBERT: "DistilBert"}  # in transformers

# Each layer's name in ALBERT, which is ours, then in BERT and in DistilBERT. The others have one name in all three.
_BLOCKS = (
    "albert.encoder.albert_layer_groups.{}.albert_layers.0.",
    "bert.encoder.layer.{}.",
    "distilbert.transformer.layer.{}.",
)
_IN_A_BLOCK = [
    ("attention.query", "attention.self.query", "attention.q_lin"),
    ("attention.key", "attention.self.key", "attention.k_lin"),
    ("attention.value", "attention.self.value", "attention.v_lin"),
    ("attention.dense", "attention.output.dense", "attention.out_lin"),
    ("attention.LayerNorm", "attention.output.LayerNorm", "sa_layer_norm"),
    ("ffn", "intermediate.dense", "ffn.lin1"),
    ("ffn_output", "output.dense", "ffn.lin2"),
    ("full_layer_layer_norm", "output.LayerNorm", "output_layer_norm"),
]
_EMBEDDINGS = ("", ".word_embeddings", ".position_embeddings", ".token_type_embeddings", ".LayerNorm")
_OUTSIDE_BLOCKS = [
    *(tuple(f"{family}.embeddings{part}" for family in CLASS_PREFIXES) for part in _EMBEDDINGS),
    ("albert.pooler", "bert.pooler.dense", "pre_classifier"),
    ("predictions", "cls.predictions", "vocab_projector"),
    ("predictions.dense", "cls.predictions.transform.dense", "vocab_transform"),
    ("predictions.LayerNorm", "cls.predictions.transform.LayerNorm", "vocab_layer_norm"),
    ("predictions.decoder", "cls.predictions.decoder", "vocab_projector"),
    ("sop_classifier.classifier", "cls.seq_relationship", "sop_classifier.classifier"),
]
_BARE = ("embeddings.", "encoder.", "pooler.", "transformer.")  # a model without a head has no prefix
_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}

# Our field: its key in BERT's config.json, its key in DistilBERT's, and its value where the key is absent.
_FIELDS: dict[str, tuple[str | None, str | None, Any]] = {
    "vocab_size": ("vocab_size", "vocab_size", 30522),
    "hidden_size": ("hidden_size", "dim", 768),
    "num_hidden_layers": ("num_hidden_layers", "n_layers", 12),
    "num_attention_heads": ("num_attention_heads", "n_heads", 12),
    "intermediate_size": ("intermediate_size", "hidden_dim", 3072),
    "max_position_embeddings": ("max_position_embeddings", "max_position_embeddings", 512),
    "type_vocab_size": ("type_vocab_size", None, 2),
    "hidden_act": ("hidden_act", "activation", "gelu"),
    "position_embedding_type": ("position_embedding_type", None, "absolute"),
    "hidden_dropout_prob": ("hidden_dropout_prob", "dropout", 0.1),
    "attention_probs_dropout_prob": ("attention_probs_dropout_prob", "attention_dropout", 0.1),
    "classifier_dropout_prob": ("classifier_dropout", "seq_classif_dropout", 0.1),
    "initializer_range": ("initializer_range", "initializer_range", 0.02),
    "layer_norm_eps": ("layer_norm_eps", None, 1e-12),
}


def config_keys(family: str) -> dict[str, str]:
    """The key of each of our fields in the `config.json` of a BERT or a DistilBERT."""
    return {field: key for field, keys in _FIELDS.items() if (key := keys[0 if family == BERT else 1])}


def fields_from_config(family: str, values: dict[str, Any]) -> dict[str, Any]:
    if values.get("is_decoder") or values.get("add_cross_attention"):
        raise AlbertError("this is a decoder, and only encoders are supported")
    given = {field: values[key] for field, key in config_keys(family).items() if values.get(key) is not None}
    fields = {field: default for field, (_, _, default) in _FIELDS.items()} | given
    return fields | {"family": family, "sharing": "none", "embedding_size": fields["hidden_size"]}


def _layer_names(family: str, layers: int) -> list[tuple[str, str]]:
    """Pairs of our name and the family's."""
    column = list(CLASS_PREFIXES).index(family)
    names = [(row[0], row[column]) for row in _OUTSIDE_BLOCKS]
    for layer in range(layers):
        ours, theirs = _BLOCKS[0].format(layer), _BLOCKS[column].format(layer)
        names += [(ours + row[0], theirs + row[column]) for row in _IN_A_BLOCK]
    return names


def our_names(stored: list[str], family: str, layers: int) -> dict[str, str]:
    """For each tensor of the family's file, its name in an ALBERT that has a head."""
    ours = {theirs: name for name, theirs in reversed(_layer_names(family, layers))}
    names = {}
    for name in stored:
        layer, dot, kind = (f"{family}.{name}" if name.startswith(_BARE) else name).rpartition(".")
        names[name] = ours.get(layer, layer) + dot + _OLD_NORM_NAMES.get(kind, kind)
    return names


def under_their_names(tensors: dict[str, np.ndarray], family: str, layers: int) -> dict[str, np.ndarray]:
    theirs, renamed = dict(_layer_names(family, layers)), {}
    for name, value in tensors.items():
        layer, _, kind = name.rpartition(".")
        renamed[f"{theirs.get(layer, layer)}.{kind}"] = value
    return renamed
