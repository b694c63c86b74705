"""Labels for unlabelled texts, from a head's answers and from the texts that lie nearest."""

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from albert_tf.finetuning.linear import Classes

NEIGHBOURS, ROUNDS = 6, 5  # a text is one of its own neighbours
HEAD_SHARE = 0.3  # of each guess; the rest is the mean of its neighbours' guesses


def with_guessed_labels(rows: Classes, vectors: np.ndarray, logits: np.ndarray) -> Classes:
    """The labelled rows, followed by the texts that have these vectors and these logits of a head.

    A sure guess weighs more. A label's guesses weigh no more than its rows, so that text which is
    mostly of a few labels, or of none, cannot outvote them.
    """
    features = np.vstack([rows.features, vectors])
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(features))).fit(features)
    nearest = search.kneighbors(vectors, return_distance=False)
    known = np.eye(rows.width)[rows.targets]
    guesses = answers = softmax(logits, axis=1)
    for _ in range(ROUNDS):
        guesses = HEAD_SHARE * answers + (1 - HEAD_SHARE) * np.vstack([known, guesses])[nearest].mean(1)
    labels, weights = guesses.argmax(1), guesses.max(1) ** 2
    of_rows, of_guesses = np.bincount(rows.targets, rows.weights, rows.width), np.bincount(labels, weights, rows.width)
    weights *= np.minimum(of_rows[labels] / of_guesses[labels], 1)
    return Classes(features, np.append(rows.targets, labels), np.append(rows.weights, weights), rows.width)
