"""The TensorFlow twin of the rows that `tasks/` makes of a text. Property tests hold the two equal."""

from collections.abc import Callable

import tensorflow as tf

from albert_tf.data.pairs import pair_lengths
from albert_tf.modeling.layers import Tensors
from albert_tf.schema.card import Card
from albert_tf.tasks.base import Task

ROWS_AT_ONCE = 32  # so that the windows of a long text take no more memory than a batch


def prefixed(card: Card, text: tf.Tensor) -> tf.Tensor:
    """The twin of `Card.prefixed`."""
    if not card.prefixes:
        return text
    has_one = [tf.strings.substr(text, 0, len(prefix.encode())) == prefix for prefix in card.prefixes]
    return tf.where(tf.reduce_any(has_one, 0), text, card.prefixes[0] + text)


def padded_rows(task: Task, first: tf.RaggedTensor, second: tf.RaggedTensor | None = None) -> tuple[Tensors, tf.Tensor]:
    """The network's inputs, and whether anything was cut from each row."""
    sides, special = [first] if second is None else [first, second], task.tokenizer.special
    sizes = [tf.cast(side.row_lengths(), tf.int32) for side in sides]
    room, count = task.length - 2 if second is None else task.room_in_pair, tf.size(sizes[0])
    separators = [1] if second is None else [task.tokenizer.separators, 1]
    kept = [tf.minimum(sizes[0], room)] if second is None else pair_lengths(sizes[0], sizes[1], room)
    parts = [tf.fill([count, 1], special.cls)]
    for side, keep, closing in zip(sides, kept, separators, strict=True):
        cut = tf.RaggedTensor.from_tensor(side[:, :room].to_tensor(), keep)
        parts += [cut.with_row_splits_dtype(tf.int64), tf.fill([count, closing], special.sep)]
    rows = tf.concat(parts, 1)
    ids, mask = rows.to_tensor(), tf.ones_like(rows).to_tensor()
    segments = mask * tf.cast(tf.range(tf.shape(ids)[1]) >= kept[0][:, None] + 1 + separators[0], tf.int32)
    return {"ids": ids, "mask": mask, "segment_ids": segments}, tf.add_n(kept) < tf.add_n(sizes)


class TextGraph(tf.Module):
    """Holds the tokenizer, so that the SavedModel stores it."""

    def __init__(self, task: Task, network: Callable[..., Tensors], with_offsets: bool) -> None:
        super().__init__()
        self.task, self.network, self.tokenizer = task, network, task.tokenizer.in_graph(with_offsets)

    def run(self, *sides: tf.RaggedTensor) -> Tensors:
        """The network's inputs and outputs for a row of each text or pair, and whether that is `truncated`."""
        inputs, truncated = padded_rows(self.task, *sides)

        def outputs_from(start: tf.Tensor | int) -> Tensors:
            return self.network(**{name: rows[start : start + ROWS_AT_ONCE] for name, rows in inputs.items()})

        def add_more(done: tf.Tensor, outputs: Tensors) -> tuple[tf.Tensor, Tensors]:
            more = outputs_from(done)
            return done + ROWS_AT_ONCE, {name: tf.concat([outputs[name], more[name]], 0) for name in outputs}

        first = (ROWS_AT_ONCE, outputs_from(0))
        _, outputs = tf.while_loop(lambda done, _: done < tf.size(truncated), add_more, first)
        return {**inputs, **outputs, "truncated": truncated}

    def run_texts(self, text: tf.Tensor, *others: tf.Tensor) -> Tensors:
        return self.run(*map(self.tokenizer.tokenize, (prefixed(self.task.card, text), *others)))
