"""Writes a SavedModel version for TF Serving, with warm-up requests and a batching config."""

import functools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from albert_tf.export.check.sample import built_in
from albert_tf.export.check.verify import Reference
from albert_tf.export.format import Format
from albert_tf.export.graph import Form, Network, description
from albert_tf.export.serving.decoders import DECODERS, as_prediction
from albert_tf.export.serving.text_graph import TextGraph

from albert_tf.core.disk import read_json
from albert_tf.core.errors import AlbertError
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.engines import EXTRA, IDS_SIGNATURE, SavedModelEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import CARD
from albert_tf.storage.folder import is_model_folder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction, pad_rows

DEFAULT_SIGNATURE = "serving_default"
WARM_UP = "tf_serving_warmup_requests"
BATCH, LARGEST_REQUEST = 32, 1024  # texts
_QUEUE = """\
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 256 }
num_batch_threads { value: 2 }
"""
PLAIN_BATCHING = f"max_batch_size {{ value: {BATCH} }}\n{_QUEUE}"  # this also limits the size of a request
SPLIT_BATCHING = f"""\
max_batch_size {{ value: {LARGEST_REQUEST} }}
enable_large_batch_splitting {{ value: true }}
max_execution_batch_size {{ value: {BATCH} }}
{_QUEUE}"""


class SavedModel(Format):
    name = "savedmodel"
    suffix = ""
    quantizations = ("none",)
    switches = ("ids_only",)

    def target(self, out: Path, inputs: tuple[object, ...], force: bool) -> Callable[[Path], Path]:
        if out.is_file() or (out / "saved_model.pb").exists():
            raise AlbertError(f"{out}: a SavedModel's --out is the folder that holds the numbered versions")
        if is_model_folder(out):
            raise AlbertError(f"{out}: this is a model folder, whose export would go stale in it; choose another --out")
        return functools.partial(_add_version, out)

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        network, warm_up = Network(model, task, (None, None)), built_in(task)
        signatures = dict.fromkeys((DEFAULT_SIGNATURE, IDS_SIGNATURE), network.run)
        requests: dict[str, dict[str, Any]] = {IDS_SIGNATURE: pad_rows([task.rows(e)[0] for e in warm_up])}
        if not form.ids_only and (decoder := DECODERS[task.name]):
            network.text_graph = graph = TextGraph(task, network.run, decoder.needs_offsets)
            requests[DEFAULT_SIGNATURE] = texts = text_inputs(task, warm_up)
            specs = [tf.TensorSpec([None], tf.string, name) for name in texts]
            signatures[DEFAULT_SIGNATURE] = tf.function(lambda *x: decoder.answer(graph, *x), specs, autograph=False)
        with tempfile.TemporaryDirectory() as plain:  # TensorFlow takes a [ or a * in a path for a pattern
            written = Path(plain) / "model"
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(network, str(written), signatures, options)
            (written / EXTRA).mkdir()
            _write_warm_up(written / EXTRA / WARM_UP, requests)
            shutil.move(written, path)
        for name, content in {CARD: description(model, task, form), **task.tokenizer.packed_files()}.items():
            (path / EXTRA / name).write_bytes(content)

    def after_check(self, path: Path, engine: Any, reference: Reference, form: Form) -> dict[str, Any]:
        if not form.ids_only:
            _check_text_signature(engine, reference.task, reference.inputs[:BATCH])
        return {}


def _write_batching(path: Path, version: Path) -> None:
    """Writes the batching config, unless the user has changed the existing one.

    The server can rejoin a split request only if the parts' outputs have the same shape. So requests are not split if
    that shape depends on the texts.
    """
    if path.exists() and path.read_text(errors="replace") not in (PLAIN_BATCHING, SPLIT_BATCHING):
        return
    exported = read_json(version / EXTRA / CARD)["export"]
    decoder = DECODERS[exported["task"]]
    has_ragged_text_outputs = decoder and decoder.ragged and not exported.get("ids_only")
    path.write_text(PLAIN_BATCHING if has_ragged_text_outputs else SPLIT_BATCHING)


def _add_version(out: Path, written: Path) -> Path:
    out.mkdir(exist_ok=True)
    _write_batching(out / "batching.config", written)
    while True:
        version = out / str(max((int(path.name) for path in out.iterdir() if path.name.isdecimal()), default=0) + 1)
        try:
            return written.rename(version)
        except OSError:
            if not version.exists():  # if it exists, another export has just taken that number
                raise


def _check_text_signature(engine: SavedModelEngine, task: Task, inputs: list[Example]) -> None:
    """Compares the text signature with the signature that takes ids, which has already been checked.

    The word boundaries that a data file gives are dropped, because a server receives only text.
    """
    examples = [Example(example.text, example.text_b) for example in inputs]
    answers = Predictor(task, engine).run(examples)
    agreement = np.mean(list(map(task.scorer.agree, answers, predict_text(engine, task, examples))))
    if not agreement > 0.95:
        raise AlbertError(f"the text signature gives the ids signature's answer on only {agreement:.0%} of texts")


def text_inputs(task: Task, examples: list[Example]) -> dict[str, list[bytes]]:
    names = ("text", "text_b") if task.takes_pair else ("text",)
    return {name: [getattr(example, name).encode(errors="replace") for example in examples] for name in names}


def predict_text(engine: SavedModelEngine, task: Task, examples: list[Example]) -> list[Prediction]:
    """Calls the text signature, and returns its answers in the form that `predict` returns."""
    outputs = engine.run(DEFAULT_SIGNATURE, text_inputs(task, examples))
    answers = [{name: _plain(output[index]) for name, output in outputs.items()} for index in range(len(examples))]
    return answers if task.card.outputs else list(map(as_prediction, answers))


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    return [item.decode() for item in value] if value.dtype == np.object_ else value.tolist()


def _write_warm_up(path: Path, requests: dict[str, dict[str, Any]]) -> None:
    from tensorflow_serving.apis import prediction_log_pb2

    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
