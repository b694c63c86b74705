"""Linear heads for fixed features, with the penalty and the temperature chosen by cross-validation."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from keras import ops
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from albert_tf.finetuning.splits import FOLDS
from albert_tf.modeling.layers import Tensor
from albert_tf.tasks.intervals import shuffled_p_value

ABSENT_MARGIN = 5.0  # how far a class that has no row starts below the others
LEAST_PROBABILITY = 1e-3  # so that a class with a single row, which no fold can get right, does not rule the loss
GAIN_PRIOR = 2.0  # in nats: pulls a gain towards 1, which matters only where there are few rows
START_GAIN = 0.6  # a head that is less sure than it could be leaves the encoder something to learn
MOST_ITERATED = 100  # classes; more are fitted in closed form, as iterating would take longer than tuning
MOST_LEAD, LEAD_ROWS = 6.0, 500  # of such a head's best logit over the next, in the median of so many rows
MOST_OUTPUTS = 5_000_000  # that are cross-validated, over all rows


@dataclass(frozen=True)
class Affine:
    kernel: np.ndarray  # [features, outputs]
    bias: np.ndarray  # [outputs]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias

    def in_keras(self, features: Tensor) -> Tensor:
        return ops.matmul(features, self.kernel.astype("float32")) + self.bias.astype("float32")

    def times(self, gain: float) -> "Affine":
        return Affine(self.kernel * gain, self.bias * gain)


def ridge(features: np.ndarray, targets: np.ndarray, penalty: float) -> Affine:
    """For targets [rows, outputs]. `penalty` is a share of the features' sum of squares."""
    fitted = Ridge(penalty * len(features) * features.var(0).mean()).fit(features, targets)
    return Affine(fitted.coef_.reshape(targets.shape[1], -1).T, np.reshape(fitted.intercept_, -1))


def best_gain(total_loss: Callable[[float], float]) -> float:
    """The factor for logits, 1 over the temperature, that has the least loss."""

    def with_prior(log_gain: float) -> float:
        return total_loss(float(np.exp(log_gain))) + GAIN_PRIOR * log_gain**2

    return float(np.exp(minimize_scalar(with_prior, bounds=(-4, 3), method="bounded", options={"xatol": 1e-3}).x))


@contextlib.contextmanager
def _one_quiet_thread() -> Iterator[None]:
    """On matrices this small, threads spend their time waiting. The warnings are about stopping before convergence."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


@dataclass
class Target:
    """How a head is fitted to one kind of target. The defaults suit values of unit variance."""

    features: np.ndarray  # [rows, features], of unit variance
    targets: np.ndarray
    weights: np.ndarray  # [rows]
    width: int  # of the outputs
    penalties: ClassVar[tuple[float, ...]] = (30.0, 300.0, 3000.0)
    tuned_penalty: ClassVar[float] = 300.0

    def fit(self, rows: np.ndarray, penalty: float) -> Affine:
        ridge = Ridge(penalty).fit(self.features[rows], self.targets[rows])
        return Affine(ridge.coef_[:, None], np.array([ridge.intercept_]))

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] - targets) ** 2

    def constant(self) -> np.ndarray:
        """The best outputs that ignore the features."""
        return np.array([self.targets.mean()])

    def softened(self, head: Affine) -> Affine:
        """The head that tuning starts with."""
        return head

    def refit(self, penalty: float | None = None) -> Affine:
        """For an encoder that was tuned on these rows, so that cross-validation would flatter the lightest penalty."""
        with _one_quiet_thread():
            return self.fit(np.ones(len(self.targets), bool), penalty or self.tuned_penalty)

    def _by_other_folds(self, folds: np.ndarray, rows: np.ndarray, penalty: float) -> np.ndarray:
        """The outputs for these rows, each from a head that was fitted without its fold.

        `cross_val_predict` cannot serve: it gives no usable logit for a class that a fold's training rows lack.
        """
        outputs = np.zeros((len(rows), self.width))
        for fold in range(FOLDS):
            if (inside := folds[rows] == fold).any() and (folds != fold).any():
                outputs[inside] = self.fit(folds != fold, penalty)(self.features[rows[inside]])
        return outputs

    def unseen_outputs(self, folds: np.ndarray) -> np.ndarray:
        """For every row, calibrated, from a head that did not see it."""
        with _one_quiet_thread():
            outputs = self._by_other_folds(folds, np.arange(len(folds)), self.tuned_penalty)
        return outputs * best_gain(lambda gain: float(self.losses(gain * outputs, self.targets).sum()))

    def cross_validate(self, folds: np.ndarray) -> tuple[Affine, float, float]:
        """The head to start from; its loss on unseen rows, as a share of a constant answer's; and its p-value."""
        scored = np.random.default_rng(0).permutation(len(folds))[: MOST_OUTPUTS // self.width]
        targets, weights = self.targets[scored], self.weights[scored]

        def total_loss(outputs: np.ndarray) -> float:
            return float(weights @ self.losses(outputs, targets))

        def trial(penalty: float) -> tuple[float, float, float, np.ndarray]:
            outputs = self._by_other_folds(folds, scored, penalty)
            gain = best_gain(lambda gain: total_loss(gain * outputs))
            return total_loss(gain * outputs), penalty, gain, gain * outputs

        with _one_quiet_thread():
            loss, penalty, gain, outputs = min(map(trial, self.penalties), key=lambda result: result[0])
            head = self.softened(self.fit(folds >= 0, penalty).times(gain))
        constant_loss = total_loss(np.broadcast_to(self.constant(), outputs.shape))
        p_value = shuffled_p_value(
            lambda truth, answers: -self.losses(answers, truth).sum(), targets[:200], outputs[:200]
        )
        return head, max(loss, 0.0) / max(constant_loss, 1e-9), p_value if loss < constant_loss else 1.0


class Classes(Target):
    penalties, tuned_penalty = (10.0, 100.0), 30.0

    def fit(self, rows: np.ndarray, penalty: float) -> Affine:
        features, labels, weights = self.features[rows], self.targets[rows], self.weights[rows]
        kernel, bias = np.zeros((features.shape[1], self.width)), np.zeros(self.width)
        present, places = np.unique(labels, return_inverse=True)
        if self.width > MOST_ITERATED:
            kernel[:, present], bias[present] = _discriminant(features, places, penalty)
        elif len(present) > 1:
            fitted = LogisticRegression(C=1 / penalty, max_iter=200, tol=1e-3).fit(features, labels, weights)
            sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1.0  # two classes come as one difference
            kernel[:, present], bias[present] = fitted.coef_.T * sides, fitted.intercept_ * sides
        bias[~np.isin(np.arange(self.width), present)] = bias.min() - ABSENT_MARGIN
        return Affine(kernel, bias)

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        log_probabilities = log_softmax(outputs, axis=1)[np.arange(len(targets)), targets]
        return -np.logaddexp(log_probabilities, np.log(LEAST_PROBABILITY))

    def constant(self) -> np.ndarray:
        return np.log(np.bincount(self.targets, self.weights, self.width) + 1e-9)

    def softened(self, head: Affine) -> Affine:
        return head.times(START_GAIN)


def _discriminant(features: np.ndarray, labels: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Linear discriminant analysis. scikit-learn's makes a covariance matrix for each class, which takes minutes."""
    counts = np.bincount(labels)
    members = sparse.csr_array((1 / counts[labels], (labels, np.arange(len(labels)))))
    means = members @ features  # [classes, features]
    within = features - means[labels]
    covariance = within.T @ within / len(labels) + penalty / 100 * np.eye(features.shape[1])
    kernel = np.linalg.solve(covariance, means.T)
    bias = np.log(counts) - 0.5 * np.sum(means.T * kernel, axis=0)

    # Its logits can lead by hundreds. Calibration keeps that if no scored row is wrong, and int8 then flips answers.
    best_two = np.sort(features[:: len(features) // LEAD_ROWS + 1] @ kernel + bias, axis=1)[:, -2:]
    gain = MOST_LEAD / max(np.median(np.ptp(best_two, axis=1)), MOST_LEAD)
    return gain * kernel, gain * bias


class LabelSets(Target):
    """A logistic regression for each label, all fitted at once."""

    penalties, tuned_penalty = (30.0, 300.0), 30.0

    def fit(self, rows: np.ndarray, penalty: float) -> Affine:
        model = MLPClassifier(hidden_layer_sizes=(), solver="lbfgs", alpha=penalty, random_state=0)
        model.fit(self.features[rows], self.targets[rows].astype(int))
        is_constant = np.ptp(self.targets[rows], axis=0) == 0  # such a label's bias would grow without end
        prior = _log_odds(self.targets[rows])
        return Affine(model.coefs_[0] * ~is_constant, np.where(is_constant, prior, model.intercepts_[0]))

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.sum(np.logaddexp(0, outputs) - targets * outputs, axis=1)

    def constant(self) -> np.ndarray:
        return _log_odds(self.targets)

    def softened(self, head: Affine) -> Affine:
        """The bias stays: it says how rare each label is."""
        return Affine(START_GAIN * head.kernel, head.bias)


def _log_odds(marks: np.ndarray) -> np.ndarray:
    return np.log((marks.sum(0) + 0.5) / (len(marks) - marks.sum(0) + 0.5))
