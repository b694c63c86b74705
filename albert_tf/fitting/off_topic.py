"""Gives low scores to text that fits no label. The user need not supply examples of such text.

A softmax only says which label fits best. So the model also learns a background class, from generated junk and from the
model-written texts in `background.txt`. The gate is the probability that a text is not in that class. Every score is
multiplied by the gate.
"""

import dataclasses
import random
import string
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.heads import standardiser, without_background
from albert_tf.fitting.linear import Affine, Classes
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import weights_by_name
from albert_tf.tasks.features import Example, PerToken, Prediction, Sample

KEPT = 0.95  # the share of on-topic examples that `min_score` keeps
KEPT_BY_FOLDS = 0.9  # the same after cross-validation; the saved model has seen more examples, so it keeps more
BACKGROUND_KEPT = 0.15  # the share of background texts that `min_score` keeps when no example can be scored
HIGHEST_MIN_SCORE = 0.5  # easy examples would give a higher threshold, which refuses answers that are probably right
HALVED = 0.04  # the gate may halve the scores of at most this share of unseen on-topic examples
# A background text counts as on topic if it is nearer to an example than this share of the examples are to their own
# nearest neighbour.
NEAR = 0.3
# At least this share of the background counts as on topic. NEAR alone is not enough, since examples that were made from
# templates are very near to each other.
LEAST_LEFT_OUT = 0.05
JUNK, FIRST_WORDS, EMPTY = 150, 130, 20  # texts of each kind
TEXTS = Path(__file__).with_name("background.txt")


def background_texts() -> list[str]:
    """Returns the written texts, the first words of some of them, junk and empty texts, in a fixed random order."""
    rng, written = random.Random(0), TEXTS.read_text(encoding="utf-8").splitlines()
    first_words = [" ".join(text.split()[: rng.randint(1, 2)]) for text in rng.sample(written, FIRST_WORDS)]
    texts = written + first_words + [_junk(rng) for _ in range(JUNK)] + [""] * EMPTY
    return rng.sample(texts, len(texts))


def _junk(rng: random.Random) -> str:
    letters = string.ascii_lowercase
    alphabet = rng.choice([letters, letters, rng.choice(letters), string.digits, string.punctuation])
    return " ".join("".join(rng.choices(alphabet, k=rng.randint(1, 8))) for _ in range(rng.choice([1, 1, 2, 3])))


def background(encoder: FrozenEncoder, real: list[Sample]) -> list[Sample]:
    """Returns the samples of the background class, without those that are on the topic of the `real` samples."""
    task, texts = encoder.task, background_texts()
    targets = {"label": len(task.card.labels), "weight": 1.0} | ({"tags": PerToken()} if task.has_slots else {})
    samples = [Sample(task.rows(Example(text))[:1], targets) for text in texts]
    centre = encoder.pooled(samples).mean(axis=0)
    rows, others = (normalize(x - centre) for x in (np.unique(encoder.pooled(real), axis=0), encoder.pooled(samples)))
    to_another_row = (rows @ rows.T - 2 * np.eye(len(rows))).max(axis=1)
    to_a_row = (others @ rows.T).max(axis=1)
    is_far = to_a_row < min(np.quantile(to_another_row, NEAR), np.quantile(to_a_row, 1 - LEAST_LEFT_OUT))
    return [sample for sample, text, far in zip(samples, texts, is_far, strict=True) if far or not text]


def fit_gate(encoder: FrozenEncoder, real: list[Sample], background: list[Sample]) -> None:
    """Fits the model's gate. For each label, the gate gives that label's logit minus the background's."""
    samples = real + background
    vectors, labels = normalize(encoder.pooled(samples)), np.array([sample.targets["label"] for sample in samples])
    weights = np.repeat([1.0, min(len(real) / len(background), 1.0)], [len(real), len(background)])
    standardising = standardiser(vectors, weights)
    head = Classes(standardising(vectors), labels, weights, len(encoder.task.card.labels) + 1).fit()
    gate = standardising.then(without_background(head, encoder.task))
    encoder.model.topic_gate.set_weights([gate.kernel, gate.bias])


def gate_logits(encoder: FrozenEncoder, examples: list[Example]) -> np.ndarray:
    gate = Affine(*encoder.model.topic_gate.get_weights())
    return gate(normalize(encoder.pooled([Sample(encoder.task.rows(each)[:1]) for each in examples]))).max(axis=1)


def gate_shift(logits_of_new_rows: np.ndarray) -> float:
    """Returns the shift to add to the gate's logits.

    The gate was fitted to examples that the model was trained on, so it is too strict on unseen examples.
    """
    return max(-float(np.quantile(logits_of_new_rows, HALVED)), 0.0)


def shift_gate(model: TaskModel, shift: float) -> None:
    model.topic_gate.bias.assign_add(shift)


def with_gate(model: TaskModel) -> TaskModel:
    """Returns the model with a gate added. The gate still has to be fitted."""
    card = dataclasses.replace(model.card, off_topic=True)
    gated = type(model)(model.config, card, model.backbone, dtype=model.dtype_policy)
    weights = weights_by_name(gated)
    for name, weight in weights_by_name(model).items():
        weights[name].assign(weight)
    return gated


def min_score(predictions: list[Prediction], kept: float = KEPT) -> float:
    """Returns the score threshold that keeps the share `kept` of predictions like these.

    It uses the Weibull quantile, because the k-th lowest of n scores refuses k / (n + 1) of new predictions.
    """
    found = np.quantile([prediction["score"] for prediction in predictions], 1 - kept, method="weibull")
    return min(float(np.floor(found * 1000) / 1000), HIGHEST_MIN_SCORE)
