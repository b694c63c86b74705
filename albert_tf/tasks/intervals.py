"""95% intervals of scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

RESAMPLES = 1000


def accuracy_interval(accuracy: float, count: int) -> list[float]:
    """Wilson's interval. It also holds, a little too wide, for any mean of values from 0 to 1."""
    from scipy.stats import binomtest

    return [float(edge) for edge in binomtest(round(accuracy * count), count).proportion_ci(method="wilson")]


def bootstrap_interval(measure: Callable[..., float], *columns: Any) -> list[float]:
    """Of `measure(*columns)`, where each column has a value for each example."""
    arrays, rng = [np.asarray(column) for column in columns], np.random.default_rng(0)
    count = len(arrays[0])
    scores = []
    for _ in range(RESAMPLES):
        drawn = rng.integers(count, size=count)
        scores.append(measure(*(array[drawn] for array in arrays)))
    return np.percentile(scores, [2.5, 97.5]).tolist()
