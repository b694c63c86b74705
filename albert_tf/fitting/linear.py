"""Linear heads for fixed features, one kind for each kind of target."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

ABSENT_MARGIN = 5.0  # how far the bias of a class with no example lies below the others
# This bounds each example's loss. No fold can predict a class that has a single example, and such a class would
# otherwise dominate the loss.
LEAST_PROBABILITY = 1e-3
GAIN_PRIOR = 2.0  # in nats; this prior pulls the gain towards 1, which matters only with few examples
MOST_ITERATED = 100  # classes; more are fitted in closed form, since iterating would take longer than tuning
SHRINKAGE = 0.3  # the closed-form fit adds this to each feature's within-class variance
# A closed-form head is scaled so that its best logit leads the next by at most MOST_LEAD. The lead is the median over
# up to LEAD_ROWS examples.
MOST_LEAD, LEAD_ROWS = 6.0, 500


@dataclass(frozen=True)
class Affine:
    kernel: np.ndarray  # [features, outputs]
    bias: np.ndarray  # [outputs]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias

    def times(self, gain: float) -> "Affine":
        return Affine(self.kernel * gain, self.bias * gain)

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.kernel @ other.kernel, other(self.bias))


def ridge(features: np.ndarray, targets: np.ndarray, penalty: float) -> Affine:
    """Fits a ridge regression to targets [rows, outputs]. `penalty` is a share of the features' sum of squares."""
    fitted = Ridge(penalty * len(features) * features.var(0).mean()).fit(features, targets)
    return Affine(fitted.coef_.reshape(targets.shape[1], -1).T, np.reshape(fitted.intercept_, -1))


def best_gain(total_loss: Callable[[float], float]) -> float:
    """Returns the factor for the logits (1 / temperature) that minimises the loss, with a prior towards 1."""

    def with_prior(log_gain: float) -> float:
        return total_loss(float(np.exp(log_gain))) + GAIN_PRIOR * log_gain**2

    return float(np.exp(minimize_scalar(with_prior, bounds=(-4, 3), method="bounded", options={"xatol": 1e-3}).x))


@contextlib.contextmanager
def _one_quiet_thread() -> Iterator[None]:
    """Runs a fit on one thread, and hides the warnings that it stopped before converging.

    On matrices this small, more threads would spend their time waiting.
    """
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


@dataclass
class Target:
    """Fits a linear head to one kind of target. This base class is a ridge regression, for values of unit variance."""

    features: np.ndarray  # [rows, features], of unit variance
    targets: np.ndarray
    weights: np.ndarray  # [rows]
    width: int  # the number of outputs
    penalty: ClassVar[float] = 300.0

    def _fit(self, rows: np.ndarray) -> Affine:
        ridge = Ridge(self.penalty).fit(self.features[rows], self.targets[rows])
        return Affine(ridge.coef_[:, None], np.array([ridge.intercept_]))

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] - targets) ** 2

    def constant(self) -> np.ndarray:
        """Returns the best constant outputs, which ignore the features."""
        return np.array([self.targets.mean()])

    def softened(self, head: Affine, gain: float) -> Affine:
        """Returns the head with its logits scaled by `gain`, to make it less confident."""
        return head.times(gain)

    def fit(self) -> Affine:
        with _one_quiet_thread():
            return self._fit(np.ones(len(self.targets), bool))

    def out_of_fold(self, folds: np.ndarray) -> np.ndarray:
        """Returns calibrated outputs for every row. Each comes from a head that was fitted without the row's fold.

        `cross_val_predict` cannot serve: it gives no usable logit for a class that a fold's training rows lack.
        """
        outputs = np.zeros((len(folds), self.width))
        for fold in np.unique(folds):
            if (folds != fold).any():
                with _one_quiet_thread():
                    outputs[folds == fold] = self._fit(folds != fold)(self.features[folds == fold])
        return outputs * best_gain(lambda gain: float(self.losses(gain * outputs, self.targets).sum()))

    def relative_loss(self, folds: np.ndarray) -> float:
        """Returns a head's cross-validated loss, as a share of the loss of a constant answer."""
        outputs = self.out_of_fold(folds)
        constant = self.losses(np.broadcast_to(self.constant(), outputs.shape), self.targets).sum()
        return float(max(self.losses(outputs, self.targets).sum(), 0.0) / max(constant, 1e-9))


class Classes(Target):
    penalty = 15.0

    def _fit(self, rows: np.ndarray) -> Affine:
        features, labels, weights = self.features[rows], self.targets[rows], self.weights[rows]
        kernel, bias = np.zeros((features.shape[1], self.width)), np.zeros(self.width)
        present, places = np.unique(labels, return_inverse=True)
        if self.width > MOST_ITERATED:
            kernel[:, present], bias[present] = _discriminant(features, places, weights)
        elif len(present) > 1:
            fitted = LogisticRegression(C=1 / self.penalty, max_iter=200, tol=1e-3).fit(features, labels, weights)
            sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1.0  # for two classes, there is one logit
            kernel[:, present], bias[present] = fitted.coef_.T * sides, fitted.intercept_ * sides
        bias[~np.isin(np.arange(self.width), present)] = bias.min() - ABSENT_MARGIN
        return Affine(kernel, bias)

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        log_probabilities = log_softmax(outputs, axis=1)[np.arange(len(targets)), targets]
        return -np.logaddexp(log_probabilities, np.log(LEAST_PROBABILITY))

    def constant(self) -> np.ndarray:
        return np.log(np.bincount(self.targets, self.weights, self.width) + 1e-9)


def _discriminant(features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits a linear discriminant analysis, and returns its kernel and bias.

    scikit-learn's version computes a covariance matrix for each class, which takes minutes.
    """
    counts = np.bincount(labels, weights)
    members = sparse.csr_array((weights / counts[labels], (labels, np.arange(len(labels)))))
    means = members @ features  # [classes, features]
    within = features - means[labels]
    covariance = within.T @ within / len(labels) + SHRINKAGE * np.eye(features.shape[1])
    kernel = np.linalg.solve(covariance, means.T)
    bias = np.log(counts) - 0.5 * np.sum(means.T * kernel, axis=0)

    # The best logit can lead by hundreds, so the head is scaled down. Calibration would keep the large scale if no
    # scored example is wrong, and int8 quantization would then flip answers.
    best_two = np.sort(features[:: len(features) // LEAD_ROWS + 1] @ kernel + bias, axis=1)[:, -2:]
    gain = MOST_LEAD / max(np.median(np.ptp(best_two, axis=1)), MOST_LEAD)
    return gain * kernel, gain * bias


class LabelSets(Target):
    """A logistic regression for each label, all fitted at once."""

    penalty = 30.0

    def _fit(self, rows: np.ndarray) -> Affine:
        model = MLPClassifier(hidden_layer_sizes=(), solver="lbfgs", alpha=self.penalty, random_state=0)
        model.fit(self.features[rows], self.targets[rows].astype(int))
        is_constant = np.ptp(self.targets[rows], axis=0) == 0  # a constant label's bias would grow without limit
        prior = _log_odds(self.targets[rows])
        return Affine(model.coefs_[0] * ~is_constant, np.where(is_constant, prior, model.intercepts_[0]))

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.sum(np.logaddexp(0, outputs) - targets * outputs, axis=1)

    def constant(self) -> np.ndarray:
        return _log_odds(self.targets)

    def softened(self, head: Affine, gain: float) -> Affine:
        """Scales only the kernel. The bias is kept, since it says how rare each label is."""
        return Affine(gain * head.kernel, head.bias)


def _log_odds(marks: np.ndarray) -> np.ndarray:
    return np.log((marks.sum(0) + 0.5) / (len(marks) - marks.sum(0) + 0.5))


# The keys are the values of `Task.probe_target`.
TARGETS: dict[str | None, type[Target]] = {"label": Classes, "labels": LabelSets, "tags": Classes, "value": Target}
