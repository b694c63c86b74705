"""The probe of `multilabel`: a logistic regression for each label, all fitted at once."""

import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier

from albert_tf.finetuning.linear import Affine, CrossValidated, best_gain, out_of_fold
from albert_tf.finetuning.targets import START_GAIN, Target
from albert_tf.schema.card import Card

PENALTIES = (30.0, 300.0)  # for features of unit variance


class LabelSets(Target):
    def fit(
        self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray, card: Card, balanced: bool
    ) -> CrossValidated:
        def trial(penalty: float) -> tuple[float, float, np.ndarray]:
            logits = out_of_fold(
                lambda rows: _fit(features[rows], targets[rows], penalty), features, folds, len(card.labels)
            )
            return _loss(logits, targets), penalty, logits

        _, penalty, logits = min(map(trial, PENALTIES), key=lambda result: result[0])
        gain = best_gain(lambda gain: _loss(gain * logits, targets))
        share = _loss(gain * logits, targets) / _loss(_prior(targets), targets)
        return CrossValidated(_fit(features, targets, penalty).times(gain), gain * logits, share)

    def softened(self, head: Affine) -> Affine:
        """The bias stays: it says how rare each label is."""
        return Affine(START_GAIN * head.kernel, head.bias)

    def matching(self, tuned: np.ndarray, fitted: np.ndarray) -> Affine:
        """One gain for the spread from row to row, and each label's own mean."""
        gain = (fitted - fitted.mean(0)).std() / max(float((tuned - tuned.mean(0)).std()), 1e-3)
        return Affine(gain * np.eye(tuned.shape[1]), fitted.mean(0) - gain * tuned.mean(0))


def _loss(logits: np.ndarray, targets: np.ndarray) -> float:
    return float(np.sum(np.logaddexp(0, logits) - targets * logits))


def _prior(targets: np.ndarray) -> np.ndarray:
    counts = targets.sum(0)
    return np.log((counts + 0.5) / (len(targets) - counts + 0.5))


def _fit(features: np.ndarray, targets: np.ndarray, penalty: float) -> Affine:
    model = MLPClassifier(hidden_layer_sizes=(), solver="lbfgs", alpha=penalty, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # about stopping before it has converged
        model.fit(features, targets.astype(int))
    is_constant = targets.min(0) == targets.max(0)  # such a label's bias would grow without end
    return Affine(model.coefs_[0] * ~is_constant, np.where(is_constant, _prior(targets), model.intercepts_[0]))
