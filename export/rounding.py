"""Rounding weights to a few levels, with a step of its own for each column."""

import numpy as np

LEVELS = {"int8": 127, "int8-full": 127, "int4": 7}  # on each side of zero, by --quantize
CLIPS = np.linspace(1, 0.4, 13)  # of a column's peak


def best_peaks(matrix: np.ndarray, levels: int) -> np.ndarray:
    """Each column's largest rounded value. With few levels, clipping its outliers costs less than coarse steps."""
    peaks = np.maximum(np.abs(matrix).max(axis=0), 1e-12)
    if levels >= LEVELS["int8"]:
        return peaks
    errors = [np.square(rounded(matrix, peaks * np.float32(clip), levels) - matrix).sum(axis=0) for clip in CLIPS]
    return peaks * CLIPS[np.argmin(errors, axis=0)].astype(np.float32)


def rounded(matrix: np.ndarray, peaks: np.ndarray, levels: int) -> np.ndarray:
    step = peaks / levels
    return np.clip(np.round(matrix / step), -levels, levels) * step
