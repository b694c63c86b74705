"""Low scores for text that fits no label, with no example of such text.

A softmax only says which label fits best. The cosine of a text's state with the nearest label's mean state says
whether any does, and the gate turns that into a factor for all scores.
"""

import dataclasses
import itertools
import re

import numpy as np
from scipy import stats

from albert_tf.core.errors import note
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.tasks.repeats import is_first_copy

KEPT = 0.95  # of the rows that are on topic, by `min_score`
HALVED = 0.015  # the share of those rows whose scores the gate halves, or worse
STEEPNESS = 4.0  # in logits, for each standard deviation of those rows' cosines
LEAST_SPREAD = 0.02  # of the cosines; a steeper gate would magnify the rounding of a quantized file
FEWEST_UNSEEN, MOST_UNSEEN = 10, 500
MOST_RATINGS, RATING = 5, re.compile(r"(?i)[-+]?\d(\.\d)?( stars?)?")
SENTIMENT = re.compile(
    r"(?i)(\w+[ _-])?(pos(itive)?|neg(ative)?|neu(tral)?|mixed|good|bad|joy|anger|sadness|fear|surprise)"
)
FEWEST_IN_MEAN = 3  # texts, so that no row's own vector is stored


def is_scale(labels: tuple[str, ...]) -> bool:
    return 2 < len(labels) <= MOST_RATINGS and all(RATING.fullmatch(label) for label in labels)


def wants_gate(task: Task) -> bool:
    """Not where the labels leave no text out: two, such as yes and no; the relations of a pair; sentiment; ratings."""
    labels = task.card.labels
    is_sentiment = 2 * sum(bool(SENTIMENT.fullmatch(label)) for label in labels) > len(labels)
    covers_all = len(labels) <= 2 or task.takes_pair or is_scale(labels) or is_sentiment
    return task.picks_one_label and not covers_all


def with_gate(encoder: FrozenEncoder, unseen: list[Example]) -> TaskModel:
    """The encoder's model, with a gate. The means are those of its examples; the unseen ones set the threshold."""
    model, task = encoder.model, encoder.definition
    trained = list(itertools.compress(encoder.examples, is_first_copy(encoder.definition, encoder.examples)))
    labels = np.array([task.label_ids[task.scorer.class_of(example) or ""] for example in trained])
    if len(unseen) < FEWEST_UNSEEN or len(set(labels)) < len(task.card.labels):
        note(f"Off-topic text may get high scores: that needs rows of every label, and {FEWEST_UNSEEN} held-out ones")
        return model
    means = label_means(_unit(encoder.pooled(trained)), labels)
    cosines = (_unit(encoder.pooled(_sample(unseen))) @ means.T).max(axis=1)
    spread = max(cosines.std(ddof=1), LEAST_SPREAD)
    threshold = cosines.mean() + spread * stats.t.ppf(HALVED, len(cosines) - 1)

    gated = type(model)(
        model.config, dataclasses.replace(model.card, off_topic=True), model.backbone, dtype=model.dtype_policy
    )
    for name, layer in model.stored_parts().items():
        gated.stored_parts()[name].set_weights(layer.get_weights())
    slope = STEEPNESS / spread
    gated.topic_gate.set_weights([slope * means.T, np.full(len(means), -slope * threshold)])
    return gated


def _sample(unseen: list[Example]) -> list[Example]:
    return [unseen[index] for index in np.random.default_rng(0).permutation(len(unseen))[:MOST_UNSEEN]]


def label_means(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[labels, H], of unit length. A label with too few rows borrows the nearest ones of other labels."""
    means = []
    for label in range(labels.max() + 1):
        members = labels == label
        if members.sum() < FEWEST_IN_MEAN:
            nearness = np.where(members, np.inf, vectors @ vectors[members].mean(axis=0))
            members = np.argsort(-nearness)[:FEWEST_IN_MEAN]
        means.append(vectors[members].mean(axis=0))
    return _unit(np.stack(means))


def min_score(predictions: list[Prediction]) -> float:
    """The threshold that keeps `KEPT` of new rows like these. The k-th lowest of n refuses k / (n + 1) of them."""
    found = np.quantile([prediction["score"] for prediction in predictions], 1 - KEPT, method="weibull")
    return float(np.floor(found * 1000) / 1000)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
