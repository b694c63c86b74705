"""Options that several commands have."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from albert_tf.core.disk import StrPath
from albert_tf.options.flags import Flag, Options
from albert_tf.tables.columns import ColumnNames
from albert_tf.text.corpus import LAYOUTS

MIN_LENGTH = 8
HELD_OUT_PAIRS = 2000  # that a pre-trained model is scored on
MODEL = "mini, a model folder, or a Hugging Face folder or hub id"
ANY_MODEL = "mini, a model folder, a hub id or an export"
EXECUTION = "execution (may change when a run resumes)"
FILES = "files, folders or globs"
TEXT = "text and vocabulary"

Count = Annotated[int, Meta(ge=1, lt=2**31)]
Size = Annotated[int, Meta(ge=1, le=1_000_000)]
Natural = Annotated[int, Meta(ge=0, lt=2**31)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Limit = Annotated[float, Meta(ge=-100)]  # not NaN, which everything would pass
Share = Annotated[float, Meta(ge=0, le=1)]

Paths = StrPath | Sequence[StrPath]
CorpusPaths = Annotated[Paths, Flag("text files, folders or globs", metavar="PATH", nargs="+", action="extend")]
Callbacks = Annotated[Sequence[Any], Flag()]  # Keras's; only in Python
Restart = Annotated[bool, Flag("start again in --out")]


@dataclass(frozen=True, kw_only=True)
class ReadsTables(Options):
    """On the command line, each key of `columns` is a flag, such as --text-column."""

    columns: Annotated[ColumnNames | None, Flag()] = None


@dataclass(frozen=True, kw_only=True)
class OpensModel(Options):
    """What a folder from transformers does not say, where its labels and its name do not tell either."""

    pair: Annotated[bool, Flag("the model takes two texts, as for NLI")] = False
    abstain: Annotated[bool, Flag("for answer: the model can say that there is no answer, as for SQuAD 2")] = False


@dataclass(frozen=True, kw_only=True)
class ReadsText(Options):
    vocab_size: Annotated[Size | None, Flag("of a new vocabulary", "the preset's; 30,000 for prepare", group=TEXT)] = (
        None
    )
    cased: Annotated[bool, Flag("keep capitals", group=TEXT)] = False
    keep_accents: Annotated[bool, Flag("keep the accents of Latin and Greek letters", group=TEXT)] = False
    layout: Annotated[str, Flag("how the text marks its documents", choices=LAYOUTS, group=TEXT)] = "auto"

    @property
    def shapes_vocabulary(self) -> bool:
        return bool(self.vocab_size or self.cased or self.keep_accents)


_execution = functools.partial(Flag, group=EXECUTION)


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """Where and how a run executes. None of it changes what the run is."""

    max_minutes: Annotated[Positive | None, _execution("stop with a usable model; the same command resumes")] = None
    checkpoint_every: Annotated[Count | None, _execution("steps from one checkpoint to the next", "200")] = None
    strategy: Annotated[
        str, _execution("how to use several devices", choices=("auto", "mirrored", "multi-worker", "tpu"))
    ] = "auto"
    tpu: Annotated[str | None, _execution("the name or address of the TPU")] = None
    precision: Annotated[
        str, _execution("of the arithmetic in training", choices=("auto", "float32", "bfloat16", "float16"))
    ] = "auto"
    xla: Annotated[bool | None, _execution("compile the training step", "on accelerators")] = None
    accumulate: Annotated[Count, _execution("split each device's batch into this many parts")] = 1
    recompute: Annotated[bool, _execution("run each layer again in the backward pass, to save memory")] = False
    force: Restart = False


@dataclass(frozen=True, kw_only=True)
class Trains(Execution):
    out: Annotated[
        StrPath | None, Flag("the folder for the run, and then for the model", "runs/NAME", metavar="DIR")
    ] = None
    batch_size: Annotated[
        Size | None, Flag("examples in a step, over all devices", "4 to 32, by the task and the file")
    ] = None
    learning_rate: Annotated[Positive | None, Flag("at its peak", "by the model's shape and the task")] = None
    warmup_steps: Annotated[
        Natural | None, Flag("steps in which the learning rate rises", "a tenth; a fifth for finetune")
    ] = None
    seed: Annotated[Natural, Flag("of every random choice, such as the held-out rows")] = 0


@dataclass(frozen=True, kw_only=True)
class TrainsOnRows(Trains, ReadsTables):
    epochs: Annotated[
        Annotated[float, Meta(gt=0, le=100_000)] | None,
        Flag("passes over the rows; may be a fraction", "by the size of the file; for compress, by --speedup"),
    ] = None
    max_examples: Annotated[Count | None, Flag("train on a seeded sample of this size")] = None
