"""Rounding weights to four bits during training, so that a model learns to do without the rest."""

from typing import Any

from keras import ops

LEVELS = 7  # on each side of zero
CLIP = 2.7  # root mean squares; clipping the few larger weights costs less than coarser steps would


def rounded(weights: Any, axis: int) -> Any:
    """Rounds each vector along `axis` with a step of its own. The gradient passes as if nothing were rounded."""
    spread = CLIP * ops.sqrt(ops.mean(ops.square(weights), axis, keepdims=True))
    step = ops.maximum(ops.minimum(ops.max(ops.abs(weights), axis, keepdims=True), spread), 1e-12) / LEVELS
    return weights + ops.stop_gradient(ops.clip(ops.round(weights / step), -LEVELS, LEVELS) * step - weights)


def train_in_int4(backbone: Any) -> None:
    """From now on, the block's matrices and the words are rounded each time they are read."""
    for layer in (backbone.embeddings, *backbone.block_matrices()):
        layer.in_int4 = True


def keep_int4(backbone: Any) -> None:
    """Ends that, and keeps the rounded weights. `export` then stores them exactly."""
    for layer in backbone.block_matrices():
        layer.kernel.assign(rounded(ops.convert_to_tensor(layer.kernel), 0))
        layer.in_int4 = False
    backbone.embeddings.words.assign(rounded(ops.convert_to_tensor(backbone.embeddings.words), -1))
    backbone.embeddings.in_int4 = False
