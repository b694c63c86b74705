"""Pseudo-labels for unlabelled texts, from a head's answers and from the texts that lie nearest."""

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.heads import linear_problem
from albert_tf.fitting.linear import Target
from albert_tf.tasks.features import Example, Sample

NEIGHBOURS, ROUNDS = 6, 5  # a text is one of its own neighbours
HEAD_SHARE = 0.3  # of each guess; the rest is the mean of its neighbours' guesses


def guessed_samples(encoder: FrozenEncoder, real: list[Sample], texts: list[Example]) -> list[Sample]:
    """A sample for each text, with the label that the `real` samples suggest for it."""
    samples = [Sample(encoder.task.rows(text)[:1]) for text in texts]
    known, standardising = linear_problem(encoder, encoder.task, real)
    vectors = standardising(encoder.pooled(samples))
    labels, weights = guess_labels(known, vectors, known.fit()(vectors))
    guesses = zip(samples, labels.tolist(), weights.tolist(), strict=True)
    return [Sample(sample.rows, {"label": label, "weight": weight}) for sample, label, weight in guesses]


def guess_labels(known: Target, vectors: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a label and a weight for each of the texts that have these vectors, and these logits from a head.

    A sure guess weighs more. A label's guesses together weigh no more than its rows, so that text which is mostly of
    a few labels, or of none, cannot outvote them.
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
