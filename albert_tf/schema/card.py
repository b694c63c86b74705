"""What a model is for: the content of `albert_tf.json`, which exports carry too."""

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Any

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError

FORMAT_VERSION = 1
CARD = "albert_tf.json"
POOLINGS = ("cls", "mean")
PRETRAIN = "pretrain"  # the `task` of a model that is not fine-tuned


@dataclass(frozen=True)
class Card:
    task: str = PRETRAIN
    labels: tuple[str, ...] = ()
    length: int = 512  # rows are cut, or windowed, to this many tokens
    longest: int | None = None  # the longest row seen in fine-tuning
    mask_cap: int | None = None
    heads: tuple[str, ...] = ()  # the trained ones among "mlm", and "sop" or BERT's "nsp"
    pair: bool = False
    no_answer: bool = False
    pooling: str = "mean"  # of `embed`
    head_pooling: str = "cls"  # what the head of `classify`, `regress` or `choose` reads
    normalize: bool = False
    value_mean: float = 0.0
    value_scale: float = 1.0
    thresholds: tuple[float, ...] = ()  # of each label, where a text may have several
    columns: dict[str, str] = field(default_factory=dict)
    learnt: bool | None = None  # the verdict of `finetune`, if it gave one

    @property
    def is_finetuned(self) -> bool:
        return self.task != PRETRAIN

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, values: dict[str, Any], where: StrPath) -> "Card":
        check_version(values, where)
        known = {key: value for key, value in values.items() if key in cls.__dataclass_fields__}
        for name, value in known.items():
            if not _has_type(value, cls.__dataclass_fields__[name].type):
                raise AlbertError(f"{where}: {name} cannot be {value!r:.60}")
        known |= {name: tuple(value) for name, value in known.items() if isinstance(value, list)}
        card = cls(**known)
        faults = {
            "length": card.length < 4,
            "pooling": card.pooling not in POOLINGS,
            "head_pooling": card.head_pooling not in POOLINGS,
            "value_scale": card.value_scale <= 0,
            "mask_cap": (card.mask_cap or 0) < 0,
            "thresholds": len(card.thresholds) not in (0, len(card.labels)),
        }
        for name in (name for name, is_wrong in faults.items() if is_wrong):
            raise AlbertError(f"{where}: {name} cannot be {known[name]!r:.60}")
        return card

    def with_flags(self, pair: bool, abstain: bool) -> "Card":
        """With what the user knows of a model whose files do not say."""
        return dataclasses.replace(self, pair=self.pair or pair, no_answer=self.no_answer or abstain)


def _has_type(value: Any, kind: Any) -> bool:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        return isinstance(value, list | tuple) and all(_has_type(item, inner[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(item, inner[1]) for item in value.values())
    if inner:  # a union
        return any(_has_type(value, each) for each in inner)
    return type(value) in (int, float) and abs(value) < 1e38 if kind is float else type(value) is kind


def check_version(values: Any, where: StrPath) -> None:
    version = values.get("format_version") if isinstance(values, dict) else None
    if version != FORMAT_VERSION:
        raise AlbertError(
            f"{where}: format version {version!r:.20} is not known; this release reads {FORMAT_VERSION}, "
            "so upgrade albert-tf"
        )
