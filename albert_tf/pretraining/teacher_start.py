"""Initializes a student from its teacher. The student takes words for its vocabulary, and its embeddings."""

import random
import string
from typing import Any

import numpy as np

from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.text.tokenizer import Tokenizer

WORD_COPIES = 4  # copies of each of the teacher's words that are added to the vocabulary's training text
# Each punctuation mark is added once per this many sentences. That makes " ," one token instead of two.
SENTENCES_PER_SIGN = 60
ASCII = string.ascii_letters + string.digits + string.punctuation
WORD_SCALE, POSITION_SCALE = 0.05, 0.015  # the root mean squares of the initial embeddings


def vocabulary_text(sentences: list[str], teacher: Tokenizer) -> list[str]:
    """Returns extra text for training the vocabulary, so that the teacher's whole words become the student's too.

    The text has copies of those words, the ASCII characters and punctuation. Only words that the sentences use are
    added, since most words of a multilingual teacher belong to other languages.
    """
    used = np.zeros(len(teacher), bool)
    for ids in teacher.encode_many(sentences):
        used[ids] = True
    words = teacher.whole_words(np.flatnonzero(used).tolist())
    signs = list(string.punctuation) * (len(sentences) // SENTENCES_PER_SIGN)
    added = words * WORD_COPIES + list(ASCII) + signs
    return random.Random(0).sample(added, len(added))  # shuffled, since long repeats make the trainer very slow


def start_from_teacher(
    student: AlbertBackbone, tokenizer: Tokenizer, teacher: AlbertBackbone, teacher_tokenizer: Tokenizer, seed: int
) -> None:
    """Initializes the student's embeddings from the teacher's.

    Each token starts as the mean embedding of the teacher's tokens that spell it, reduced to the student's width.
    """
    ours, theirs, table = student.embeddings, teacher.embeddings, np.asarray(teacher.embeddings.words)
    spellings = [_spelling(token, tokenizer, teacher_tokenizer) for token in tokenizer.all_tokens]
    for own, other in zip(tokenizer.special, teacher_tokenizer.special, strict=True):
        spellings[own] = [other]
    _assign_reduced(ours.words, np.stack([table[ids].mean(0) for ids in spellings]), WORD_SCALE)
    if hasattr(ours, "positions") and hasattr(theirs, "positions"):
        _assign_reduced(ours.positions, np.asarray(theirs.positions)[: ours.positions.shape[0]], POSITION_SCALE)
    if student.config.has_segments:
        ours.segments.assign(np.zeros(ours.segments.shape, np.float32))
    if student.config.projects:
        narrow, wide = sorted(shape := student.projection.kernel.shape)
        kernel = np.linalg.qr(np.random.default_rng(seed).normal(size=(wide, narrow)))[0] * (wide / narrow) ** 0.5
        student.projection.kernel.assign(kernel if kernel.shape == shape else kernel.T)


def _spelling(token: str, tokenizer: Tokenizer, teacher: Tokenizer) -> list[int]:
    """Returns the teacher's ids that spell a student's token.

    A token that continues a word gets the teacher's matching continuation token, if there is one.
    """
    text = tokenizer.plain_text(token)
    if not tokenizer.starts_word(token) and (found := teacher.word_endings.get(text)) is not None:
        return [found]
    return [id_ for id_ in teacher.encode(text) if id_ != teacher.bare_space] or [teacher.special.unk]


def _assign_reduced(weight: Any, vectors: np.ndarray, scale: float) -> None:
    """Assigns the principal components of `vectors` to `weight`. Rows and columns beyond them stay random."""
    centred = vectors - vectors.mean(0)
    directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : weight.shape[1]]
    reduced, table = centred @ directions, weight.numpy()
    table[: len(reduced), : reduced.shape[1]] = reduced * scale / max(np.sqrt(np.mean(reduced**2)), 1e-12)
    weight.assign(table)
