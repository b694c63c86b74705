"""Runs exports in their real runtimes, and reads the tokenizer and the card that each export carries."""

import base64
import gzip
import json
import os
import shutil
import tempfile
import threading
import zipfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from albert_tf.core.errors import AlbertError, first_line, tensorflow_cause
from albert_tf.schema.card import CARD, Card
from albert_tf.storage.folder import is_model_folder
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Arrays
from albert_tf.text.graph_ops import import_text_ops, uses_text_ops
from albert_tf.text.loading import unpack_tokenizer
from albert_tf.text.tokenizer import Tokenizer

IDS_SIGNATURE = "ids"  # a SavedModel's signature for token ids; "serving_default" takes text where it can
EXTRA = "assets.extra"
ONNX_PACKED = ".gz"  # ends the metadata key of a file that is not text; its value is in base64


class Engine(Protocol):
    @property
    def length(self) -> int | None:
        """The fixed length of its inputs, if it has one."""

    @property
    def batch_tokens(self) -> int:
        """How many tokens to run at once; 1 means a row at a time."""

    def __call__(self, inputs: Arrays) -> Arrays: ...


def require_finite(outputs: list[Arrays]) -> None:
    if not all(np.isfinite(array).all() for output in outputs for array in output.values()):
        raise AlbertError("the model gives NaN or infinity: its weights are damaged, or its training diverged")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LiteRtEngine:
    batch_tokens = 1

    def __init__(self, path: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        try:
            self.interpreter = Interpreter(str(path), num_threads=min(usable_cores(), 4))
            self.interpreter.allocate_tensors()
            self.runner = self.interpreter.get_signature_runner()
        except (ValueError, RuntimeError) as error:
            raise AlbertError(f"{path}: LiteRT cannot load it: {first_line(error)}") from None
        inputs = self.runner.get_input_details()
        length = int(inputs["ids"]["shape_signature"][1]) if "ids" in inputs else 0
        self.length = length if length > 0 else None
        self._lock = threading.Lock()  # an interpreter has one set of tensors, and runs without the GIL

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._lock:
            return self.runner(**inputs)


class OnnxEngine:
    length = None
    batch_tokens = 1  # in int8 files of earlier releases, the rows of a batch affect each other's scores

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = usable_cores(), 3
        try:
            self.session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base class
            raise AlbertError(f"{path}: ONNX Runtime cannot load it: {first_line(error)}") from None
        self.names = [output.name for output in self.session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self.names, self.session.run(self.names, inputs), strict=True))

    def packed_files(self) -> dict[str, bytes]:
        files = {}
        for key, value in self.session.get_modelmeta().custom_metadata_map.items():
            content = gzip.decompress(base64.b64decode(value)) if key.endswith(ONNX_PACKED) else value.encode()
            files[key.removesuffix(ONNX_PACKED)] = content
        return files


class SavedModelEngine:
    """Loads a SavedModel into a session, as TF Serving does.

    `tf.saved_model.load` is not used, since it accepts files that TF Serving refuses.
    """

    length = None
    batch_tokens = 1024

    def __init__(self, path: Path) -> None:
        import tensorflow as tf

        require_unforked()
        if uses_text_ops((path / "saved_model.pb").read_bytes()):
            import_text_ops()
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default(), tempfile.TemporaryDirectory() as scratch:
            is_pattern = any(mark in str(path) for mark in "[]*?")  # TensorFlow would read such a path as a glob
            plain = shutil.copytree(path, Path(scratch) / "model") if is_pattern else path
            try:
                self.signatures = tf.compat.v1.saved_model.load(self.session, ["serve"], str(plain)).signature_def
            except (tf.errors.OpError, OSError, ValueError, RuntimeError) as error:
                raise AlbertError(
                    f"{path}: TensorFlow cannot load it; is it cut off? {tensorflow_cause(error)}"
                ) from None

    def run(self, signature: str, inputs: dict[str, Any]) -> Arrays:
        require_unforked()
        definition = self.signatures[signature]
        feeds = {definition.inputs[name].name: value for name, value in inputs.items()}
        return self.session.run({name: output.name for name, output in definition.outputs.items()}, feeds)

    def __call__(self, inputs: Arrays) -> Arrays:
        return self.run(IDS_SIGNATURE, inputs)


def find_export(path: Path) -> Path | None:
    """Returns the export that `path` names: a file, or the newest version of a SavedModel.

    Returns None if there is no export.
    """
    if path.is_file() or (path / "saved_model.pb").is_file():
        return path
    if is_model_folder(path):  # an export that lies in it may be of an earlier model
        return None
    versions = [found.parent for found in path.glob("*/saved_model.pb") if found.parent.name.isdecimal()]
    return max(versions, key=lambda version: int(version.name), default=None)


def _engine_for(path: Path) -> type[LiteRtEngine | OnnxEngine | SavedModelEngine]:
    if path.is_dir():
        return SavedModelEngine
    with path.open("rb") as file:
        start = file.read(8)
    if start[4:] == b"TFL3":
        return LiteRtEngine
    if start[:1] == b"\x08":  # the tag of its first field, ir_version
        return OnnxEngine
    raise AlbertError(f"{path}: not a TFLite or ONNX file; for a model folder, give the folder")


def open_engine(path: Path) -> Engine:
    return _engine_for(path)(path)


def _packed_files(path: Path, engine: Engine | None = None) -> dict[str, bytes]:
    """Returns the files that an export carries.

    Only an ONNX file needs its runtime for this. `engine` is reused if it is already open.
    """
    if path.is_dir():
        return {file.name: file.read_bytes() for file in (path / EXTRA).iterdir() if file.is_file()}
    if _engine_for(path) is OnnxEngine:
        return (engine if isinstance(engine, OnnxEngine) else OnnxEngine(path)).packed_files()
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def is_export(path: Path) -> bool:
    """Returns whether the `export` command wrote `path`."""
    try:
        return CARD in _packed_files(path)
    except (AlbertError, OSError, ValueError, zipfile.BadZipFile):
        return False


def read_packed(path: Path, engine: Engine | None = None) -> tuple[dict[str, Any], Tokenizer]:
    """Returns the description and the tokenizer that are stored inside an export."""
    try:
        files = _packed_files(path, engine)
        description = json.loads(files[CARD])
        Card.from_json(description, path)
        about = description["export"]
        if about["task"] not in TASKS or (type(about["length"]), type(description["config"])) != (int, dict):
            raise AlbertError(f"{path}: its {CARD} is damaged, or of a later release")
        return description, unpack_tokenizer(files, path)
    except (OSError, KeyError, TypeError, ValueError, RecursionError, zipfile.BadZipFile):
        raise AlbertError(f"{path}: cut off, or not written by albert-tf: it has no {CARD}") from None


_users: list[int] = []  # the process that first ran TensorFlow here; a child inherits the entry


def require_unforked() -> None:
    """Raises an error if this process was forked after TensorFlow started.

    Call it before any work in TensorFlow. Its threads do not survive a fork, so a child process would wait for ever.
    """
    if not _users:
        _users.append(os.getpid())
    if _users[0] != os.getpid():
        raise AlbertError(
            "this process was forked after TensorFlow had started, and would hang; load the model in each worker "
            "and not before the fork (leave out gunicorn's --preload), or use a .tflite export, which can be shared"
        )
