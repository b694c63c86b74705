"""For each kind of target, how a linear head is fitted to it and handed over to tuning."""

import numpy as np

from albert_tf.finetuning.linear import Affine, CrossValidated, fit_classes, fit_values
from albert_tf.schema.card import Card

START_GAIN = 0.6  # a head that is less sure than it could be leaves the encoder something to learn


class Target:
    def fit(
        self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray, card: Card, balanced: bool
    ) -> CrossValidated:
        raise NotImplementedError

    def softened(self, head: Affine) -> Affine:
        """The head that tuning starts with."""
        return head

    def matching(self, tuned: np.ndarray, fitted: np.ndarray) -> Affine:
        """A map that makes the logits `tuned` as sure as `fitted`. Both are [rows, outputs]."""
        raise NotImplementedError


class Values(Target):
    def fit(
        self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray, card: Card, balanced: bool
    ) -> CrossValidated:
        return fit_values(features, (targets - card.value_mean) / card.value_scale, folds)


class Classes(Target):
    def fit(
        self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray, card: Card, balanced: bool
    ) -> CrossValidated:
        return fit_classes(features, targets, folds, len(card.labels), balanced)

    def softened(self, head: Affine) -> Affine:
        return head.times(START_GAIN)

    def matching(self, tuned: np.ndarray, fitted: np.ndarray) -> Affine:
        classes = tuned.shape[1]
        return Affine(np.eye(classes), np.zeros(classes)).times(_size(fitted) / _size(tuned))


def _size(logits: np.ndarray) -> float:
    """The geometric mean of two measures. With many labels, the first alone errs high and the second low."""
    logits = logits - logits.mean(1, keepdims=True)  # softmax ignores what all labels share
    spread = (logits - logits.mean(0)).std()  # of each label's logit, from row to row
    ranked = np.sort(logits, axis=1)
    margin = np.mean(ranked[:, -1] - ranked[:, -2])  # of the best label over the next
    return max(float(np.sqrt(spread * margin)), 1e-3)
