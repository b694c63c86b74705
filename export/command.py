"""The `export` command. It writes the export to a scratch folder, checks it, and only then moves it into place."""

import contextlib
import dataclasses
import difflib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import tensorflow as tf
from albert_tf.export.check import sample, verify
from albert_tf.export.format import Format
from albert_tf.export.from_keras.keras_source import KerasSource, is_keras, open_keras
from albert_tf.export.graph import Form
from albert_tf.export.onnx.writer import Onnx
from albert_tf.export.quantizing.equalize import equalize, unit_word_rows
from albert_tf.export.quantizing.layers import ExportedBackbone, RescaledLinear
from albert_tf.export.quantizing.rounding import LEVELS
from albert_tf.export.serving.decoders import DECODERS
from albert_tf.export.serving.savedmodel import SavedModel
from albert_tf.export.tflite.text_form import MOST_BYTES, TEXT_OUTPUTS, default_bytes
from albert_tf.export.tflite.writer import TfLite, suits_mediapipe, with_rows
from albert_tf.export.vocabulary import kept_tokens, load_with_tokens

from albert_tf.core.disk import StrPath, scratch_folder
from albert_tf.core.errors import AlbertError, note, require_choice, tensorflow_cause
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import copy_weights, load_keras
from albert_tf.options.flags import takes
from albert_tf.options.inference import ExportOptions
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.runtime.engines import Engine, open_engine
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.results import ExportResult
from albert_tf.storage.export_sources import remember_source
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks import TASKS, tasks_that_take
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Row, pad_rows

FORMATS = {format.name: format for format in (TfLite(), Onnx(), SavedModel())}
OTHER_SUFFIXES = (".bin", ".h5", ".keras", ".litert", ".ort", ".pb", ".pt", ".task", ".zip")  # never meant as a folder
CALIBRATION_ROWS = 32


@takes(ExportOptions)
def export_model(options: ExportOptions) -> ExportResult:
    """Writes a checked TFLite file, ONNX file or SavedModel version, and returns its figures.

    >>> export_model("runs/reviews", "reviews.tflite")["agreement"]
    """
    with tf.device("CPU"):  # a GPU would round the reference's matmuls to TF32, and fail the float32 check
        return _export(options)


def _export(options: ExportOptions) -> ExportResult:
    out, folder = Path(options.out), _open(options).with_flags(options.pair, options.abstain)
    format = _choose_format(options)
    kind = folder.choose_task(options.task)
    folder = _with_embedding(_with_min_score(folder, kind, options.min_score), kind, options.embedding)
    whole, trained = kind(folder.tokenizer(), folder.card), folder.trained_rows()
    kept = None if options.all_tokens else kept_tokens(whole, trained)
    tokenizer = whole.tokenizer if kept is None else whole.tokenizer.keeping(kept)
    task = kind(tokenizer, folder.card, _checked_length(options, folder))
    form = dataclasses.replace(_choose_form(options, format, task, folder.config), min_score=options.min_score)
    publish = format.target(out, (options.data, folder.path), options.force)
    sets = sample.choose_sets(options, folder, task, trained)

    if task.is_trained_in(folder.card):
        folder.warn_if_not_learnt()
    checked_on = " and ".join(f"{len(each.examples):,} rows of {each.name}" for each in sets)
    note(f"Exporting {form.task} as {form.format} ({form.quantize}), and checking it on {checked_on}")
    model = folder.loaded() if isinstance(folder, KerasSource) else load_keras(folder)
    keras_engine = KerasEngine(model, whole)
    as_trained = Predictor(whole, keras_engine)
    if kept is not None:
        model = load_with_tokens(folder, kept)
        keras_engine = KerasEngine(model, task)
    near_exits = verify.near_exit_engines(model, task)
    references = [
        verify.Reference(task, keras_engine, each, trained, form.max_bytes, as_trained, near_exits) for each in sets
    ]
    calibration = [row for each in (references[:1] if options.data else references) for row in each.rows]
    naming_the_layer = folder.naming_the_layer() if isinstance(folder, KerasSource) else contextlib.nullcontext()
    with naming_the_layer, _naming_the_place(out), scratch_folder(out.parent) as scratch:
        written = scratch / "model"
        format.write(written, converted_copy(model, format, form, calibration, kept is not None), task, form)
        engine = open_engine(written)
        # A file that takes text is compared through a copy whose extra outputs show the rows that it builds.
        compared = open_engine(with_rows(written)) if form.max_bytes else engine
        report = _compare(references, compared, options, form) | {"checked_on": checked_on}
        report["latency_ms"] = round(references[0].latency_ms(engine), 2)
        report |= format.after_check(written, engine, references[0], form)
        del engine, compared  # Windows cannot move an open file
        out = publish(written)
    remember_source(out, folder.path)
    size = sum(path.stat().st_size for path in (out, *out.rglob("*")) if path.is_file())
    length = f"up to {form.length}" if form.dynamic else form.length
    about = {"out": str(out), "task": form.task, "quantize": form.quantize, "length": length, "bytes": size}
    if "text" in format.switches:
        about["takes"] = f"text, up to {form.max_bytes:,} bytes" if form.max_bytes else "ids"
    return cast(ExportResult, about | report)


def _open(options: ExportOptions) -> ModelFolder:
    if is_keras(options.model):
        return open_keras(options)
    if options.vocabulary or options.labels is not None:
        raise AlbertError("--vocabulary and --labels are for a Keras model; a model folder has its own")
    return ModelFolder.open(cast(StrPath, options.model))


def _with_embedding(folder: ModelFolder, kind: type[Task], is_wanted: bool) -> ModelFolder:
    if is_wanted and "embedding" not in kind.options:
        raise AlbertError(f"--embedding is for {tasks_that_take('embedding')}; for a vector alone, give --task embed")
    if is_wanted and folder.card.exit_threshold is not None:
        raise AlbertError("--embedding needs the last layer, which this model's exits skip; compress with --no-exits")
    return dataclasses.replace(folder, card=dataclasses.replace(folder.card, embedding=is_wanted))


def _with_min_score(folder: ModelFolder, kind: type[Task], min_score: float | None) -> ModelFolder:
    if min_score is None:
        return folder
    if not kind.picks_one_label:
        owners = " and ".join(name for name, task in TASKS.items() if task.picks_one_label)
        raise AlbertError(f"--min-score is stored for {owners}; a model for {kind.name} has none")
    return dataclasses.replace(folder, card=dataclasses.replace(folder.card, min_score=float(min_score)))


def _compare(references: list[verify.Reference], engine: Engine, options: ExportOptions, form: Form) -> dict[str, Any]:
    """Checks the export on every set. Returns the first set's figures, with the highest risk of any set."""
    max_drift = verify.MAX_DRIFT[form.quantize] if options.max_drift is None else options.max_drift
    reports = [each.compare(engine, max_drift, options.max_drop, options.min_agreement) for each in references]
    if risks := [report["points_at_risk"] for report in reports if "points_at_risk" in report]:
        reports[0]["points_at_risk"] = round(max(risks), 2)
    return reports[0]


@contextlib.contextmanager
def _naming_the_place(out: Path) -> Iterator[None]:
    """Turns a write error into a message that names both the output folder and the temporary folder.

    The converters also write to the temporary folder, and their errors do not say which place failed.
    """
    try:
        yield
    except (OSError, tf.errors.OpError) as error:
        places = f"its folder and the temporary folder, {tempfile.gettempdir()} (TMPDIR)"
        raise AlbertError(f"{out} cannot be written: {tensorflow_cause(error)}; check {places}") from None


def _choose_format(options: ExportOptions) -> Format:
    if options.format:
        require_choice("--format", options.format, tuple(FORMATS))
        return FORMATS[options.format]
    by_suffix = {format.suffix: format for format in FORMATS.values()}
    suffix = Path(options.out).suffix.lower()
    if suffix not in by_suffix and (suffix in OTHER_SUFFIXES or difflib.get_close_matches(suffix, by_suffix)):
        known = " or ".join(filter(None, by_suffix))
        raise AlbertError(f"{options.out}: {suffix} is no format; end --out in {known}, or give --format savedmodel")
    return by_suffix.get(suffix, by_suffix[""])


def _checked_length(options: ExportOptions, folder: ModelFolder) -> int:
    length, limit = options.length, max(folder.config.max_position_embeddings, folder.card.length)
    if length in (None, "dynamic"):
        return folder.card.length
    if not (isinstance(length, int) and MIN_LENGTH <= length <= limit):
        raise AlbertError(f"--length must be dynamic, or from {MIN_LENGTH} to {limit}")
    return length


def _choose_form(options: ExportOptions, format: Format, task: Task, config: AlbertConfig) -> Form:
    quantize = options.quantize or format.quantizations[0]
    require_choice(f"--quantize for {format.name}", quantize, format.quantizations)
    for switch in ("looped", "padded", "ids_only", "text", "max_bytes"):
        if getattr(options, switch) and switch not in format.switches:
            owners = " or ".join(other.name for other in FORMATS.values() if switch in other.switches)
            raise AlbertError(f"--{switch.replace('_', '-')} is for {owners}, not for {format.name}")
    if options.looped and not config.has_one_block:
        raise AlbertError("--looped is for a model with one shared block")
    if options.padded and 0 < task.card.window < task.length:
        raise AlbertError(
            f"--padded cannot hold this model's windows; to read only the first, add --length {task.card.window}"
        )
    if "text" in format.switches and _takes_text(options, task):
        max_bytes = options.max_bytes or default_bytes(task)
        return Form(format.name, task.name, quantize, task.length, False, options.looped, max_bytes=max_bytes)
    dynamic = options.length == "dynamic" or not format.fixes_length
    if dynamic and options.padded:
        raise AlbertError("--padded needs a fixed --length")
    ids_only = (
        "text" not in format.switches
        and "ids_only" in format.switches
        and (options.ids_only or DECODERS[task.name] is None)
    )
    return Form(format.name, task.name, quantize, task.length, dynamic, options.looped, ids_only, options.padded)


def _takes_text(options: ExportOptions, task: Task) -> bool:
    """Returns whether the file takes text rather than ids.

    Without `--text` or `--max-bytes`, it takes text if the task has a text form, with two exceptions. It takes ids if
    `--ids-only`, `--padded`, `--looped` or `--length` is given. It also takes ids if MediaPipe can run the model and
    tokenizes exactly as we do.
    """
    if not (options.text or options.max_bytes):
        shaped = options.ids_only or options.padded or options.looped or options.length is not None
        exact_in_mediapipe = suits_mediapipe(task) and not task.tokenizer.mediapipe_difference()
        return bool(TEXT_OUTPUTS[task.name]) and not (shaped or exact_in_mediapipe)
    if options.ids_only or options.padded:
        raise AlbertError("--ids-only and --padded are for a file that takes ids; leave out --text and --max-bytes")
    if not TEXT_OUTPUTS[task.name]:
        raise AlbertError(f"{task.name} has no text form")
    if (options.max_bytes or 0) > MOST_BYTES:
        raise AlbertError(f"--max-bytes must be at most {MOST_BYTES:,}; give a longer text in parts")
    return True


def _calibration_batches(rows: list[Row], window: int) -> list[Arrays]:
    """Returns batches of randomly chosen rows. A long text contributes only its first window."""
    if window:
        rows = [Row([*row.ids[:-1][: window - 1], row.ids[-1]], window) for row in rows]
    chosen = np.random.default_rng(0).permutation(len(rows))[:CALIBRATION_ROWS]
    by_length = sorted((rows[index] for index in chosen), key=lambda row: len(row.ids))
    return [pad_rows(by_length[start : start + 8]) for start in range(0, len(by_length), 8)]


def converted_copy(model: TaskModel, format: Format, form: Form, rows: list[Row], is_cut: bool = False) -> TaskModel:
    """Returns the copy of the model that is written, calibrated on some of `rows`. `model` is not changed.

    `is_cut` says that the model is multilingual and keeps only some of its tokens. An int8 export then stores the word
    embeddings in four bits, so that a whole language fits.
    """
    config = dataclasses.replace(model.config, layer_norm_eps=max(model.config.layer_norm_eps, format.least_epsilon))
    copy = model.with_backbone(ExportedBackbone(config, form.looped, form.padded, format.fixes_length))
    if form.length <= model.card.window:
        copy.backbone.window = 0
    copy_weights(model, copy)
    if levels := LEVELS.get(form.quantize):
        equalize(copy, _calibration_batches(rows, model.card.window), levels)
        unit_word_rows(copy, levels, packed=is_cut and form.quantize == "int8")
    for attention in copy.backbone.attentions if form.padded else ():
        # This puts an op between the reshape of the attention heads and the matmul. Without it, the converter merges
        # the two and drops the first axis.
        attention.dense = RescaledLinear(attention.dense, np.ones(config.attention_size, np.float32))
    if not form.dynamic and config.position_embedding_type == "absolute":  # later positions would only waste space
        embeddings = copy.backbone.embeddings
        embeddings.positions = embeddings.positions[: copy.backbone.window or form.length]
    return copy
