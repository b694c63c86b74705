"""Builds the network's rows from tokens, with TFLite's built-in ops."""

from typing import NamedTuple

import tensorflow as tf
from albert_tf.export.tflite.lite_ops import as_int
from albert_tf.export.tflite.lite_tokenizer import LiteTokenizer, Tokens

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.runtime.text_file import ROW_PREFIX
from albert_tf.tasks.base import Task


class Windows(NamedTuple):
    """A text of any length, after the network has run on its overlapping windows."""

    tokens: Tokens
    room: tf.Tensor  # the number of text tokens in a full window
    step: tf.Tensor  # the number of tokens from the start of one window to the next
    opening: tf.Tensor  # the place in a row at which the text's tokens begin
    mask: tf.Tensor  # [windows, length]
    outputs: Tensors  # [windows, ...]


class Reading:
    """One call of a file that takes text. It keeps the rows and their outputs, for the check."""

    def __init__(self, model: TaskModel, task: Task, tokenizer: LiteTokenizer, texts: list[tf.Tensor]) -> None:
        self.model, self.task, self.tokenizer = model, task, tokenizer
        self.texts = [as_int(tf.reshape(text, [-1])) for text in texts]
        self.truncated = tf.add_n([text[-1:] for text in self.texts]) > 0  # a full buffer may have been cut
        self.rows: Tensors = {}

    def one_row(self) -> Tensors:
        """Returns the outputs for the text or the pair, which is cut to the task's length as in `make_row`."""
        text, self.prefix_bytes = self._prefixed(self.texts[0])
        first, length = self.tokenizer(text), self.task.length
        self.first = first
        if len(self.texts) == 1:
            self.truncated |= first.size > length - 2
            return self._run(self._opening(), first, tf.zeros([1], tf.int32), length - 2)[1]
        second, room = self.tokenizer(self.texts[1]), self.task.room_in_pair
        kept = tf.minimum(first.size, tf.maximum(room - second.size, (room + 1) // 2))
        self.truncated |= first.size + second.size > room
        return self._run(self._opening(first, kept), second, tf.zeros([1], tf.int32), room - kept)[1]

    def offsets(self) -> tf.Tensor:
        """Returns [1, tokens, 2]: the start and end of each token, in bytes. [CLS] gets 0 and 0.

        Call it after `one_row`, and only for a single text.
        """
        spans = tf.stack([self.first.starts, self.first.ends], 1)[
            : tf.minimum(self.first.size + 1, self.task.length - 1)
        ]
        return tf.expand_dims(tf.pad(tf.maximum(spans - self.prefix_bytes, 0), [[1, 0], [0, 0]])[:-1], 0)

    def in_windows(self, overlap: int, question_limit: int = 0) -> Windows:
        """Cuts the last text into overlapping windows as `window_starts` does, and runs the network on them.

        If there are two texts, the first comes before each window.
        """
        tokens, opening = self.tokenizer(self.texts[-1]), self._opening()
        if len(self.texts) == 2:
            question = self.tokenizer(self.texts[0])
            self.truncated |= question.size > question_limit
            opening = self._opening(question, tf.minimum(question.size, question_limit))
        room = self.task.length - 1 - tf.shape(opening)[0]
        step = room - tf.minimum(room // 2, overlap)
        firsts = tf.range(0, tf.maximum(tokens.size - room, 0) + step, step)
        return Windows(tokens, room, step, tf.shape(opening)[0], *self._run(opening, tokens, firsts, room))

    def _prefixed(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | int]:
        """Adds the model's prefix, unless the text has one. Returns the text and the number of bytes added."""
        prefixes = [list(prefix.encode()) for prefix in self.task.card.prefixes] if self.task.takes_prefix else []
        if not prefixes:
            return text, 0
        padded = tf.pad(text, [[0, max(map(len, prefixes))]])
        has_one = tf.reduce_any([tf.reduce_all(tf.equal(padded[: len(prefix)], prefix)) for prefix in prefixes])
        added = len(prefixes[0])
        return tf.where(has_one, tf.pad(text, [[0, added]]), tf.concat([prefixes[0], text], 0)), tf.where(
            has_one, 0, added
        )

    def _opening(self, first: Tokens | None = None, kept: tf.Tensor | None = None) -> tf.Tensor:
        special = self.task.tokenizer.special
        if first is None or kept is None:
            return tf.constant([special.cls])
        separators = [special.sep] * self.task.tokenizer.separators
        return tf.concat([tf.concat([[special.cls], first.ids], 0)[: kept + 1], separators], 0)

    def _run(
        self, opening: tf.Tensor, tokens: Tokens, firsts: tf.Tensor, room: tf.Tensor | int
    ) -> tuple[tf.Tensor, Tensors]:
        """Runs the network on one row for each of `firsts`, and returns the mask and the outputs.

        A row consists of `opening`, up to `room` tokens from that first token on, and [SEP].
        """
        firsts, start = tf.expand_dims(firsts, 1), tf.shape(opening)[0]
        ends = start + tf.minimum(tokens.size - firsts, room)  # [rows, 1]: the place of [SEP]
        places = tf.expand_dims(tf.range(tf.reduce_max(ends) + 1), 0)
        source = tf.concat([[self.task.tokenizer.special.sep], opening, tokens.ids], 0)
        picks = as_int(places < ends) * (1 + places + as_int(places >= start) * firsts)
        mask = as_int(places <= ends)
        # A single text's segments are all 0. They are not written as `mask * 0`, because the converter would fold that
        # into a constant of the wrong shape.
        segments = mask * as_int(places >= (start if len(self.texts) == 2 else self.task.length))
        inputs = {"ids": tf.gather(source, picks) * mask, "mask": mask, "segment_ids": segments}
        outputs = self.model.serve(inputs, self.task)
        self.rows = {ROW_PREFIX + name: x for name, x in {"ids": inputs["ids"], "mask": mask, **outputs}.items()}
        return mask, outputs
