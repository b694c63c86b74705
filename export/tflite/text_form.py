"""The text form of a TFLite file, which takes UTF-8 bytes and returns answers that an app can show."""

from collections.abc import Callable
from typing import cast

import tensorflow as tf
from albert_tf.export.graph import with_fixed_shape
from albert_tf.export.tflite import lite_spans
from albert_tf.export.tflite.lite_ops import as_int
from albert_tf.export.tflite.lite_rows import Reading
from albert_tf.export.tflite.lite_tokenizer import LiteTokenizer

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.runtime.text_file import ROW_PREFIX, TEXTS
from albert_tf.tasks.base import Task
from albert_tf.tasks.multilabel import Multilabel
from albert_tf.tasks.outputs import OFFSETS
from albert_tf.tasks.pretrained import MAX_MASKS

BYTES_FOR_A_TOKEN, BYTES_IN_WINDOWS, MOST_BYTES = 16, 8192, 1 << 16


def _as_they_are(reading: Reading) -> Tensors:
    return {name: with_fixed_shape(x) for name, x in reading.one_row().items()}


def _chosen_labels(reading: Reading) -> Tensors:
    scores = _as_they_are(reading)["scores"]
    return {"scores": scores, "chosen": as_int(scores >= cast(Multilabel, reading.task).thresholds)}


def _masks(reading: Reading) -> Tensors:
    outputs = _as_they_are(reading)
    count = tf.reduce_sum(as_int(tf.equal(reading.rows[ROW_PREFIX + "ids"], reading.task.tokenizer.special.mask)), 1)
    reading.truncated |= count > MAX_MASKS
    return outputs | {"count": tf.reshape(tf.minimum(count, MAX_MASKS), [1])}


def _own_outputs(reading: Reading) -> Tensors:
    """Returns the outputs of a user's own model.

    A per-token output is padded with zeros to the file's length. Unless the model reads pairs, the tokens' `offsets`
    come with it.
    """
    task, outputs = reading.task, reading.one_row()
    if task.card.token_outputs and not task.takes_pair:
        outputs = outputs | {OFFSETS: reading.offsets()}
    return {
        name: with_fixed_shape(x, task.length if task.is_per_token(name) or name == OFFSETS else None)
        for name, x in outputs.items()
    }


TEXT_OUTPUTS: dict[str, Callable[[Reading], Tensors] | None] = {
    "classify": _as_they_are,
    "multilabel": _chosen_labels,
    "regress": _as_they_are,
    "tag": lite_spans.entities,
    "intent": lite_spans.intent,
    "answer": lite_spans.answer,
    "choose": _as_they_are,
    "embed": _as_they_are,
    "embed-tokens": None,  # a state for each token is of no use without the tokens
    "fill-mask": _masks,
    "order": _as_they_are,
    "outputs": _own_outputs,
}


def default_bytes(task: Task) -> int:
    return max(BYTES_FOR_A_TOKEN * task.length, BYTES_IN_WINDOWS * task.reads_windows)


class TextNetwork(tf.Module):
    """The tokenizer, the model and the decoder as one TensorFlow function.

    The function also returns the rows that it built and the network's outputs for them. Only the check reads those, and
    they are removed from the final file.
    """

    def __init__(self, model: TaskModel, task: Task, max_bytes: int) -> None:
        super().__init__()
        self.weights = [weight.value for weight in model.served_weights()]
        tokenizer, decode = LiteTokenizer(task.tokenizer, task.needs_marked_text), TEXT_OUTPUTS[task.name]
        assert decode

        def run(*texts: tf.Tensor) -> Tensors:
            reading = Reading(model, task, tokenizer, list(texts))
            outputs = decode(reading) | {"truncated": tf.reshape(as_int(reading.truncated), [1])}
            return outputs | reading.rows

        specs = [tf.TensorSpec([1, max_bytes], tf.uint8, name) for name in TEXTS[: 1 + task.takes_pair]]
        self.run = tf.function(run, specs, autograph=False)
