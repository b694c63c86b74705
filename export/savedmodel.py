"""A SavedModel version for TF Serving, with its warm-up requests and a batching config."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from albert_tf.export.decoders import decoder_for
from albert_tf.export.graph import Form, Network, description
from albert_tf.export.text_graph import TextOps, serve_text

from albert_tf.card import CARD
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.engines import EXTRA, IDS_SIGNATURE, SavedModelEngine
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction, pad_rows

DEFAULT_SIGNATURE = "serving_default"
WARM_UP = "tf_serving_warmup_requests"
BATCHING_CONFIG = """\
max_batch_size { value: 32 }
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 256 }
num_batch_threads { value: 2 }
"""


def write_savedmodel(path: Path, model: TaskModel, task: Task, form: Form, warm_up: list[Example]) -> None:
    network = Network(model, task, (None, None))
    signatures = dict.fromkeys((DEFAULT_SIGNATURE, IDS_SIGNATURE), network.run)
    requests: dict[str, dict[str, Any]] = {IDS_SIGNATURE: pad_rows([task.rows(e)[0] for e in warm_up])}
    if not form.ids_only:
        network.text_ops = ops = TextOps(task)
        requests[DEFAULT_SIGNATURE] = texts = text_inputs(task, warm_up)
        specs = [tf.TensorSpec([None], tf.string, name) for name in texts]
        signatures[DEFAULT_SIGNATURE] = tf.function(
            lambda *texts: serve_text(task, ops, network.run, *texts), specs, autograph=False
        )
    tf.saved_model.save(network, str(path), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    (path / EXTRA).mkdir()
    (path / EXTRA / CARD).write_bytes(description(model, task, form))
    (path / EXTRA / task.tokenizer.file_name).write_bytes(task.tokenizer.file_content)
    _write_warm_up(path / EXTRA / WARM_UP, requests)


def text_inputs(task: Task, examples: list[Example]) -> dict[str, list[bytes]]:
    names = ("text", "text_b") if task.takes_pair else ("text",)
    return {name: [getattr(example, name).encode(errors="replace") for example in examples] for name in names}


def predict_text(engine: SavedModelEngine, task: Task, examples: list[Example]) -> list[Prediction]:
    """Calls the text signature, and gives its answers in the form of `predict`'s."""
    outputs = engine.run(DEFAULT_SIGNATURE, text_inputs(task, examples))
    answers = [{name: _plain(output[index]) for name, output in outputs.items()} for index in range(len(examples))]
    return list(map(decoder_for(task).as_prediction, answers))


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
