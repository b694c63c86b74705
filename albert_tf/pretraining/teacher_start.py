"""What a new model takes from its teacher before any step: words for its vocabulary, and its embedding."""

import random
import string
from typing import Any

import numpy as np

from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.text.tokenizer import Tokenizer

WORD_COPIES = 4  # that are added to the text from which the vocabulary is trained
SENTENCES_PER_SIGN = 60  # a copy of each sign for this many sentences makes " ," one token, and not two
ASCII = string.ascii_letters + string.digits + string.punctuation
WORD_SCALE, POSITION_SCALE = 0.05, 0.015  # root mean squares


def vocabulary_text(sentences: list[str], teacher: Tokenizer) -> list[str]:
    """More copies of the words that the teacher has whole, so that the student has them whole too.

    Only words that the sentences use are added, since a multilingual teacher's are mostly of other languages.
    """
    used = np.zeros(len(teacher), bool)
    for ids in teacher.encode_many(sentences):
        used[ids] = True
    words = teacher.whole_words(np.flatnonzero(used).tolist())
    signs = list(string.punctuation) * (len(sentences) // SENTENCES_PER_SIGN)
    added = words * WORD_COPIES + list(ASCII) + signs
    return random.Random(0).sample(added, len(added))  # long repeats would slow the trainer to a crawl


def start_from_teacher(
    student: AlbertBackbone, tokenizer: Tokenizer, teacher: AlbertBackbone, teacher_tokenizer: Tokenizer, seed: int
) -> None:
    """Each token starts as the mean of the teacher's vectors for its spelling, reduced to the student's width."""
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
    """The teacher's ids for one of our tokens. The end of a word is given its token for that, if it has one."""
    text = tokenizer.plain_text(token)
    if not tokenizer.starts_word(token) and (found := teacher.word_endings.get(text)) is not None:
        return [found]
    return [id_ for id_ in teacher.encode(text) if id_ != teacher.bare_space] or [teacher.special.unk]


def _assign_reduced(weight: Any, vectors: np.ndarray, scale: float) -> None:
    """Keeps the main directions of `vectors`. Rows and columns that they lack keep their random start."""
    centred = vectors - vectors.mean(0)
    directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : weight.shape[1]]
    reduced, table = centred @ directions, weight.numpy()
    table[: len(reduced), : reduced.shape[1]] = reduced * scale / max(np.sqrt(np.mean(reduced**2)), 1e-12)
    weight.assign(table)
