"""The options of the commands that train."""

import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from msgspec import Meta

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.options.flags import Flag, Options
from albert_tf.options.shared import (
    EXECUTION,
    FILES,
    HELD_OUT_PAIRS,
    MODEL,
    Callbacks,
    CorpusPaths,
    Count,
    Limit,
    OpensModel,
    Paths,
    ReadsTables,
    ReadsText,
    Restart,
    Trains,
    TrainsOnRows,
)
from albert_tf.schema.card import POOLINGS
from albert_tf.schema.config import PRESETS
from albert_tf.tables.rows import Data
from albert_tf.tasks import FINETUNING_TASKS, REVIEWED_TASKS, TASKS, tasks_that_take

TRAIN = Flag(f"labelled rows: {FILES}", metavar="FILE", several=True)
PRUNED = "pruned"  # the student that is a smaller copy of its teacher
EVAL = Flag("labelled rows to score on, that are not in --train", metavar="FILE", several=True)


_start = functools.partial(Flag, name="--from", metavar="MODEL")


def _field_and_value(text: str) -> tuple[str, Any]:
    field, _, value = text.partition("=")
    try:
        return field, json.loads(value)
    except (ValueError, RecursionError):
        return field, value


@dataclass(frozen=True)
class DemoOptions(Options):
    """Train and export a tiny model on text that comes with Python."""

    out: Annotated[StrPath, Flag("the folder for the model and its exports", metavar="DIR")] = "runs/demo"
    steps: Annotated[Count, Flag("of pre-training")] = 2000
    force: Restart = False


@dataclass(frozen=True)
class PrepareOptions(ReadsText):
    """Tokenize raw text once, into a folder that is a valid --corpus."""

    corpus: CorpusPaths
    out: Annotated[StrPath, Flag("the folder for the prepared corpus", metavar="DIR")]
    _: KW_ONLY
    start: Annotated[StrPath | None, _start("use this model's vocabulary")] = None
    shard: Annotated[str, Flag("do part I (from 0) of N, one for each machine", metavar="I/N")] = "0/1"
    force: Restart = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"\d+/\d+", self.shard) or self.part[0] >= self.part[1]:
            raise AlbertError(f"--shard must be I/N, with I from 0 to N-1, not {self.shard!r}")
        if self.layout == "lines":
            raise AlbertError("a prepared corpus holds documents; give the raw files to: pretrain --layout lines")
        if self.start and self.shapes_vocabulary:
            raise AlbertError("--from brings its own vocabulary: leave out --vocab-size, --cased and --keep-accents")

    @property
    def part(self) -> tuple[int, int]:
        index, count = self.shard.split("/")
        return int(index), int(count)


@dataclass(frozen=True)
class PretrainOptions(ReadsText, Trains):
    """Train on raw text or a prepared corpus."""

    corpus: CorpusPaths
    _: KW_ONLY
    preset: Annotated[str | None, Flag("the architecture", "tiny, or mini with --teacher", choices=tuple(PRESETS))] = (
        None
    )
    start: Annotated[StrPath | None, _start(f"continue from {MODEL}")] = None
    teacher: Annotated[
        StrPath | None, Flag(f"also learn the vectors and token states of this encoder: {MODEL}", metavar="MODEL")
    ] = None
    architecture: Annotated[
        dict[str, Any] | None,
        Flag(
            "change the preset: sharing=none", metavar="FIELD=VALUE", type=_field_and_value, nargs="+", action="extend"
        ),
    ] = None
    steps: Annotated[Count | None, Flag("how long to train", decided="6,000, or 1,000 with --from")] = None
    length: Annotated[int | None, Flag("tokens in a sequence", "128, or 64 for tiny")] = None
    optimizer: Annotated[
        str | None, Flag("the update rule", "adamw, or muon with --teacher", choices=("adamw", "lamb", "muon"))
    ] = None
    sentence_task: Annotated[str, Flag("sentence order, or BERT's next sentence", choices=("sop", "nsp"))] = "sop"
    mask_cap: Annotated[Count | None, Flag("most masks in a sequence", "the model's")] = None
    held_out_pairs: Annotated[Count, Flag("for the final scores")] = HELD_OUT_PAIRS
    data_service: Annotated[
        str | None, Flag("a tf.data dispatcher whose workers make the batches", metavar="ADDRESS", group=EXECUTION)
    ] = None
    only_order_head: Annotated[bool, Flag("fit the sentence-order head of --from on its frozen encoder")] = False
    float16: Annotated[bool, Flag("store the weights in float16, at half the size")] = False
    callbacks: Callbacks = ()

    @property
    def has_fixed_examples(self) -> bool:
        """Whether examples are cut once and batched by length, in place of new pairs in each epoch."""
        return bool(self.teacher) or self.layout == "lines"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start and (self.preset or self.architecture or self.shapes_vocabulary):
            raise AlbertError("--from brings its own architecture and vocabulary: leave out --preset and their flags")
        if self.only_order_head and not self.start:
            raise AlbertError("--only-order-head needs the model to fit it on: give --from")
        if self.has_fixed_examples and (self.only_order_head or self.sentence_task == "nsp" or self.data_service):
            raise AlbertError(
                "--teacher and --layout lines do not go with --only-order-head, --sentence-task nsp or --data-service"
            )


@dataclass(frozen=True)
class FinetuneOptions(TrainsOnRows):
    """Train on a labelled file, a FAQ, or the names of the labels alone."""

    train: Annotated[Data | None, TRAIN] = None
    _: KW_ONLY
    labels: Annotated[
        StrPath | Sequence[str] | None,
        Flag("for classify: labels that need no rows, or a file of them", metavar="A,B,...|FILE"),
    ] = None
    eval: Annotated[Data | None, EVAL] = None
    unlabelled: Annotated[Data | None, Flag("for classify: more text, without labels", metavar="FILE")] = None
    task: Annotated[str, Flag("what to learn", choices=FINETUNING_TASKS)] = "classify"
    start: Annotated[
        StrPath | None,
        _start(f"{MODEL}; or best, for the best score", "mini for topics and intents, else albert-base-v2"),
    ] = None
    length: Annotated[int | None, Flag("most tokens that the model reads at once", "128; choose 256; answer 384")] = (
        None
    )
    keep: Annotated[str | None, Flag("which checkpoint to keep", "last", choices=("best", "last"))] = None
    pooling: Annotated[
        str | None,
        Flag(
            "what the head reads; transformers opens only cls",
            "mean for mini, sentence encoders, topics, multilabel and long texts",
            choices=POOLINGS,
        ),
    ] = None
    label_smoothing: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        Flag(f"for {tasks_that_take('label_smoothing')}", "0"),
    ] = None
    class_weights: Annotated[bool, Flag("make every class count the same")] = False
    off_topic: Annotated[
        bool | None, Flag("give low scores to text that fits no label", "where three labels or more are topics")
    ] = None
    callbacks: Callbacks = ()

    @property
    def tuning_flags(self) -> list[str]:
        """The flags that were given, of those that only a tuned model can follow."""
        names = "epochs batch_size learning_rate warmup_steps keep label_smoothing class_weights callbacks".split()
        given = [f"--{name.replace('_', '-')}" for name in names if getattr(self, name) not in (None, False, (), [])]
        return given + (["--pooling cls"] if self.pooling == "cls" else [])

    @property
    def wants_best(self) -> bool:
        return self.start == "best" and not os.path.isdir("best")

    @property
    def named_start(self) -> StrPath | None:
        return None if self.wants_best else self.start

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train is None and self.labels is None:
            raise AlbertError("--train is required; if you have no labelled rows, give --labels")
        for name in ("pooling", "label_smoothing", "class_weights", "off_topic", "labels"):
            if getattr(self, name) and name not in TASKS[self.task].options:
                raise AlbertError(f"--{name.replace('_', '-')} is for {tasks_that_take(name)}, not for {self.task}")


@dataclass(frozen=True)
class ReviewOptions(ReadsTables):
    """List the rows whose label is probably wrong, or the unlabelled texts that are most worth labelling."""

    train: Annotated[Data | None, TRAIN] = None
    _: KW_ONLY
    model: Annotated[StrPath | None, Flag("in place of --train: the classifier to improve", metavar="MODEL")] = None
    unlabelled: Annotated[Data | None, Flag("with --model: the texts to choose from", metavar="FILE")] = None
    rows: Annotated[Annotated[int, Meta(ge=1, le=2000)] | None, Flag("with --model: how many to choose", "50")] = None
    task: Annotated[str, Flag("what the labels are for", choices=REVIEWED_TASKS)] = "classify"
    start: Annotated[StrPath | None, _start("the encoder that reads the texts", "all-MiniLM-L6-v2")] = None
    out: Annotated[StrPath | None, Flag("write the rows, as .csv, .tsv or .jsonl", metavar="FILE")] = None
    force: Annotated[bool, Flag("replace an earlier list in --out")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        chooses = self.model is not None and self.unlabelled is not None
        if chooses and (self.train is not None or self.start or self.task != type(self).task):
            raise AlbertError("--model with --unlabelled takes the place of --train, --from and --task")
        if not chooses and (self.train is None or self.model or self.rows or self.unlabelled is not None):
            raise AlbertError("give --train to find wrong labels, or --model with --unlabelled to choose rows to label")


@dataclass(frozen=True)
class CompressOptions(TrainsOnRows, OpensModel):
    """Distil a fine-tuned model into a faster, smaller one."""

    model: Annotated[StrPath, Flag("a fine-tuned model folder", name="MODEL")]
    train: Annotated[Paths, TRAIN]
    _: KW_ONLY
    eval: Annotated[Paths | None, EVAL] = None
    speedup: Annotated[
        Annotated[float, Meta(ge=1, le=100)] | None,
        Flag("how many times as fast the student must be", "3, or as near to it as --max-drop allows"),
    ] = None
    student: Annotated[
        str | None,
        Flag("teach mini, or a pruned copy of MODEL", "mini where it suits, and else pruned", choices=("mini", PRUNED)),
    ] = None
    quantize: Annotated[
        str | None, Flag("train and score the student for an export of this kind", "int8", choices=("int8", "int4"))
    ] = None
    exits: Annotated[
        bool | None, Flag("let easy texts skip the later layers", "where they help, unless --speedup is given")
    ] = None
    max_drop: Annotated[Limit, Flag("points of the task's metric that may be lost")] = 3
    unlabelled: Annotated[StrPath | None, Flag("more inputs, as for predict --input", metavar="FILE")] = None
    vocab_size: Annotated[Count | None, Flag("tokens to keep", "by --speedup")] = None
    embedding_size: Annotated[
        Annotated[int, Meta(ge=8, le=4096)] | None,
        Flag("factorize the embedding to this width, for a smaller file", "the teacher's"),
    ] = None
    variations: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None, Flag("augmented text to add, as a multiple of yours", "0 to 30")
    ] = None
    pooling: Annotated[
        str | None, Flag("of a BERT's student: cls is faster, and transformers opens it", "mean", choices=POOLINGS)
    ] = None
    no_teacher: Annotated[bool, Flag("train the same shape on the labels alone, for comparison")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.no_teacher and self.unlabelled:
            raise AlbertError("--unlabelled needs a teacher to label it: leave out --no-teacher")
        if self.no_teacher and self.exits:
            raise AlbertError("--exits needs a teacher to teach them: leave out --no-teacher")
