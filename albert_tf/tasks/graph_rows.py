"""Builds a task's input rows in TensorFlow ops. Property tests check that they equal the rows made in Python."""

import tensorflow as tf

from albert_tf.schema.card import Card
from albert_tf.tasks.base import Task

Tensors = dict[str, tf.Tensor]


def pair_lengths(first: tf.Tensor, second: tf.Tensor, capacity: tf.Tensor | int) -> list[tf.Tensor]:
    """Does what `tasks.features.pair_lengths` does, in TensorFlow ops."""
    kept = tf.minimum(first, tf.maximum(capacity - second, (capacity + 1) // 2))
    return [kept, tf.minimum(second, capacity - kept)]


def prefixed(card: Card, text: tf.Tensor) -> tf.Tensor:
    """Does what `Card.prefixed` does, in TensorFlow ops."""
    if not card.prefixes:
        return text
    has_one = [tf.strings.substr(text, 0, len(prefix.encode())) == prefix for prefix in card.prefixes]
    return tf.where(tf.reduce_any(has_one, 0), text, card.prefixes[0] + text)


def padded_rows(task: Task, first: tf.RaggedTensor, second: tf.RaggedTensor | None = None) -> tuple[Tensors, tf.Tensor]:
    """Returns the network's inputs, and whether each row was truncated."""
    sides, special = [first] if second is None else [first, second], task.tokenizer.special
    sizes = [tf.cast(side.row_lengths(), tf.int32) for side in sides]
    capacity, count = task.length - 2 if second is None else task.room_in_pair, tf.size(sizes[0])
    separators = [1] if second is None else [task.tokenizer.separators, 1]
    kept = [tf.minimum(sizes[0], capacity)] if second is None else pair_lengths(sizes[0], sizes[1], capacity)
    parts = [tf.fill([count, 1], special.cls)]
    for side, keep, closing in zip(sides, kept, separators, strict=True):
        cut = tf.RaggedTensor.from_tensor(side[:, :capacity].to_tensor(), keep)
        parts += [cut.with_row_splits_dtype(tf.int64), tf.fill([count, closing], special.sep)]
    rows = tf.concat(parts, 1)
    ids, mask = rows.to_tensor(), tf.ones_like(rows).to_tensor()
    segments = mask * tf.cast(tf.range(tf.shape(ids)[1]) >= kept[0][:, None] + 1 + separators[0], tf.int32)
    return {"ids": ids, "mask": mask, "segment_ids": segments}, tf.add_n(kept) < tf.add_n(sizes)
