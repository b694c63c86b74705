"""Where a model that gives labels goes wrong: by label, by pair of labels, and by confidence."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from albert_tf.schema.results import Table

CONFUSIONS = 10
MIN_SCORES = (0.0, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def micro_f1(right: np.ndarray, expected: np.ndarray, answered: np.ndarray) -> float:
    """Returns the micro F1 of counts, or of booleans, of any shape."""
    return float(2 * right.sum() / max(expected.sum() + answered.sum(), 1))


def all_found(right: np.ndarray, expected: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Returns, from each row's counts, whether nothing was missed and nothing was made up."""
    return (right == expected) & (right == answered)


def overlap(one: set[Any], other: set[Any]) -> float:
    """Returns the Jaccard index: the share of all items that are in both sets."""
    return len(one & other) / len(one | other) if one | other else 1.0


def per_label(expected: Counter[str], predicted: Counter[str], right: Counter[str]) -> Table:
    """Returns a table with a row for each label that was expected or predicted, lowest F1 first."""
    rows: Table = [
        {
            "label": label,
            "precision": right[label] / max(predicted[label], 1),
            "recall": right[label] / max(expected[label], 1),
            "f1": 2 * right[label] / (expected[label] + predicted[label]),
            "count": expected[label],
        }
        for label in expected + predicted
    ]
    return sorted(rows, key=lambda row: (row["f1"], -row["count"], row["label"]))


def confusions(expected: Sequence[str], predicted: Sequence[str]) -> Table:
    wrong = Counter(pair for pair in zip(expected, predicted, strict=True) if pair[0] != pair[1])
    return [{"expected": a, "predicted": b, "count": count} for (a, b), count in wrong.most_common(CONFUSIONS)]


def coverage(scores: Sequence[float], right: Sequence[bool], own: float | None = None) -> Table:
    """Returns the share of rows that get an answer, and their accuracy, at several values of `--min-score`.

    `own` is the model's own value, which is added to the usual ones.
    """
    rows = []
    for min_score in sorted({*MIN_SCORES, own or 0.0}):
        answered = np.array(scores) >= min_score
        if answered.any():
            accuracy = float(np.array(right)[answered].mean())
            rows.append({"min_score": min_score, "answered": float(answered.mean()), "accuracy": accuracy})
    return rows
