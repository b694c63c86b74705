"""Encodes a text that is longer than the encoder reads at once, in windows that do not overlap."""

from keras import ops

from albert_tf.modeling.layers import Function, Tensor, Tensors


def encode_in_windows(encode: Function, inputs: Tensors, window: int, width: int) -> Tensor:
    """Returns the final states [batch, length, width] of single texts. Each token's state comes from its own window.

    A window has `window` tokens, including its own [CLS] and [SEP]. A text that fits into one window is read as it is.
    """
    batch, length = ops.shape(inputs["ids"])[0], ops.shape(inputs["ids"])[1]
    places = ops.arange(length, dtype="int32")
    sep = ops.max(places * ops.cast(inputs["mask"], "int32"), axis=1)  # [batch]: where each text ends
    room = ops.minimum(ops.maximum(length - 2, 1), window - 2)  # the number of text tokens in one window
    count = ops.floor_divide(ops.maximum(length - 3, 0), room) + 1
    texts = ops.arange(batch, dtype="int32")

    # [batch, count, room + 2]: the place in the text from which each place in a window is filled
    steps = ops.reshape(ops.arange(room + 2, dtype="int32"), (1, 1, -1))
    starts = ops.reshape(ops.arange(count, dtype="int32") * room, (1, -1, 1))
    ends = ops.reshape(sep, (-1, 1, 1))
    is_last = ops.cast(steps > room, "int32")
    sources = ops.minimum(starts + steps + is_last * length, ends) * ops.minimum(steps, 1)
    sources = ops.reshape(sources + ops.reshape(texts * length, (-1, 1, 1)), (-1,))
    windows = {name: ops.take(ops.reshape(inputs[name], (-1,)), sources) for name in ("ids", "mask", "segment_ids")}
    is_real = ops.reshape(ops.cast(steps <= ops.maximum(ends - starts, 1), windows["mask"].dtype), (-1,))
    windows["mask"] = windows["mask"] * is_real
    states = encode({name: ops.reshape(x, (-1, room + 2)) for name, x in windows.items()})

    # Each earlier window shifts a token's state by two places, for that window's [CLS] and [SEP].
    before_sep = ops.minimum(ops.reshape(places, (1, -1)), ops.reshape(sep, (-1, 1)) - 1)
    own_window = ops.floor_divide(ops.maximum(before_sep - 1, 0), room)  # [batch, length]
    found = ops.reshape(texts * count * (room + 2), (-1, 1)) + places + 2 * own_window
    gathered = ops.take(ops.reshape(states, (-1, width)), ops.reshape(found, (-1,)), axis=0)
    return ops.reshape(gathered, (batch, -1, width))
