"""The architecture of a model, under Hugging Face's field names, and the presets."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from albert_tf.core.errors import AlbertError, note, require_choice
from albert_tf.schema.families import ALBERT, CLASS_PREFIXES, DISTILBERT, config_keys, fields_from_config

SHARING = ("all", "attention", "feed-forward", "none")
POSITIONS = ("absolute", "sinusoidal", "relative")
ACTIVATIONS = ("gelu_new", "gelu", "relu")
CROSS_ENCODER_KEYS = {"sentence_transformers", "sbert_ce_default_activation_function"}  # as that library marks one

# Keys of Google's and Hugging Face's configs that have no bearing on the arithmetic.
_INERT_KEYS = frozenset(
    "architectures bos_token_id down_scale_factor dtype eos_token_id finetuning_task gap_size "
    "gradient_checkpointing id2label label2id layers_to_keep model_type net_structure_type "
    "num_labels num_memory_blocks output_past pad_token_id problem_type tie_word_embeddings "
    "tokenizer_class torch_dtype transformers_version use_cache add_cross_attention is_decoder directionality "
    "pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head pooler_type "
    "qa_dropout sinusoidal_pos_embds tie_weights_".split()
)
OWN_TYPE = "albert_tf"  # the model_type of an architecture that transformers lacks
_OWN_KEYS = ("sharing", "head_dim", "embedding_projection", "max_relative_distance")
Count = Annotated[int, msgspec.Meta(gt=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]


@dataclass(frozen=True)
class AlbertConfig:
    """The shape of an ALBERT; the defaults are `base`.

    >>> AlbertConfig.preset("small", sharing="attention")
    """

    vocab_size: Count = 30000
    embedding_size: Count = 128
    hidden_size: Count = 768
    num_hidden_layers: Count = 12
    num_attention_heads: Count = 12
    intermediate_size: Count = 3072
    num_hidden_groups: Count = 1
    inner_group_num: Count = 1
    max_position_embeddings: Count = 512
    type_vocab_size: Count = 2
    hidden_act: str = "gelu_new"
    position_embedding_type: str = "absolute"
    hidden_dropout_prob: Fraction = 0.0
    attention_probs_dropout_prob: Fraction = 0.0
    classifier_dropout_prob: Fraction = 0.1
    initializer_range: Fraction = 0.02
    layer_norm_eps: Fraction = 1e-12
    sharing: str = "all"
    max_relative_distance: Count = 32
    head_dim: Count | None = None  # None: hidden_size / num_attention_heads
    embedding_projection: bool | None = None  # None: only where E differs from H
    family: str = ALBERT  # of the checkpoint that it comes from

    def __post_init__(self) -> None:
        require_choice("family", self.family, tuple(CLASS_PREFIXES))
        require_choice("sharing", self.sharing, SHARING)
        require_choice("position_embedding_type", self.position_embedding_type, POSITIONS)
        require_choice("hidden_act", self.hidden_act, ACTIVATIONS)
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:  # msgspec does not take NumPy's float64 for a float
                msgspec.convert(float(value) if isinstance(value, float) else value, field.type)
            except msgspec.ValidationError as error:
                raise AlbertError(f"{field.name} is {value!r:.60}: {error}") from None
        if self.head_dim is None and self.hidden_size % self.num_attention_heads:
            raise AlbertError("num_attention_heads must divide hidden_size, or head_dim be given")
        if self.num_hidden_groups > self.num_hidden_layers:
            raise AlbertError("num_hidden_groups must not exceed num_hidden_layers")
        if not self.projects and self.embedding_size != self.hidden_size:
            raise AlbertError("without a projection, embedding_size must equal hidden_size")

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "AlbertConfig":
        """Returns a named architecture, with any fields changed."""
        require_choice("the preset", name, tuple(PRESETS))
        if unknown := sorted(changes.keys() - cls.__dataclass_fields__.keys()):
            raise AlbertError(f"unknown architecture fields: {', '.join(unknown)}")
        return dataclasses.replace(PRESETS[name], **changes)

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def attention_size(self) -> int:
        return self.head_size * self.num_attention_heads

    @property
    def projects(self) -> bool:
        if self.embedding_projection is None:
            return self.embedding_size != self.hidden_size
        return self.embedding_projection

    def copies(self, part: str) -> int:
        """How many groups have their own weights for "attention" or "feed-forward"."""
        shared = self.sharing in ("all", part)
        return self.num_hidden_groups if shared else self.num_hidden_layers

    @property
    def has_one_block(self) -> bool:
        return self.copies("attention") == self.copies("feed-forward") == self.inner_group_num == 1

    @property
    def has_block_for_each_layer(self) -> bool:
        return (
            self.copies("attention") == self.copies("feed-forward") == self.num_hidden_layers
            and self.inner_group_num == 1
        )

    @property
    def has_segments(self) -> bool:
        return self.family != DISTILBERT

    @property
    def pooler_act(self) -> str:
        return "relu" if self.family == DISTILBERT else "tanh"

    @property
    def is_standard(self) -> bool:
        """Whether transformers' model of its family computes the same function."""
        if self.position_embedding_type != "absolute" or self.attention_size != self.hidden_size:
            return False
        if self.family == ALBERT:
            return self.sharing in ("all", "none") and self.projects
        return self.sharing == "none" and self.inner_group_num == 1 and not self.projects

    def parameter_counts(self) -> dict[str, int]:
        """The backbone's parameters, by part."""
        e, h, a = self.embedding_size, self.hidden_size, self.attention_size
        f, inner = self.intermediate_size, self.inner_group_num
        positions = {
            "absolute": self.max_position_embeddings * e,
            "sinusoidal": 0,
            "relative": (2 * self.max_relative_distance + 1) * self.num_attention_heads,
        }[self.position_embedding_type]
        return {
            "embeddings": (self.vocab_size + self.has_segments * self.type_vocab_size + 2) * e + positions,
            "projection": (e + 1) * h if self.projects else 0,
            "attention": (4 * h * a + 3 * a + 3 * h) * inner * self.copies("attention"),
            "feed_forward": (2 * h * f + f + 3 * h) * inner * self.copies("feed-forward"),
            "pooler": (h + 1) * h,
        }

    def flops_per_token(self, length: int) -> int:
        """Forward arithmetic of the encoder with every layer run on every token."""
        h, a = self.hidden_size, self.attention_size
        block = 4 * h * a + 2 * h * self.intermediate_size + 2 * length * a
        return 2 * block * self.num_hidden_layers * self.inner_group_num

    @property
    def rate_for_width(self) -> float:
        """3e-5 at the width of base. Narrower models take a higher learning rate, and wider ones a lower."""
        return 3e-5 * (768 / self.hidden_size) ** 1.5

    @property
    def finetuning_rate(self) -> float:
        """2.5e-5 for base. A shared block's update acts once in each layer, so half the layers take twice the rate."""
        return self.rate_for_width * 10 / (max(self.num_hidden_layers, 4) if self.family == ALBERT else 12)

    def to_json(self, standard_head: bool = True) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        if self.family == ALBERT:
            del values["family"]
        if not (self.is_standard and standard_head):
            return {"model_type": OWN_TYPE, **values}
        if self.family != ALBERT:
            return {"model_type": self.family} | {key: values[field] for field, key in config_keys(self.family).items()}
        values = {key: value for key, value in values.items() if key not in _OWN_KEYS}
        return {"model_type": ALBERT, **values, "num_hidden_groups": self.copies("attention")}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "AlbertConfig":
        kind = values.get("model_type")
        require_known_family(values)
        if values.get("tie_word_embeddings") is False:
            raise AlbertError("tie_word_embeddings is false, but our output layer is always tied")
        if kind in (None, OWN_TYPE, ALBERT):
            known = {key: value for key, value in values.items() if key in cls.__dataclass_fields__}
            used = set(known)
        else:
            known, used = fields_from_config(kind, values), set(config_keys(kind).values())
        unknown = [key for key in values.keys() - used - _INERT_KEYS - CROSS_ENCODER_KEYS if key[:1] != "_"]
        if unknown:
            note(f"Warning: config.json has keys that are not used: {', '.join(sorted(unknown))}")
        # Google's configs have no model_type, and their "gelu" is the tanh form.
        if kind is None and known.get("hidden_act") == "gelu":
            known["hidden_act"] = "gelu_new"
        # transformers projects even from H to H.
        if kind == ALBERT and known.get("embedding_size") == known.get("hidden_size", 0):
            known["embedding_projection"] = True
        return cls(**known)


def require_known_family(values: dict[str, Any], where: str = "") -> None:
    if (kind := values.get("model_type")) not in (None, OWN_TYPE, *CLASS_PREFIXES):
        raise AlbertError(f"{where}model_type is {kind!r}; the families that open are ALBERT, BERT and DistilBERT")


def _shape(layers: int, hidden: int, heads: int, **rest: Any) -> AlbertConfig:
    return AlbertConfig(
        num_hidden_layers=layers,
        hidden_size=hidden,
        num_attention_heads=heads,
        intermediate_size=4 * hidden,
        **rest,
    )


PRESETS = {
    "tiny": _shape(4, 128, 4, embedding_size=64, vocab_size=8000),
    "small": _shape(6, 256, 4),
    "mini": _shape(4, 384, 12, vocab_size=23000, max_position_embeddings=128),
    "base": _shape(12, 768, 12),
    "large": _shape(24, 1024, 16),
    "xlarge": _shape(24, 2048, 32),
    "xxlarge": _shape(12, 4096, 64),
    "bert-base": _shape(12, 768, 12, embedding_size=768, sharing="none"),
}
