"""Pseudo-labels for unlabelled texts. They combine a linear head's predictions with those of the nearest neighbours."""

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.heads import linear_problem
from albert_tf.fitting.linear import Target
from albert_tf.tasks.features import Example, Sample

NEIGHBOURS, ROUNDS = 6, 5  # a text counts as one of its own neighbours
HEAD_SHARE = 0.3  # the head's share of each pseudo-label; the rest is the mean over the text's neighbours


def guessed_samples(encoder: FrozenEncoder, real: list[Sample], texts: list[Example]) -> list[Sample]:
    """Returns a sample for each text, with a pseudo-label that is inferred from the labelled samples in `real`."""
    samples = [Sample(encoder.task.rows(text)[:1]) for text in texts]
    known, standardising = linear_problem(encoder, encoder.task, real)
    vectors = standardising(encoder.pooled(samples))
    labels, weights = guess_labels(known, vectors, known.fit()(vectors))
    guesses = zip(samples, labels.tolist(), weights.tolist(), strict=True)
    return [Sample(sample.rows, {"label": label, "weight": weight}) for sample, label, weight in guesses]


def guess_labels(known: Target, vectors: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a pseudo-label and a weight for each text, given the texts' vectors and a head's logits for them.

    A confident pseudo-label weighs more. The pseudo-labels of one label together weigh no more than its labelled
    examples. So the unlabelled texts cannot outvote the examples, even if most texts belong to a few labels or to none.
    """
    features = np.vstack([known.features, vectors])
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(features)), metric="cosine").fit(features)
    nearest = search.kneighbors(vectors, return_distance=False)
    certain = np.eye(known.width)[known.targets]
    guesses = answers = softmax(logits, axis=1)
    for _ in range(ROUNDS):
        guesses = HEAD_SHARE * answers + (1 - HEAD_SHARE) * np.vstack([certain, guesses])[nearest].mean(1)
    labels, weights = guesses.argmax(1), guesses.max(1) ** 2
    of_rows = np.bincount(known.targets, known.weights, known.width)
    of_guesses = np.bincount(labels, weights, known.width)
    return labels, weights * np.minimum(of_rows[labels] / of_guesses[labels], 1)
