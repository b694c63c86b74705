"""How far a score can be trusted: its 95% interval, and how often luck alone would reach it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

RESAMPLES = 1000


def accuracy_interval(accuracy: float, count: int) -> list[float]:
    """Returns Wilson's 95% interval. It also holds for any mean of values from 0 to 1, but is then a little wide."""
    from scipy.stats import binomtest

    return [float(edge) for edge in binomtest(round(accuracy * count), count).proportion_ci(method="wilson")]


def bootstrap_interval(measure: Callable[..., float], *columns: Any, lowest: float = 0.0) -> list[float]:
    """Returns the 95% bootstrap interval of `measure(*columns)`.

    The measure lies between `lowest` and 1. Each column has one value for each example.
    """
    from scipy.stats import bootstrap

    if len(columns[0]) < 2:
        return [lowest, 1.0]
    with warnings.catch_warnings(action="ignore"):  # where every resample scores the same
        found = bootstrap(columns, measure, n_resamples=RESAMPLES, batch=50, paired=True, method="percentile", rng=0)
    return list(map(float, found.confidence_interval))


def shuffled_p_value(measure: Callable[[Any, Any], float], truth: np.ndarray, answers: np.ndarray) -> float:
    """Returns how often the answers measure as high when they are shuffled among the examples.

    This permutation test is exact even on few rows.
    """
    from scipy.stats import permutation_test

    if len(truth) < 2:
        return 1.0
    options = {"permutation_type": "pairings", "alternative": "greater", "n_resamples": RESAMPLES, "batch": 50}
    shuffled = permutation_test([np.arange(len(truth))], lambda order: measure(truth, answers[order]), rng=0, **options)
    return float(shuffled.pvalue)
