"""Chooses each label's threshold: the lowest score at which the label is given."""

import numpy as np

CANDIDATES = np.linspace(0.05, 0.95, 37)
LEAST = 1e-6  # above 0, which every score reaches
HALF_TRUST_AT = 50  # rows with a label, at which its own best threshold counts as much as the common one


def best_thresholds(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns a threshold for each label. Both arguments are [rows, labels].

    It starts from the one common threshold with the best micro F1. That is moved towards each label's own best
    threshold, the further the more rows the label has.
    A rare label's scores rank its rows well, but stay low. So each threshold is capped, so that the label is given at
    least as often as it occurs.
    """
    expected = truth.sum(0)
    right = np.array([((scores >= threshold) & truth).sum(0) for threshold in CANDIDATES])  # [candidates, labels]
    answered = np.array([(scores >= threshold).sum(0) for threshold in CANDIDATES])
    common = _best(right.sum(1), answered.sum(1), expected.sum(), near=0.5)
    own = np.array([_best(*counts, near=common) for counts in zip(right.T, answered.T, expected, strict=True)])
    trust = expected / (expected + HALF_TRUST_AT)
    shares = expected / len(truth)
    # A label that was not learnt has the same score for every text, and that threshold would answer it for all.
    highest = [
        np.quantile(x, 1 - share, method="weibull") if share and np.ptp(x) else 1
        for x, share in zip(scores.T, shares, strict=True)
    ]
    # A rare label's scores may all lie within 0.0001 of each other, so that its threshold must not be rounded.
    return np.minimum(np.round(common + trust * (own - common), 4), highest).clip(LEAST)


def _best(right: np.ndarray, answered: np.ndarray, expected: int, near: float) -> float:
    f1 = 2 * right / np.maximum(answered + expected, 1)
    tied = CANDIDATES[f1 == f1.max()]
    return float(tied[np.abs(tied - near).argmin()])
