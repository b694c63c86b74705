"""Rearranges the exported copy of a model so that it computes the same function but loses less in int8.

A few channels of ALBERT's activations are a hundred times the median. With one int8 scale for each token, the other
channels are rounded to zero. So the feed-forward units that produce such outliers get matmuls of their own. Before the
other matrices, each channel is divided by a factor, and the matrix's row is multiplied by that factor (SmoothQuant).
One arrangement serves every layer that shares the block.

A model without outlier channels, such as `mini`, is only rounded, which makes its file faster. A model that was trained
in int4 is also only rounded, because a rearrangement would move its quantization steps.
"""

import functools
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from albert_tf.export.quantizing.layers import (
    PackedEmbeddings,
    RescaledLinear,
    ScaledEmbeddings,
    SplitFeedForward,
    SplitPooler,
)
from albert_tf.export.quantizing.rounding import LEVELS, best_peaks, is_int4, rounded, rounded_in_turn

from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.intercept import intercepting
from albert_tf.modeling.layers import Attention, FeedForward, Linear
from albert_tf.tasks.features import Arrays

OUTLIER_UNITS = 16
# An outlier's peak is over this many times the median channel's, which then gets under 4 of the 127 steps.
OUTLIER_FROM = 32
FEWEST_ROUNDED = 1024  # weights; the converter leaves a smaller matrix in float


@dataclass
class _Seen:
    """Statistics of each input channel of a matrix, collected during calibration."""

    peak: np.ndarray
    total: np.ndarray
    gram: np.ndarray | None  # for GPTQ; None where plain rounding does no harm, because GPTQ is slow
    rows: int = 0

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.rows

    def rearranged(self, order: np.ndarray, factors: np.ndarray) -> "_Seen":
        """Returns the statistics after the channels are divided by `factors` and then put in `order`."""
        gram = None if self.gram is None else (self.gram / np.outer(factors, factors))[np.ix_(order, order)]
        return _Seen((self.peak / factors)[order], (self.total / factors)[order], gram, self.rows)


def unit_word_rows(model: TaskModel, levels: int, packed: bool = False) -> None:
    """Gives each word embedding its own scale, so that the lookup and the tied output layer can share their bytes.

    `packed` stores the embeddings in four bits, whatever the `levels` of the other weights.
    """
    embeddings, levels = model.backbone.embeddings, LEVELS["int4"] if packed else levels
    words = embeddings.words.numpy()
    peaks = np.arange(len(words)), np.abs(words).argmax(axis=1)
    sizes = best_peaks(words.T, levels)
    step = sizes.max() / 127  # the scales are stored in int8
    scales = np.maximum(np.round(sizes / step), 1) * step
    rows = rounded(words / scales[:, None], np.ones(1, np.float32), levels)
    rows[peaks] = np.copysign(1, words[peaks])
    model.backbone.embeddings = (PackedEmbeddings if packed else ScaledEmbeddings)(embeddings, rows, scales)


def equalize(model: TaskModel, batches: list[Arrays], levels: int) -> None:
    """Calibrates the model on `batches`, and rearranges its blocks if they have outlier channels.

    It also rounds the blocks' weights, so that the biases can cancel the mean rounding error.
    """
    backbone = model.backbone
    # A shared block repeats its errors in each layer.
    repeats_errors = len(backbone.feed_forwards) < len(backbone.order)
    seen = _watch_inputs(model, batches, with_gram=repeats_errors or levels < LEVELS["int8"])
    peaks = [seen[layer].peak for layer in backbone.block_matrices() if layer in seen]
    has_outliers = any(peak.max() > OUTLIER_FROM * np.median(peak) for peak in peaks)
    if has_outliers and not all(is_int4(layer.kernel.numpy()) for layer in backbone.block_matrices()):
        _rearrange(backbone, seen, levels)
    else:
        _round_blocks(backbone, seen, levels)
    for head in model.first_head_layers():
        if head is backbone.pooler:
            backbone.pooler = _split_pooler(head, seen[head])
        else:
            _round_head(head, seen[head])


def _round_blocks(backbone: AlbertBackbone, seen: dict[Linear, _Seen], levels: int) -> None:
    inputs = seen | {layer: seen[each.key] for each in backbone.attentions for layer in (each.query, each.value)}
    for layer in backbone.block_matrices():
        _round(layer, layer.kernel.numpy(), inputs[layer], levels)
    # Factors of 1 change no value, but they keep the converter from folding the preceding norm into a matrix. That
    # would move the matrix's quantization steps.
    ones = np.ones(backbone.config.hidden_size, np.float32)
    for attention in backbone.attentions:
        _rescale_inputs(attention, ones)
    for feed in backbone.feed_forwards:
        feed.widen = RescaledLinear(feed.widen, ones)


def _rescale_inputs(attention: Attention, factors: np.ndarray) -> None:
    attention.query = RescaledLinear(attention.query, factors)
    attention.key = RescaledLinear(attention.key, factors)
    attention.value = RescaledLinear(attention.value, factors)


def _rearrange(backbone: AlbertBackbone, seen: dict[Linear, _Seen], levels: int) -> None:
    for attention in backbone.attentions:
        # Attention is linear in its values, so these factors need no op of their own.
        factors = _smooth([attention.dense], seen[attention.dense], levels)
        for weight in attention.value.weights:
            weight.assign(weight.numpy() / factors)
        factors = 1 / _smooth([attention.query, attention.key, attention.value], seen[attention.key], levels)
        _rescale_inputs(attention, factors)
    split = {feed: _split(feed, seen[feed.widen], seen[feed.narrow], levels) for feed in backbone.feed_forwards}
    for block in backbone.blocks:
        block.feed_forward = split[block.feed_forward]


def _round_head(head: Linear, seen: _Seen) -> None:
    """Rounds the head's first layer to int8 and corrects its bias.

    A linear probe leaves large weights in this layer, which the bias cancels.
    """
    kernel = head.kernel.numpy()
    if kernel.size >= FEWEST_ROUNDED and kernel.any():
        _round(head, kernel, seen, LEVELS["int8"])


def _split_pooler(pooler: Linear, seen: _Seen) -> SplitPooler:
    """Keeps the pooler's diagonal in float32, and rounds the rest.

    A linear probe sets the pooler to a diagonal matrix. The weights that fine-tuning adds off the diagonal are so much
    smaller that they would otherwise be rounded to 0.
    """
    kernel = pooler.kernel.numpy()
    diagonal = kernel.diagonal().copy()
    pooler.kernel.assign(kernel - np.diag(diagonal))
    _round_head(pooler, seen)
    return SplitPooler(diagonal, pooler)


def _split(feed: FeedForward, inputs: _Seen, units: _Seen, levels: int) -> SplitFeedForward:
    order, outlier_units = np.argsort(-units.peak), min(OUTLIER_UNITS, len(units.peak) // 2)
    for weight in feed.widen.weights:
        weight.assign(weight.numpy()[..., order])
    units = units.rearranged(order, np.ones_like(units.peak))
    _round(feed.narrow, feed.narrow.kernel.numpy()[order], units, levels, outlier_units)
    factors = 1 / _smooth([feed.widen], inputs, levels)
    return SplitFeedForward(feed, outlier_units, factors)


def _smooth(layers: list[Linear], seen: _Seen, levels: int) -> np.ndarray:
    """Multiplies the rows of the kernels by SmoothQuant factors, rounds the kernels, and returns the factors.

    A channel's rounding error matters in proportion to the size of its weights, so the factor balances the channel's
    peak against that size.
    """
    sizes = np.sqrt(np.mean(np.hstack([layer.kernel.numpy() for layer in layers]) ** 2, axis=1))
    peaks, sizes = (np.maximum(x, 0.05 * np.median(x) + 1e-8) for x in (seen.peak, sizes))
    factors = np.sqrt(peaks / sizes / np.median(peaks / sizes)).astype(np.float32)
    seen = seen.rearranged(np.arange(len(factors)), factors)
    for layer in layers:
        _round(layer, layer.kernel.numpy() * factors[:, None], seen, levels)
    return factors


def _round(layer: Linear, kernel: np.ndarray, seen: _Seen, levels: int, outlier_units: int = 0) -> None:
    """Rounds `kernel` into the layer, and corrects the bias for the mean error.

    It uses the steps that the converters will choose: one for each column of each matmul. The rows of the outlier units
    are always rounded to int8.
    """
    few, rest = np.split(kernel, [outlier_units])
    peaks = best_peaks(rest, levels)
    if seen.gram is None:
        stored = rounded(rest, peaks, levels)
    else:
        covariance = seen.gram / seen.rows - np.outer(seen.mean, seen.mean)
        stored = rounded_in_turn(rest, peaks, levels, covariance[outlier_units:, outlier_units:])
    if outlier_units:
        stored = np.vstack([rounded(few, best_peaks(few, LEVELS["int8"]), LEVELS["int8"]), stored])
    layer.kernel.assign(stored)
    layer.bias.assign(layer.bias.numpy() + seen.mean @ (kernel - stored))


def _watch_inputs(model: TaskModel, batches: list[Arrays], with_gram: bool) -> dict[Linear, _Seen]:
    backbone = model.backbone
    layers = [layer for attention in backbone.attentions for layer in (attention.key, attention.dense)]
    layers += [layer for feed in backbone.feed_forwards for layer in (feed.widen, feed.narrow)]
    found = {}
    for layer in layers:
        width = layer.kernel.shape[0]
        peak, total = np.zeros((2, width), np.float32)
        found[layer] = _Seen(peak, total, np.zeros((width, width)) if with_gram else None)

    def watch(seen: _Seen, x: tf.Tensor) -> tf.Tensor:
        rows = x.numpy().reshape(len(real), -1)[real]
        seen.peak = np.maximum(seen.peak, np.abs(rows).max(axis=0))
        seen.total, seen.rows = seen.total + rows.sum(axis=0), seen.rows + len(rows)
        if seen.gram is not None:
            seen.gram += rows.T @ rows
        return x

    read = []  # the states that the head reads
    with intercepting({layer: functools.partial(watch, seen) for layer, seen in found.items()}):
        for batch in batches:
            real = batch["mask"].ravel() > 0
            hidden = AlbertBackbone.encode_at_once(backbone, batch, None)  # layer by layer, even where the export loops
            is_read = np.asarray(model.head_input_weights(batch["mask"])) > 0
            read.append(np.asarray(model.head_inputs(hidden, batch["mask"]))[is_read])
    for head in model.first_head_layers():
        rows = np.concatenate(read)
        found[head] = _Seen(np.abs(rows).max(axis=0), rows.sum(axis=0), None, len(rows))
    return found
