"""Writes a TFLite file that uses only built-in ops, and holds its own vocabulary, labels and metadata."""

import contextlib
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from albert_tf.export.check.verify import Reference
from albert_tf.export.format import Format
from albert_tf.export.graph import Form, Network, description
from albert_tf.export.quantizing.int4 import pack_int4
from albert_tf.export.tflite.app_samples import app_samples
from albert_tf.export.tflite.metadata import LABELS, task_metadata
from albert_tf.export.tflite.text_form import TextNetwork

from albert_tf.core.errors import AlbertError, first_line, note
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.text_file import ROW_PREFIX
from albert_tf.schema.card import CARD
from albert_tf.tasks.base import Task

ENTITY_LABELS = "entity_labels.txt"  # used when labels.txt holds the labels of the whole text
FIRST_LITERT = (
    "1.0.1"  # LiteRT restarted its version numbers after TensorFlow Lite 2.17; this one has every op that we write
)


class TfLite(Format):
    name = "tflite"
    suffix = ".tflite"
    quantizations = ("int8", "none", "float16", "int4")
    switches = ("looped", "padded", "ids_only", "text", "max_bytes")
    fixes_length = True
    least_epsilon = 1e-7  # a GPU delegate, in float16, would round a smaller one to 0

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        graph = _convert(model, task, form)
        if not graph.signatureDefs:  # the converter hides the error, and goes on without a signature
            raise OSError("the converter could not save its working copy, as on a full disk")
        if form.quantize == "int4":
            pack_int4(graph)
        _slim(graph)
        if form.max_bytes:
            flatbuffer_utils.write_model(graph, with_rows(path))
            _drop_row_outputs(graph)
        else:
            signature, main = graph.signatureDefs[0], graph.subgraphs[0]
            names = {entry.tensorIndex: entry.name.decode() for entry in (*signature.inputs, *signature.outputs)}
            inputs, outputs = [names[i] for i in main.inputs], [names[i] for i in main.outputs]
            _add_metadata(graph, task_metadata(inputs, outputs, task.tokenizer, task.mediapipe == "TextClassifier"))
        flatbuffer_utils.write_model(graph, path)
        files = {**task.tokenizer.packed_files(), CARD: description(model, task, form)}
        lists = [task.card.labels] * (task.has_labels and not task.per_token) + [task.entity_types]
        for name, labels in zip((LABELS, ENTITY_LABELS), filter(None, lists), strict=False):
            files[name] = "".join(f"{label}\n" for label in labels).encode()
        for output, labels in task.card.outputs.items():
            files |= {f"{output}_{LABELS}": "".join(f"{label}\n" for label in labels).encode()} if labels else {}
        append_files(path, files)

    def after_check(self, path: Path, engine: Any, reference: Reference, form: Form) -> dict[str, Any]:
        append_files(path, {"samples.json": app_samples(reference.task, engine, form.max_bytes)})
        found = clients(reference.task, form)
        result = {"min_runtime": _min_runtime(path), "min_litert": FIRST_LITERT, "clients": found}
        if found[-1].startswith("MediaPipe"):
            note("MediaPipe sends usage metrics to Google; with --text, the file takes raw text in LiteRT alone")
            if difference := reference.task.tokenizer.mediapipe_difference():
                result["mediapipe_differs"] = f"on text with {difference} (docs/phones.md)"
        return result


def _convert(model: TaskModel, task: Task, form: Form) -> schema.ModelT:
    shape = (1, None if form.dynamic else form.length)
    cut_padding = not (form.dynamic or form.padded)
    network = TextNetwork(model, task, form.max_bytes) if form.max_bytes else Network(model, task, shape, cut_padding)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([network.run.get_concrete_function()], network)
    if form.quantize != "none":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form.quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return schema.ModelT.InitFromPackedBuf(converter.convert(), 0)
    except Exception as error:  # its ConverterError is not public
        raise AlbertError(f"the TFLite converter failed: {first_line(error)[:300]}") from None


def with_rows(path: Path) -> Path:
    """Returns the path of the copy through which a file that takes text is checked.

    The copy has the same graph, with extra outputs that show the rows that it builds.
    """
    return path.with_name(f"{path.name}-with-rows")


def _drop_row_outputs(graph: schema.ModelT) -> None:
    """Removes the outputs that only the check needs.

    It also names the input and output tensors and sorts them by name, for clients that do not support signatures.
    """
    signature, main = graph.signatureDefs[0], graph.subgraphs[0]
    signature.outputs = [entry for entry in signature.outputs if not entry.name.decode().startswith(ROW_PREFIX)]
    for entries in (signature.inputs, signature.outputs):
        entries.sort(key=lambda entry: entry.name)
        for entry in entries:
            main.tensors[entry.tensorIndex].name = entry.name
    main.inputs, main.outputs = (
        [entry.tensorIndex for entry in side] for side in (signature.inputs, signature.outputs)
    )


def append_files(path: Path, files: dict[str, bytes]) -> None:
    """Appends files to the model as a zip archive. They are not compressed, because clients memory-map them."""
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def _slim(graph: schema.ModelT) -> None:
    """Keeps one copy of equal buffers, and drops the long names of inner tensors."""
    first: dict[bytes, int] = {}
    for subgraph in graph.subgraphs:
        outer = {*subgraph.inputs, *subgraph.outputs}
        for index, tensor in enumerate(subgraph.tensors):
            if index not in outer:
                tensor.name = str(index)
            data = graph.buffers[tensor.buffer].data
            tensor.buffer = 0 if data is None else first.setdefault(bytes(data), tensor.buffer)
    used = sorted({0, *first.values(), *(entry.buffer for entry in graph.metadata or ())})
    places = {old: new for new, old in enumerate(used)}
    graph.buffers = [_AlignedBuffer(graph.buffers[old].data) for old in used]
    for holder in (*(t for subgraph in graph.subgraphs for t in subgraph.tensors), *(graph.metadata or ())):
        holder.buffer = places[holder.buffer]


class _AlignedBuffer(schema.BufferT):
    """A buffer whose data is aligned to 16 bytes. The schema requires that, but the generated packer omits it."""

    def __init__(self, data: np.ndarray | None) -> None:
        super().__init__()
        self.data = data

    def Pack(self, builder: flatbuffers.Builder) -> int:  # noqa: N802
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


def _add_metadata(graph: schema.ModelT, content: bytes) -> None:
    entry = schema.MetadataT()
    entry.name, entry.buffer = "TFLITE_METADATA", len(graph.buffers)
    graph.buffers.append(_AlignedBuffer(np.frombuffer(content, np.uint8)))
    graph.metadata = [*(graph.metadata or ()), entry]


def suits_mediapipe(task: Task) -> bool:
    return bool(task.mediapipe) and not (
        task.takes_pair or task.tokenizer.cased or task.card.prefixes or task.card.embedding
    )


def clients(task: Task, form: Form) -> list[str]:
    """Returns the runtimes that can load a file of this form."""
    # No stable release for iOS is newer than TensorFlow Lite 2.17, which refuses int4.
    found = ["LiteRT (Android, Python)" if form.quantize == "int4" else "LiteRT (Android, iOS, Python)"]
    if not form.dynamic and not form.looped:
        found.append("LiteRT.js")
    if suits_mediapipe(task) and not (form.looped or form.max_bytes):
        found.append(f"MediaPipe {task.mediapipe}" + " (1.0 or later)" * (form.quantize == "int4"))
    return found


def _min_runtime(path: Path) -> str:
    """Returns the oldest TensorFlow Lite version that can run the file, as recorded in its metadata."""
    graph = schema.Model.GetRootAs(path.read_bytes())
    entries = map(graph.Metadata, range(graph.MetadataLength()))
    buffer = next(entry.Buffer() for entry in entries if entry.Name() == b"min_runtime_version")
    return graph.Buffers(buffer).DataAsNumpy().tobytes().rstrip(b"\0").decode()
