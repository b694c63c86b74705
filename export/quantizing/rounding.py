"""Rounds weights to a few levels. Each column of a matrix has its own step size."""

import numpy as np

from albert_tf.modeling import int4

LEVELS = {"int8": 127, "int4": int4.LEVELS}  # on each side of zero, by --quantize
CLIPS = np.linspace(1, 0.4, 13)  # the clipping points to try, as shares of a column's peak
DAMPING = 0.3  # the share added to each input's variance, because the covariance comes from only a few hundred tokens


def best_peaks(matrix: np.ndarray, levels: int) -> np.ndarray:
    """Returns the largest magnitude that each column should have after rounding.

    With few levels, clipping a column's outliers loses less than coarser steps would.
    """
    peaks = np.maximum(np.abs(matrix).max(axis=0), 1e-12)
    if levels >= LEVELS["int8"]:
        return peaks
    errors = [np.square(rounded(matrix, peaks * np.float32(clip), levels) - matrix).sum(axis=0) for clip in CLIPS]
    return peaks * CLIPS[np.argmin(errors, axis=0)].astype(np.float32)


def is_int4(matrix: np.ndarray) -> bool:
    """Returns whether rounding the matrix to four bits leaves it unchanged."""
    peaks = np.maximum(np.abs(matrix).max(axis=0), 1e-12)
    return np.allclose(rounded(matrix, peaks, LEVELS["int4"]), matrix, rtol=1e-4, atol=0)


def rounded(matrix: np.ndarray, peaks: np.ndarray, levels: int) -> np.ndarray:
    step = peaks / levels
    return np.clip(np.round(matrix / step), -levels, levels) * step


def rounded_in_turn(kernel: np.ndarray, peaks: np.ndarray, levels: int, covariance: np.ndarray) -> np.ndarray:
    """Rounds the kernel one row at a time with GPTQ (Frantar and others, 2022).

    The later rows compensate for a row's error, as far as their inputs are correlated with its input. `covariance` is
    the covariance of the inputs.
    """
    variances = covariance.diagonal()
    order = np.argsort(-variances)  # the largest inputs go first, so that the most rows can compensate for them
    damped = covariance + np.diag(DAMPING * variances + 0.01 * variances.mean() + 1e-12)
    spread = np.linalg.cholesky(np.linalg.inv(damped[np.ix_(order, order)])).astype(np.float32)
    stored, errors = np.empty_like(kernel), np.empty_like(kernel)
    for turn, row in enumerate(order):
        wanted = kernel[row] - spread[turn, :turn] @ errors[:turn]
        stored[row] = rounded(wanted, peaks, levels)
        errors[turn] = (wanted - stored[row]) / spread[turn, turn]
    largest = np.abs(stored).argmax(axis=0), np.arange(len(peaks))
    stored[largest] = np.copysign(peaks, stored[largest])  # the converter finds each column's step from its peak
    return stored
