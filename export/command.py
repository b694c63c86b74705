"""`export`: choose the form, write it aside, check it, and only then move it into place."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from albert_tf.export.decoders import DECODERS
from albert_tf.export.equalize import equalize, unit_word_rows
from albert_tf.export.graph import Form

from albert_tf.disk import StrPath, json_bytes, scratch_folder, write_whole
from albert_tf.errors import AlbertError, note, require_choice
from albert_tf.export import sample, savedmodel, tflite, verify
from albert_tf.folder import ModelFolder
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import load_keras
from albert_tf.runtime.engines import open_engine
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Row, pad_rows
from albert_tf.tasks.tables import Columns

QUANTIZATIONS = {  # each format's default first
    "tflite": ("int8", "none", "float16", "int8-full"),
    "onnx": ("int8", "none"),
    "savedmodel": ("none",),
}
MIN_LENGTH = 8
CALIBRATION_ROWS = 32
FLOAT16_EPSILON = 1e-7  # a GPU delegate would round a smaller one to 0


def export_model(
    model: StrPath,
    out: StrPath,
    *,
    format: str | None = None,
    quantize: str | None = None,
    length: int | str | None = None,
    task: str | None = None,
    data: StrPath | None = None,
    columns: dict[str, str] | None = None,
    looped: bool = False,
    padded: bool = False,
    ids_only: bool = False,
    max_drift: float | None = None,
    max_drop: float = verify.MAX_DROP,
    force: bool = False,
) -> dict[str, Any]:
    """Writes a checked TFLite file, ONNX file or SavedModel version, and returns its figures.

    >>> export_model("runs/reviews", "reviews.tflite")["agreement"]
    """
    out, folder = Path(out), ModelFolder.open(model)
    format = format or {".tflite": "tflite", ".onnx": "onnx"}.get(out.suffix.lower(), "savedmodel")
    form = _choose_form(folder, format, quantize, length, folder.choose_task(task).name, looped, ids_only, padded)
    _check_target(out, format, force)
    definition = TASKS[form.task](folder.tokenizer(), folder.card, form.length)
    examples, labelled = sample.built_in(definition), False
    if data:
        found = Columns(columns or {}, dict(folder.card.columns))
        examples, labelled = sample.read_sample(definition, Path(data), found)

    if definition.is_trained_in(folder.card):
        folder.warn_if_not_learnt()
    note(f"Exporting {form.task} as {format} ({form.quantize}), and checking it on {len(examples):,} examples")
    network = load_keras(folder)
    reference = verify.Reference(definition, KerasEngine(network, definition), examples, labelled)
    if format == "tflite":
        epsilon = max(folder.config.layer_norm_eps, FLOAT16_EPSILON)
        network = load_keras(
            dataclasses.replace(folder, config=dataclasses.replace(folder.config, layer_norm_eps=epsilon))
        )
    with scratch_folder(out.parent) as scratch:
        written = scratch / "model"
        _write(written, network, definition, form, reference.rows)
        engine = open_engine(written)
        report = reference.compare(
            engine, verify.MAX_DRIFT[form.quantize] if max_drift is None else max_drift, max_drop
        )
        if format == "tflite":
            tflite.append_files(written, {"samples.json": _samples(definition, engine)})
            report["clients"] = tflite.clients(definition, form)
        elif format == "savedmodel" and not form.ids_only:
            _check_text_signature(engine, reference)
        del engine  # Windows cannot move an open file
        out = _publish(written, out)
    size = sum(path.stat().st_size for path in (out, *out.rglob("*")) if path.is_file())
    shape = f"up to {form.length}" if form.dynamic else form.length
    return {"out": str(out), "task": form.task, "quantize": form.quantize, "length": shape, "bytes": size, **report}


def _choose_form(
    folder: ModelFolder,
    format: str,
    quantize: str | None,
    length: int | str | None,
    task: str,
    looped: bool,
    ids_only: bool,
    padded: bool,
) -> Form:
    require_choice("--format", format, tuple(QUANTIZATIONS))
    quantize = quantize or QUANTIZATIONS[format][0]
    require_choice(f"--quantize for {format}", quantize, QUANTIZATIONS[format])
    card, config = folder.card, folder.config
    if length not in (None, "dynamic") and not (
        isinstance(length, int) and MIN_LENGTH <= length <= config.max_position_embeddings
    ):
        raise AlbertError(f"--length must be dynamic, or from {MIN_LENGTH} to {config.max_position_embeddings}")
    if ids_only and format != "savedmodel":
        raise AlbertError("--ids-only is for --format savedmodel; the other formats always take ids")
    if looped and (format != "tflite" or not config.has_one_block or quantize == "int8-full"):
        raise AlbertError("--looped is for tflite, a model with one shared block, and not for int8-full")
    dynamic = format != "tflite" or length == "dynamic"
    if padded and format != "tflite":
        raise AlbertError("--padded is for tflite; the other formats take any length")
    padded = padded or quantize == "int8-full"
    if dynamic and padded:
        raise AlbertError("--padded and int8-full need a fixed --length")
    if not isinstance(length, int):
        length = card.length
        if padded and card.longest and card.longest < length:
            note(
                f"Every text will take the time of {length} pieces; the longest in training had {card.longest}, "
                "so a shorter --length may do"
            )
    ids_only = ids_only or (format == "savedmodel" and DECODERS[task] is None)
    return Form(format, task, quantize, length, dynamic, looped, ids_only, padded)


def _check_target(out: Path, format: str, force: bool) -> None:
    if format != "savedmodel":
        if out.is_dir() or (out.exists() and not force):
            raise AlbertError(f"{out} exists; choose another --out{'' if out.is_dir() else ', or add --force'}")
    elif out.is_file() or (out / "saved_model.pb").exists():
        raise AlbertError(f"{out}: a SavedModel's --out is the folder that holds the numbered versions")


def _write(path: Path, model: TaskModel, task: Task, form: Form, rows: list[Row]) -> None:
    chosen = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))[:CALIBRATION_ROWS]]
    chosen.sort(key=lambda row: len(row.ids))
    if form.quantize.startswith("int8"):
        batches = [pad_rows(chosen[start : start + 8]) for start in range(0, len(chosen), 8)]
        equalize(model, batches)
        unit_word_rows(model)
    if form.format == "tflite":
        tflite.write_tflite(path, model, task, form, chosen)
    elif form.format == "onnx":
        from albert_tf.export.onnx import write_onnx

        write_onnx(path, model, task, form)
    else:
        savedmodel.write_savedmodel(path, model, task, form, sample.built_in(task)[:4])


def _samples(task: Task, engine: Any) -> bytes:
    """Ids and answers with which to check an app; always of the built-in text, never of the user's."""
    examples = sample.built_in(task)[1:3]
    inputs = [{"text": e.text, "text_b": e.text_b, "ids": [row.ids for row in task.rows(e)]} for e in examples]
    answers = map(task.sample_answer, Predictor(task, engine).run(examples))
    return json_bytes([{**given, **answer} for given, answer in zip(inputs, answers, strict=True)])


def _check_text_signature(engine: Any, reference: verify.Reference) -> None:
    task = reference.task
    single = [index for index, rows in enumerate(reference.groups) if len(rows) == 1][:64]
    if single:
        answers = savedmodel.predict_text(engine, task, [reference.inputs[index] for index in single])
        agreement = np.mean([task.agree(reference.predictions[i], a) for i, a in zip(single, answers, strict=True)])
        if not agreement > 0.95:
            raise AlbertError(f"the text signature agrees with Keras on only {agreement:.0%}, so nothing was written")


def _publish(written: Path, out: Path) -> Path:
    if written.is_file():
        return written.replace(out)
    out.mkdir(exist_ok=True)
    version = max((int(path.name) for path in out.iterdir() if path.name.isdigit()), default=0) + 1
    if not (out / "batching.config").exists():
        write_whole(out / "batching.config", savedmodel.BATCHING_CONFIG.encode())
    return written.rename(out / str(version))
