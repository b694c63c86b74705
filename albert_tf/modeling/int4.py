"""Quantization-aware training: the weights are rounded to four bits, so that the model adapts to that precision."""

from typing import Any

from keras import ops

LEVELS = 7  # on each side of zero
CLIP = 2.7  # in root mean squares; clipping the few larger weights loses less than coarser steps would


def rounded(weights: Any, axis: int) -> Any:
    """Rounds each vector along `axis` with its own step size. The gradient passes straight through the rounding."""
    spread = CLIP * ops.sqrt(ops.mean(ops.square(weights), axis, keepdims=True))
    step = ops.maximum(ops.minimum(ops.max(ops.abs(weights), axis, keepdims=True), spread), 1e-12) / LEVELS
    return weights + ops.stop_gradient(ops.clip(ops.round(weights / step), -LEVELS, LEVELS) * step - weights)


def train_in_int4(backbone: Any) -> None:
    """Makes the backbone round its block matrices and word embeddings each time it reads them."""
    for layer in (backbone.embeddings, *backbone.block_matrices()):
        layer.in_int4 = True


def keep_int4(backbone: Any) -> None:
    """Ends `train_in_int4`, and replaces the weights with their rounded values, which `export` can store exactly."""
    for layer in backbone.block_matrices():
        layer.kernel.assign(rounded(ops.convert_to_tensor(layer.kernel), 0))
        layer.in_int4 = False
    backbone.embeddings.words.assign(rounded(ops.convert_to_tensor(backbone.embeddings.words), -1))
    backbone.embeddings.in_int4 = False
