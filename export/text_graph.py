"""The TensorFlow twin of `tasks/`, for a SavedModel that takes text. Property tests hold the two equal.

A text gets one window.
"""

from collections.abc import Callable

import tensorflow as tf
from albert_tf.export.decoders import Encoded, decoder_for

from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.base import Task


class TextOps(tf.Module):
    """Holds the tokenizer, so that the SavedModel stores it."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.tokenizer = task.tokenizer.in_graph(decoder_for(task).needs_offsets)


def serve_text(
    task: Task, ops: TextOps, network: Callable[..., Tensors], text: tf.Tensor, text_b: tf.Tensor | None = None
) -> Tensors:
    decoder = decoder_for(task)
    first = decoder.tokenize(ops.tokenizer, text)
    second = None if text_b is None else ops.tokenizer.tokenize(text_b)
    inputs, kept, truncated = padded_rows(task, first, second)
    encoded = Encoded(inputs, text if text_b is None else text_b, kept, truncated)
    return {"truncated": truncated, **decoder.decode(network(**inputs), encoded, ops.tokenizer)}


def padded_rows(
    task: Task, first: tf.RaggedTensor, second: tf.RaggedTensor | None
) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """The network's inputs, how many tokens of the last text they hold, and whether anything was cut."""
    sides = [first] if second is None else [first, second]
    sizes = [tf.cast(side.row_lengths(), tf.int32) for side in sides]
    room = task.length - 1 - len(sides)
    if second is None:
        kept = [tf.minimum(sizes[0], room)]
    else:
        most = decoder_for(task).room_for_first(room, sizes[1])
        kept = [tf.minimum(sizes[0], most)]
        kept.append(tf.minimum(sizes[1], room - kept[0]))
    count = tf.size(sizes[0])
    parts = [tf.fill([count, 1], task.tokenizer.special.cls)]
    for side, keep in zip(sides, kept, strict=True):
        parts += [
            tf.RaggedTensor.from_tensor(side[:, :room].to_tensor(), keep),
            tf.fill([count, 1], task.tokenizer.special.sep),
        ]
    rows = tf.concat(
        [part.with_row_splits_dtype(tf.int64) if isinstance(part, tf.RaggedTensor) else part for part in parts], 1
    )
    ids, mask = rows.to_tensor(), tf.ones_like(rows).to_tensor()
    segments = mask * tf.cast(tf.range(tf.shape(ids)[1]) >= kept[0][:, None] + 2, tf.int32)
    return {"ids": ids, "mask": mask, "segment_ids": segments}, kept[-1], tf.add_n(kept) < tf.add_n(sizes)
