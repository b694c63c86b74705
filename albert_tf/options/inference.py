"""The options of the commands that use a trained model."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Protocol, runtime_checkable

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.options.flags import Flag, Options
from albert_tf.options.shared import ANY_MODEL, FILES, MODEL, Count, Limit, OpensModel, Paths, ReadsTables, Share
from albert_tf.tasks import TASKS

TaskName = Annotated[str | None, Flag("what to answer", "the model's", choices=tuple(TASKS))]


@runtime_checkable
class KerasModel(Protocol):
    """Stands for `keras.Model`, which would import TensorFlow."""

    def get_weights(self) -> Any: ...


def _length(text: str) -> int | str:
    return text if text == "dynamic" else int(text)


@dataclass(frozen=True)
class ExportOptions(ReadsTables, OpensModel):
    """Write a SavedModel, TFLite or ONNX file, and check it against Keras."""

    model: Annotated[StrPath | KerasModel, Flag(f"{MODEL}; or a .keras file", name="MODEL")]
    out: Annotated[StrPath, Flag("a .tflite file, an .onnx file, or a folder for TF Serving", metavar="PATH")]
    _: KW_ONLY
    format: Annotated[str | None, Flag("savedmodel, tflite or onnx", "by the suffix of --out", type=str.lower)] = None
    quantize: Annotated[str | None, Flag("none, float16, int8 or int4", "int8 for tflite and onnx", type=str.lower)] = (
        None
    )
    length: Annotated[
        int | str | None,
        Flag("most tokens that it reads at once", "as the model was trained", metavar="N|dynamic", type=_length),
    ] = None
    task: TaskName = None
    data: Annotated[
        Paths | None, Flag("to calibrate and to check on; with labels, also to score", metavar="FILE", several=True)
    ] = None
    looped: Annotated[bool, Flag("TFLite: hold the block once in RAM; MediaPipe cannot load this form")] = False
    padded: Annotated[bool, Flag("TFLite: static shapes throughout, for GPU delegates; slower on short text")] = False
    text: Annotated[bool, Flag("TFLite: take UTF-8 text, even where MediaPipe could tokenize")] = False
    max_bytes: Annotated[
        Count | None, Flag("TFLite: the size of a text input; implies --text", "16 for each token; 8,192 in windows")
    ] = None
    ids_only: Annotated[bool, Flag("TFLite, SavedModel: take token ids, and no text")] = False
    all_tokens: Annotated[bool, Flag("of a multilingual model: also keep the languages that it was not trained on")] = (
        False
    )
    min_score: Annotated[
        Share | None, Flag("for classify and intent: the threshold to store, as chosen from evaluate", "the model's")
    ] = None
    embedding: Annotated[bool, Flag("for classify and multilabel: also give the text's vector")] = False
    vocabulary: Annotated[
        StrPath | None, Flag("for a Keras model: the model or corpus whose ids it reads", "its own", metavar="MODEL")
    ] = None
    labels: Annotated[
        str | Collection[Any] | None, Flag("for a Keras model with your own head: its labels", metavar="A,B,...")
    ] = None
    max_drift: Annotated[
        Limit | None, Flag("relative error of the outputs at which the export fails", "by --quantize")
    ] = None
    max_drop: Annotated[Limit, Flag("points of the metric at which it fails")] = 2.0
    min_agreement: Annotated[Share, Flag("share of the clear answers that it must keep")] = 0.95
    force: Annotated[bool, Flag("replace an earlier export")] = False


@dataclass(frozen=True)
class TokenizeOptions(ReadsTables):
    """Show the tokens and ids of a text."""

    model: Annotated[str, Flag(ANY_MODEL, name="MODEL")]
    text: Annotated[str | None, Flag("the input, unless --input is given", name="TEXT", nargs="?", default=None)] = None
    text_b: Annotated[str | None, Flag("the second text of a pair", name="TEXT_B", nargs="?", default=None)] = None
    input: Annotated[str | None, Flag("a table, or a text on each line; - is standard input", metavar="FILE")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.text is None) == (self.input is None):
            raise AlbertError("give either a TEXT or --input FILE")


@dataclass(frozen=True, kw_only=True)
class PredictOptions(TokenizeOptions, OpensModel):
    """Answer a text, a pair, or each row of a file."""

    task: TaskName = None
    choice: Annotated[Sequence[str], Flag("for choose: once for each", metavar="TEXT", action="append")] = ()
    top: Annotated[int | None, Flag("give the K likeliest labels or words, best first", metavar="K")] = None
    min_score: Annotated[float | None, Flag("give no answer that scores below this, from 0 to 1")] = None
    out: Annotated[str | None, Flag("write each row with its answer, as .csv, .tsv or .jsonl", metavar="FILE")] = None
    force: Annotated[bool, Flag("replace earlier answers in --out")] = False


@dataclass(frozen=True)
class EvaluateOptions(ReadsTables, OpensModel):
    """Score a model on a labelled file, or a pre-trained one on text."""

    model: Annotated[str, Flag(ANY_MODEL, name="MODEL")]
    data: Annotated[
        Paths, Flag(f"labelled rows, or for a pre-trained model, text: {FILES}", metavar="FILE", several=True)
    ]
    task: TaskName = None
    max_examples: Annotated[Count | None, Flag("score a seeded sample of this size")] = None
    report: Annotated[str | None, Flag("write an HTML page with a plot and the worst mistakes", metavar="FILE")] = None
    against: Annotated[
        str | None, Flag("an older model to compare with; the exit status is 1 if MODEL is worse", metavar="OLD")
    ] = None
    out: Annotated[str | None, Flag("with --against: write the rows whose answer changed", metavar="FILE")] = None
    force: Annotated[bool, Flag("replace an earlier --report or --out")] = False


@dataclass(frozen=True)
class InfoOptions(Options):
    """Count parameters."""

    model: Annotated[str, Flag(f"{ANY_MODEL}, or the name of a preset", name="MODEL|PRESET")]
