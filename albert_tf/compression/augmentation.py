"""New inputs for a teacher to answer, made by changing tokens of the user's rows."""

import dataclasses

import numpy as np

from albert_tf.tasks.features import Row, Sample
from albert_tf.text.tokenizer import SpecialIds

SWAPPED, NEIGHBOURS = 0.2, 10  # the share of tokens that become one of their nearest few
SPLICED = 0.5  # the share of rows of which up to half is overwritten by other text


def augment(samples: list[Sample], words: np.ndarray, special: SpecialIds, amount: float, seed: int) -> list[Sample]:
    """About `amount` times as many tokens as `samples` has. `words` holds each token's embedding.

    Rows keep their length and special tokens, so this suits every task. Long rows are drawn more often.
    """
    is_ordinary = ~np.isin(np.arange(len(words)), special)
    text = np.concatenate([row.ids for sample in samples for row in sample.rows])
    text = text[is_ordinary[text]]
    if not amount or not len(text):
        return []
    rng, nearest = np.random.default_rng(seed), _nearest(words, np.unique(text), np.flatnonzero(is_ordinary))

    def changed(row: Row) -> Row:
        ids = np.array(row.ids)
        places = np.flatnonzero(is_ordinary[ids])
        if rng.random() < SPLICED:
            count = rng.integers(len(places) // 2 + 1)
            start, source = rng.integers(len(places) - count + 1), rng.integers(len(text) - count + 1)
            ids[places[start : start + count]] = text[source : source + count]
        places = places[rng.random(len(places)) < SWAPPED]
        ids[places] = nearest[ids[places], rng.integers(nearest.shape[1], size=len(places))]
        return dataclasses.replace(row, ids=ids.tolist())

    sizes = _sizes(samples)
    drawn = rng.choice(len(samples), augmented_count(samples, amount), p=sizes / sizes.sum())
    return [Sample([changed(row) for row in samples[index].rows]) for index in drawn]


def augmented_count(samples: list[Sample], amount: float) -> int:
    sizes = _sizes(samples)
    return round(amount * sizes.sum() / (sizes @ (sizes / sizes.sum())))


def _sizes(samples: list[Sample]) -> np.ndarray:
    return np.array([sum(len(row.ids) for row in sample.rows) for sample in samples], float)


def _nearest(words: np.ndarray, used: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each used token, the closest by cosine; it is one of them itself."""
    units = words / (np.linalg.norm(words, axis=1, keepdims=True) + 1e-12)
    count = min(NEIGHBOURS, len(candidates))
    nearest = np.zeros((len(words), count), np.int32)
    for ids in np.array_split(used, len(used) // 256 + 1):
        cosines = units[ids] @ units[candidates].T
        nearest[ids] = candidates[np.argpartition(cosines, -count)[:, -count:]]
    return nearest
