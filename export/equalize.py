"""Rescaling that leaves a model's function as it is and makes it survive int8.

A few channels of ALBERT's activations are a hundred times the median, and one int8 scale for a row
rounds the rest to nothing. So each channel is divided by a factor before its matrix, and the
matrix's row is multiplied by it (SmoothQuant). One factor serves every pass of the block.
"""

import functools

import numpy as np
import tensorflow as tf

from albert_tf.modeling.heads import TaskModel
from albert_tf.modeling.layers import Linear
from albert_tf.tasks.base import Arrays

STRENGTH = 0.5  # how much of the spread moves into the weights
FLOAT16_SAFE = 60000.0


def unit_word_rows(model: TaskModel) -> None:
    """Gives each word its own int8 scale, and the lookup and the tied output layer the same bytes."""
    embeddings = model.backbone.embeddings
    words = embeddings.words.numpy()
    scales = np.maximum(np.abs(words).max(axis=1), 1e-4)
    rows = np.round(words / scales[:, None] * 127) / 127
    embeddings.words.assign(rows)
    embeddings.word_scales = scales


def equalize(model: TaskModel, batches: list[Arrays], norms_too: bool = False) -> None:
    """`norms_too` also rescales the inputs that come from a norm, for runtimes with one scale a tensor."""
    backbone = model.backbone
    groups = [[feed.narrow] for feed in backbone.feed_forwards]
    groups += [[attention.dense] for attention in backbone.attentions]
    if norms_too:
        groups += [[feed.widen] for feed in backbone.feed_forwards]
        groups += [[attention.key, attention.value, attention.query] for attention in backbone.attentions]
    values = {attention.dense: attention.value for attention in backbone.attentions}
    for group, peaks in zip(groups, _input_peaks(model, [group[0] for group in groups], batches), strict=True):
        weights = np.max([np.abs(layer.kernel.numpy()).max(axis=1) for layer in group], axis=0)
        peaks, weights = (np.maximum(x, 0.05 * np.median(x) + 1e-8) for x in (peaks, weights))
        factors = peaks**STRENGTH / weights ** (1 - STRENGTH)
        factors = (factors / np.median(factors)).astype(np.float32)
        for layer in group:
            layer.kernel.assign(layer.kernel.numpy() * factors[:, None])
            if value := values.get(layer):  # attention is linear in its values, so this one is free
                value.kernel.assign(value.kernel.numpy() / factors)
                value.bias.assign(value.bias.numpy() / factors)
            else:
                layer.on_input = functools.partial(_rescale, 1 / factors)


def _rescale(factors: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    # The clamp never acts. Without it, the converter folds the multiply back into the weights.
    return tf.minimum(x * factors, FLOAT16_SAFE)


def _input_peaks(model: TaskModel, layers: list[Linear], batches: list[Arrays]) -> list[np.ndarray]:
    peaks = [np.zeros(layer.kernel.shape[0], np.float32) for layer in layers]

    def watch(peak: np.ndarray, x: tf.Tensor) -> tf.Tensor:
        np.maximum(peak, np.abs(x.numpy()[real]).max(axis=0), out=peak)
        return x

    for layer, peak in zip(layers, peaks, strict=True):
        layer.on_input = functools.partial(watch, peak)
    for batch in batches:
        real = batch["mask"].ravel() > 0
        model.backbone.encode(batch)
    for layer in layers:
        layer.on_input = None
    return peaks
