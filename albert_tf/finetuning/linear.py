"""Linear heads for fixed features, with the penalty and the temperature chosen by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

CLASS_PENALTIES, VALUE_PENALTIES = (10.0, 100.0), (30.0, 300.0, 3000.0)  # for features of unit variance
ABSENT_MARGIN = 5.0  # how far a class that has no row starts below the others
LEAST_PROBABILITY = 1e-3  # so that a class with a single row, which no fold can get right, does not rule the loss
SKEWED_FROM, FEWEST_COUNTED = 3, 5  # times as many rows in the commonest class as in the rarest, taken as at least 5
GAIN_PRIOR = 2.0  # in nats: pulls a gain towards 1, which matters only where there are few rows


@dataclass(frozen=True)
class Affine:
    kernel: np.ndarray  # [features, outputs]
    bias: np.ndarray  # [outputs]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias

    def times(self, gain: float) -> "Affine":
        return Affine(self.kernel * gain, self.bias * gain)


@dataclass(frozen=True)
class CrossValidated:
    head: Affine  # fitted on all rows
    outputs: np.ndarray  # [rows, outputs], each row's from a head that had not seen its fold
    loss: float  # of those, as a share of the loss of a constant answer


def best_gain(total_loss: Callable[[float], float]) -> float:
    """The factor for logits, 1 over the temperature, that has the least loss."""

    def with_prior(log_gain: float) -> float:
        return total_loss(float(np.exp(log_gain))) + GAIN_PRIOR * log_gain**2

    return float(np.exp(minimize_scalar(with_prior, bounds=(-4, 3), method="bounded", options={"xatol": 1e-3}).x))


def fit_classes(
    features: np.ndarray, labels: np.ndarray, folds: np.ndarray, classes: int, balanced: bool = False
) -> CrossValidated:
    """Logistic regression with calibrated logits. Rows with a negative label get outputs, but are not fitted."""
    known = labels >= 0
    counts = np.bincount(labels[known], minlength=classes)
    weights = np.where(known, known.sum() / (classes * counts[labels].clip(1)) if balanced else 1.0, 0.0)

    def fit(rows: np.ndarray, penalty: float) -> Affine:
        return _logistic(features[rows & known], labels[rows & known], weights[rows & known], classes, penalty)

    def total_loss(logits: np.ndarray) -> float:
        return float(weights @ _class_losses(logits, labels))

    def trial(penalty: float) -> tuple[float, float, float, np.ndarray]:
        logits = out_of_fold(lambda rows: fit(rows, penalty), features, folds, classes)
        gain = best_gain(lambda gain: total_loss(gain * logits))
        return total_loss(gain * logits), penalty, gain, gain * logits

    loss, penalty, gain, logits = min(map(trial, CLASS_PENALTIES), key=lambda result: result[0])
    prior = np.log(np.bincount(labels[known], weights[known], classes) + 1e-9)
    constant_loss = total_loss(np.broadcast_to(prior, logits.shape))
    return CrossValidated(fit(known, penalty).times(gain), logits, loss / max(constant_loss, 1e-9))


def lean_to_rare(logits: np.ndarray, labels: np.ndarray) -> Affine | None:
    """A map of calibrated logits that takes out half of the classes' prior; None where they are about even.

    On few rows, a rare class is otherwise almost never the best guess. This costs next to no accuracy.
    """
    counts = np.bincount(labels, minlength=logits.shape[1]).clip(FEWEST_COUNTED)
    if counts.max() < SKEWED_FROM * counts.min():
        return None
    lean = Affine(np.eye(len(counts)), -0.5 * np.log(counts / counts.max()))
    return lean.times(best_gain(lambda gain: float(_class_losses(gain * lean(logits), labels).sum())))


def _class_losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    log_probabilities = log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return -np.logaddexp(log_probabilities, np.log(LEAST_PROBABILITY))


def fit_values(features: np.ndarray, values: np.ndarray, folds: np.ndarray) -> CrossValidated:
    """Ridge regression."""

    def fit(rows: np.ndarray, penalty: float) -> Affine:
        ridge = Ridge(penalty).fit(features[rows], values[rows])
        return Affine(ridge.coef_[:, None], np.array([ridge.intercept_]))

    def trial(penalty: float) -> tuple[float, float, np.ndarray]:
        outputs = out_of_fold(lambda rows: fit(rows, penalty), features, folds, 1)
        return float(np.mean((outputs[:, 0] - values) ** 2)), penalty, outputs

    loss, penalty, outputs = min(map(trial, VALUE_PENALTIES), key=lambda result: result[0])
    return CrossValidated(fit(np.ones(len(values), bool), penalty), outputs, loss / max(float(values.var()), 1e-9))


def out_of_fold(fit: Callable[[np.ndarray], Affine], features: np.ndarray, folds: np.ndarray, width: int) -> np.ndarray:
    outputs = np.zeros((len(features), width))
    for fold in np.unique(folds):
        if (others := folds != fold).any():
            outputs[~others] = fit(others)(features[~others])
    return outputs


def _logistic(features: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int, penalty: float) -> Affine:
    kernel, bias = np.zeros((features.shape[1], classes)), np.zeros(classes)
    present = np.unique(labels)
    if len(present) > 1:
        with warnings.catch_warnings(action="ignore"):  # about many classes, or stopping before it has converged
            fitted = LogisticRegression(C=1 / penalty, max_iter=200, tol=1e-3).fit(features, labels, weights)
        sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1.0  # two classes come as one difference
        kernel[:, present], bias[present] = fitted.coef_.T * sides, fitted.intercept_ * sides
    bias[~np.isin(np.arange(classes), present)] = bias.min() - ABSENT_MARGIN
    return Affine(kernel, bias)
