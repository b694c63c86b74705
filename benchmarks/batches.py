"""The batches that every contender is timed on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import median_seconds

Arrays = dict[str, np.ndarray]


def input_batch(size: int, length: int, vocabulary: int) -> Arrays:
    ids = np.random.default_rng(0).integers(5, vocabulary, (size, length), np.int32)
    return {"ids": ids, "mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)}


def classification_batch(size: int, length: int, vocabulary: int) -> Arrays:
    return {**input_batch(size, length, vocabulary), "label": np.arange(size, dtype=np.int32) % 2}


def pretraining_batch(size: int, length: int, vocabulary: int) -> Arrays:
    batch, random, count = input_batch(size, length, vocabulary), np.random.default_rng(1), round(0.15 * length)
    positions = np.sort([1 + random.permutation(length - 1)[:count] for _ in range(size)]).astype(np.int32)
    words = np.take_along_axis(batch["ids"], positions, axis=1)
    np.put_along_axis(batch["ids"], positions, 4, axis=1)
    targets = {"positions": positions, "words": words, "swapped": np.arange(size, dtype=np.int32) % 2}
    return {**batch, **targets, "word_weights": np.ones(words.shape, np.float32), "weight": np.ones(size, np.float32)}


def padded(rows: list[list[int]]) -> Arrays:
    """A classification batch of real rows."""
    ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], np.int32)
    return {**classification_batch(len(ids), ids.shape[1], 6), "ids": ids, "mask": (ids > 0).astype(np.int32)}


def spread(plan: list[list[list[int]]], count: int = 8) -> list[list[list[int]]]:
    """Batches at even quantiles of padded length, which stand for the whole epoch."""
    plan = sorted(plan, key=lambda rows: max(map(len, rows)))
    return [plan[(2 * index + 1) * len(plan) // (2 * count)] for index in range(count)]


def workload(kind: str, vocabulary: int, plan: list[list[list[int]]] | None) -> list[Arrays]:
    if plan:
        return list(map(padded, plan))
    return [pretraining_batch(8, 128, vocabulary) if kind == "pretrain" else classification_batch(16, 64, vocabulary)]


def tokens_per_second(step: Callable[[Arrays], Any], batches: list[Arrays]) -> float:
    """Padding does not count. Every shape is run once before it is timed."""
    seconds = median_seconds(lambda: [step(batch) for batch in batches], 1 if batches[1:] else 4)
    return float(sum(batch["mask"].sum() for batch in batches) / seconds)
