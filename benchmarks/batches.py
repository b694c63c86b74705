"""Seeded batches of random ids, for timing: every row is full, so no contender gains from padding."""

import numpy as np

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
