"""What a model is for: the content of `albert_tf.json`, which exports carry too."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from albert_tf.disk import StrPath
from albert_tf.errors import AlbertError

FORMAT_VERSION = 1
CARD = "albert_tf.json"
PRETRAIN = "pretrain"  # the `task` of a model that is not fine-tuned


@dataclass(frozen=True)
class Card:
    task: str = PRETRAIN
    labels: tuple[str, ...] = ()
    length: int = 512  # rows are cut, or windowed, to this many pieces
    longest: int | None = None  # the longest row seen in fine-tuning
    mask_cap: int | None = None
    heads: tuple[str, ...] = ()  # the trained ones among "mlm" and "sop"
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
        known.update({key: tuple(known.get(key, ())) for key in ("labels", "heads", "thresholds")})
        return cls(**known)


def check_version(values: Any, where: StrPath) -> None:
    version = values.get("format_version") if isinstance(values, dict) else None
    if version != FORMAT_VERSION:
        raise AlbertError(
            f"{where}: format version {version} is not known; this release reads {FORMAT_VERSION}, so upgrade albert-tf"
        )
