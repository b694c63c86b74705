"""`review --model`: the unlabelled texts that are most worth labelling."""

import random
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from albert_tf.core.errors import AlbertError, note
from albert_tf.runtime.predictor import Predictor
from albert_tf.runtime.progress import Meter
from albert_tf.tables.rows import Record
from albert_tf.tasks.features import Example

MOST_READ = 10_000  # texts; a larger file is sampled


def next_rows(model: Predictor, texts: list[Example], count: int) -> list[Record]:
    """Returns up to `count` texts, each with the model's prediction as its `label`, in the order of the labels."""
    task, distinct = model.definition, list({text.key: text for text in reversed(texts)}.values())[::-1]
    pool = random.Random(0).sample(distinct, MOST_READ) if len(distinct) > MOST_READ else distinct
    pool = [text for text, known in zip(pool, model.trained_rows().had_labels(task, pool), strict=True) if not known]
    if not pool:
        raise AlbertError(f"{model.name} has a label for every one of these texts already")
    if len(pool) < count:
        note(f"Only {len(pool):,} different texts have no label yet")
    with Meter("Reading the texts", sum(len(task.rows(text)[0].ids) for text in pool)).shown() as meter:
        scores = np.array([list(each["scores"].values()) for each in model.run(pool, meter)], np.float32)
    chosen = sorted(unsure_and_varied(scores, count), key=lambda place: scores[place].argmax())
    return [{"text": pool[place].text, "label": task.card.labels[scores[place].argmax()]} for place in chosen]


def unsure_and_varied(scores: np.ndarray, count: int) -> list[int]:
    """Returns the indices of up to `count` texts that the model is unsure of and that differ from each other.

    `scores` is [texts, labels]. The texts are clustered by their scores, and the text nearest to each centre is chosen.
    A text weighs more in the clustering if its two best labels are close, and if it is likely to be on topic.
    """
    if len(scores) <= count:
        return list(range(len(scores)))
    shares = normalize(scores, "l1")
    second, best = np.sort(shares, axis=1)[:, -2:].T
    weights = (1 - (best - second)) ** 2 * scores.sum(axis=1) + 1e-6
    with warnings.catch_warnings(action="ignore"):  # KMeans warns if it has fewer distinct points than clusters
        distances = KMeans(count, n_init=1, random_state=0).fit_transform(np.sqrt(shares), sample_weight=weights)
    chosen: list[int] = []
    for to_centre in distances.T:
        to_centre[chosen] = np.inf
        chosen.append(int(to_centre.argmin()))
    return chosen
