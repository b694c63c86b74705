"""Options that several commands have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from albert_tf.core.disk import StrPath
from albert_tf.options.flags import Flag, Options
from albert_tf.tables.columns import ColumnNames
from albert_tf.text.corpus import LAYOUTS

MIN_LENGTH = 8
HELD_OUT_PAIRS = 2000  # that a pre-trained model is scored on
LARGEST_INTEGER = 2**31 - 1
MAX_BATCH = MAX_VOCABULARY = 1_000_000
MODEL = "a model folder, or a Hugging Face folder or hub id"
ANY_MODEL = "a model folder, a hub id or an export"
EXECUTION = "execution (may change when a run resumes)"
TEXT = "text and vocabulary"

CorpusPaths = Annotated[
    StrPath | Sequence[StrPath], Flag("text files, folders or globs", metavar="PATH", several=True, stored=False)
]
Restart = Annotated[bool, Flag("start again in --out", stored=False)]


@dataclass(frozen=True, kw_only=True)
class ReadsTables(Options):
    """On the command line, each key of `columns` is a flag: --text-column, --text-b-column and --label-column."""

    columns: Annotated[ColumnNames | None, Flag(stored=False)] = None


@dataclass(frozen=True, kw_only=True)
class OpensModel(Options):
    """What a folder from transformers does not say, where its labels and its name do not tell either."""

    pair: Annotated[bool, Flag("the model takes two texts, as for NLI")] = False
    abstain: Annotated[bool, Flag("for answer: the model can say that there is no answer, as for SQuAD 2")] = False


@dataclass(frozen=True, kw_only=True)
class ReadsText(Options):
    """A run stores the first three as one setting, `vocabulary`."""

    vocab_size: Annotated[
        int | None,
        Flag(
            "tokens of a new vocabulary",
            "the preset's; 30,000 for prepare",
            within=(1, MAX_VOCABULARY),
            stored=False,
            group=TEXT,
        ),
    ] = None
    cased: Annotated[bool, Flag("keep capitals", stored=False, group=TEXT)] = False
    keep_accents: Annotated[bool, Flag("keep the accents of Latin and Greek letters", stored=False, group=TEXT)] = False
    layout: Annotated[str, Flag(choices=LAYOUTS, group=TEXT)] = "auto"

    @property
    def shapes_vocabulary(self) -> bool:
        return bool(self.vocab_size or self.cased or self.keep_accents)


def _execution(help: str = "", **more: Any) -> Flag:
    return Flag(help, stored=False, group=EXECUTION, **more)


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """Where and how a run executes. None of it changes what the run is."""

    max_minutes: Annotated[
        float | None, _execution("stop with a usable model; the same command resumes", positive=True)
    ] = None
    checkpoint_every: Annotated[int | None, _execution("steps", decided="200", positive=True)] = None
    strategy: Annotated[str, _execution(choices=("auto", "mirrored", "multi-worker", "tpu"))] = "auto"
    tpu: Annotated[str | None, _execution(metavar="NAME")] = None
    precision: Annotated[str, _execution(choices=("auto", "float32", "bfloat16", "float16"))] = "auto"
    xla: Annotated[bool | None, _execution(decided="on accelerators")] = None
    accumulate: Annotated[int, _execution("split each device's batch into this many parts", positive=True)] = 1
    recompute: Annotated[bool, _execution("run each pass again in the backward pass, to save memory")] = False
    force: Restart = False


@dataclass(frozen=True, kw_only=True)
class Trains(Execution):
    out: Annotated[StrPath | None, Flag("the run, and then the model", "runs/NAME", metavar="DIR", stored=False)] = None
    batch_size: Annotated[int | None, Flag("over all devices", "8 to 32", within=(1, MAX_BATCH))] = None
    learning_rate: Annotated[float | None, Flag("the peak", "by the model's width", positive=True)] = None
    warmup_steps: Annotated[int | None, Flag(decided="a tenth of the run", within=(0, LARGEST_INTEGER))] = None
    seed: Annotated[int, Flag(within=(0, LARGEST_INTEGER))] = 0


@dataclass(frozen=True, kw_only=True)
class TrainsOnRows(Trains, ReadsTables):
    """A run stores the steps that `epochs` comes to."""

    epochs: Annotated[
        float | None,
        Flag("may be a fraction", "by the size of the file", positive=True, within=(0, 100_000), stored=False),
    ] = None
    max_examples: Annotated[int | None, Flag("train on a seeded sample of this size", positive=True)] = None
