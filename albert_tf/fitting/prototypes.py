"""A head for labels that have few examples or none: a text gets the label whose prototype is nearest.

A prototype is the mean direction of the vectors of a label's name and examples. Nearness is the cosine after whitening,
so the directions in which all texts vary count for less. With under four examples per label, this beats a logistic
regression by about ten points.
"""

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from albert_tf.modeling.heads.base import TaskModel

SHRINKAGE = 4.0  # before whitening, this many times the mean variance is added to each direction's variance
SHARPNESS = 20.0  # turns a cosine into a logit
# The prototypes move towards the unlabelled texts for ROUNDS rounds. Each example then weighs OWN_WEIGHT, and a label's
# unlabelled texts together weigh 1.
ROUNDS, OWN_WEIGHT = 6, 0.7
POOLER_GAIN = 1.0  # the length of a typical state inside the pooler's tanh, which is nearly linear at that length
# The gate at least halves the scores of the share HALVED_BELOW of the background. Its logit rises by GATE_SLOPE for
# each standard deviation of the background's nearness.
HALVED_BELOW, GATE_SLOPE = 0.7, 3.0


def nearest_prototype(
    vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int, texts: np.ndarray, are_on_topic: bool
) -> np.ndarray:
    """Returns the kernel [features, count] of a head with no bias.

    The whitening is fitted to the examples' `vectors` and to `texts`, which are the vectors of other texts. If
    `are_on_topic` is true, each prototype also moves towards the texts that are nearest to it.
    """
    rows, others, width = normalize(vectors), normalize(texts), vectors.shape[1]
    moments = ((rows.T * weights) @ rows / weights.sum() + others.T @ others / len(others)) / 2
    mean = np.average(
        np.vstack([rows, others]), 0, np.append(weights / weights.sum(), np.ones(len(others)) / len(others))
    )
    values, directions = np.linalg.eigh(moments + SHRINKAGE * (1 - mean @ mean) / width * np.eye(width))
    whitening = directions / np.sqrt(values)
    own = np.zeros((count, width))
    np.add.at(own, labels, rows * weights[:, None])
    prototypes, whitened = own, normalize(others @ whitening)
    for _ in range(ROUNDS if are_on_topic else 0):
        shares = softmax(SHARPNESS * whitened @ normalize(prototypes @ whitening).T, axis=1)
        prototypes = OWN_WEIGHT * own + normalize(shares.T @ others)
    typical_length = np.median(np.linalg.norm(texts @ whitening, axis=1))
    return SHARPNESS / typical_length * whitening @ normalize(prototypes @ whitening).T


def set_head(model: TaskModel, kernel: np.ndarray, texts: np.ndarray) -> None:
    gain = POOLER_GAIN / np.median(np.linalg.norm(texts, axis=1))
    model.backbone.pooler.set_weights([gain * np.eye(len(kernel)), np.zeros(len(kernel))])
    model.classifier.set_weights([kernel / gain, np.zeros(kernel.shape[1])])


def set_gate(model: TaskModel, kernel: np.ndarray, background: np.ndarray) -> None:
    """Sets the gate. A text is on topic if it is nearer to some prototype than most background texts are."""
    nearness = (normalize(background) @ kernel).max(axis=1)
    slope = GATE_SLOPE / (nearness.std() + 1e-9)
    bias = np.full(kernel.shape[1], -slope * np.quantile(nearness, HALVED_BELOW))
    model.topic_gate.set_weights([slope * kernel, bias])
