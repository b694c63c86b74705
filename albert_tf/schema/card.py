"""What a model is for: the content of `albert_tf.json`, which exports carry too."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError

FORMAT_VERSION = 1
CARD = "albert_tf.json"
POOLINGS = ("cls", "mean")
PRETRAIN = "pretrain"  # the `task` of a model that is not fine-tuned
EMBED = "embed"
MEAN_SQRT_LEN = "mean_sqrt_len"  # the sum over the root of the count, which only a checkpoint brings
Float32 = Annotated[float, Meta(gt=-1e38, lt=1e38)]


@dataclass(frozen=True)
class Card:
    task: str = PRETRAIN
    labels: tuple[str, ...] = ()
    length: Annotated[int, Meta(ge=4)] = 512  # rows are cut, or windowed, to this many tokens
    longest: int | None = None  # the longest row seen in fine-tuning
    mask_cap: Annotated[int, Meta(ge=0)] | None = None
    heads: tuple[str, ...] = ()  # the trained ones among "mlm", and "sop" or BERT's "nsp"
    pair: bool = False
    no_answer: bool = False
    iob2: bool = False  # whether it learnt to open every entity with B-, so that only such sequences are decoded
    apart: tuple[str, ...] = ()  # entity types of which one never directly followed another, so that none is decoded so
    pooling: Annotated[str, Meta(pattern=f"^(cls|mean|{MEAN_SQRT_LEN})$")] = "mean"  # of `embed`
    head_pooling: Annotated[str, Meta(pattern="^(cls|mean)$")] = "cls"  # of `classify`, `regress` or `choose`
    normalize: bool = False
    value_mean: Float32 = 0.0  # of the values as they are learnt
    value_scale: Annotated[float, Meta(gt=0, lt=1e38)] = 1.0
    thresholds: tuple[Float32, ...] = ()  # of each label, where a text may have several
    columns: dict[str, str] = field(default_factory=dict)
    learnt: bool | None = None  # the verdict of `finetune`, if it gave one
    prefixes: tuple[str, ...] = ()  # such as E5's "query: "; `tag`, `answer` and `choose` use none
    max_answer: Annotated[int, Meta(gt=0, lt=1 << 30)] = 30  # tokens
    tags: tuple[str, ...] = ()  # of the tokens, where `labels` are those of the whole text
    slots: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the entity types that each of those labels has
    off_topic: bool = False  # whether a gate lowers the scores of text that fits no label
    min_score: Annotated[float, Meta(ge=0, le=1)] | None = None  # for off-topic text; never applied unasked
    window: Annotated[int, Meta(ge=0)] = 0  # if set, the network cuts its input into windows of this many tokens
    exit_threshold: Annotated[float, Meta(ge=0, le=2)] | None = None  # the certainty from which an early exit answers
    log_shift: Float32 | None = None  # if set, a value is learnt as log(value + log_shift)
    # Only an export has these.
    embedding: bool = False  # whether the text's vector is one more output
    outputs: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of a user's own model, each with its labels
    token_outputs: tuple[str, ...] = ()  # those of them that are for each token

    @property
    def is_finetuned(self) -> bool:
        return self.task != PRETRAIN

    @property
    def has_standard_head(self) -> bool:
        """Whether transformers' head for the task gives the same outputs."""
        return self.head_pooling == "cls" and self.exit_threshold is None and self.log_shift is None

    @property
    def is_sentence_encoder(self) -> bool:
        """Whether it was trained so that the mean of its states stands for the text."""
        return self.pooling != "cls" and (self.normalize or self.task == EMBED)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, values: dict[str, Any], where: StrPath) -> "Card":
        check_version(values, where)
        try:
            card = msgspec.convert(values, cls)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise AlbertError(f"{where}: {error}") from None
        if len(card.thresholds) not in (0, len(card.labels)):
            raise AlbertError(f"{where}: it has {len(card.thresholds)} thresholds for {len(card.labels)} labels")
        if 0 < card.window < 8:
            raise AlbertError(f"{where}: a window of {card.window} tokens is too short")
        return card

    def for_new_task(self, task: str, length: int) -> "Card":
        """What a model that is fine-tuned from this one inherits."""
        inherited = {name: getattr(self, name) for name in ("pooling", "normalize", "prefixes", "max_answer")}
        return Card(task, length=length, **inherited)

    def for_training(self) -> "Card":
        """Without the gate and the exits, which were set for the states as they are."""
        return dataclasses.replace(self, off_topic=False, min_score=None, exit_threshold=None)

    def prefixed(self, text: str) -> str:
        """With the first of `prefixes` before it, unless it has one of them already."""
        return text if not self.prefixes or text.startswith(self.prefixes) else self.prefixes[0] + text

    def with_flags(self, pair: bool, abstain: bool) -> "Card":
        """With what the user knows of a model whose files do not say."""
        return dataclasses.replace(self, pair=self.pair or pair, no_answer=self.no_answer or abstain)


def check_version(values: Any, where: StrPath) -> None:
    version = values.get("format_version") if isinstance(values, dict) else None
    if version != FORMAT_VERSION:
        raise AlbertError(
            f"{where}: format version {version!r:.20} is not known; this release reads {FORMAT_VERSION}, "
            "so upgrade albert-tf"
        )
