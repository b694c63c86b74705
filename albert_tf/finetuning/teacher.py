"""A better sentence encoder teaches the ALBERT: its vectors and its answers, on the rows and on mixed copies."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from albert_tf.finetuning.guessed_labels import with_guessed_labels
from albert_tf.finetuning.linear import Affine, Classes, ridge
from albert_tf.finetuning.probe import FrozenEncoder, Probe
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample

DROPPED_WORDS = 0.1
REAL_COPIES, COPIES_FOR_HEAD = 2, 2  # of each row: itself in teaching, and mixed ones for the last head
HEAD_PENALTY = 10.0  # of the teacher's head
MAP_PENALTY = 0.05  # as a share of the features' sum of squares


@dataclass(frozen=True)
class Lessons:
    samples: list[Sample]  # with `teacher_vector` and `teacher_scores`
    to_teacher: Affine  # from the student's state to the teacher's vector, fitted before any step
    head: Affine  # from that vector to logits


def prepare_lessons(
    teacher: FrozenEncoder, student: FrozenEncoder, rows: list[Example], unlabelled: list[Example], count: int
) -> Lessons:
    """`count` samples: the labelled rows, then the user's other text, then mixed copies."""
    task = student.definition
    room = max(count - REAL_COPIES * len(rows), 0)
    unlabelled = unlabelled[:room]
    others = unlabelled + mixed_copies(rows, room - len(unlabelled), np.random.default_rng(student.seed))
    vectors = _vectors(teacher, rows, others)
    labelled = _labelled(task, vectors, rows, len(unlabelled))
    head = labelled.refit(HEAD_PENALTY)
    scores = softmax(head(vectors), axis=1)
    scores[: len(rows)] = (scores[: len(rows)] + np.eye(labelled.width)[labelled.targets[: len(rows)]]) / 2

    to_teacher = ridge(student.pooled(rows), vectors[: len(rows)], MAP_PENALTY)
    samples = [_sample(task, *each) for each in zip(rows + others, vectors, scores, strict=True)]
    return Lessons(samples + samples[: len(rows)] * (REAL_COPIES - 1), to_teacher, head)


def taught_head(
    teacher: FrozenEncoder,
    student: FrozenEncoder,
    rows: list[Example],
    unlabelled: list[Example],
    copies: list[Example],
) -> Probe:
    """The mean of two heads: the teacher's, read through the tuned student, and the student's own for these rows.

    The unlabelled texts and the mixed copies make the first fit far better.
    """
    vectors = _vectors(teacher, rows, unlabelled + copies)
    labelled = _labelled(student.definition, vectors, rows, len(unlabelled))
    logits = labelled.refit(HEAD_PENALTY)(vectors)

    def fit(features: np.ndarray) -> Affine:
        taught = ridge(features, logits, MAP_PENALTY)
        own = replace(labelled, features=features[: len(labelled.targets)]).refit()
        return Affine(taught.kernel + own.kernel, taught.bias + own.bias).times(0.5)

    return student.head_by(rows + unlabelled + copies, fit)


def _vectors(teacher: FrozenEncoder, rows: list[Example], others: list[Example]) -> np.ndarray:
    """Of both, centred on the rows and of one length, with unit variance."""
    vectors = teacher.pooled(rows + others, "mean")
    vectors = vectors - vectors[: len(rows)].mean(0)
    return vectors * (np.sqrt(vectors.shape[1]) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))


def _labelled(task: Task, vectors: np.ndarray, rows: list[Example], unlabelled: int) -> Classes:
    """What a head is fitted to. The first vectors are those of the rows, and the next of so many real texts."""
    labels = np.array([task.label_ids[row.target] for row in rows])
    known = Classes(vectors[: len(rows)], labels, np.ones(len(rows)), len(task.card.labels))
    texts = vectors[len(rows) : len(rows) + unlabelled]
    return with_guessed_labels(known, texts, known.refit(HEAD_PENALTY)(texts)) if unlabelled else known


def open_teacher(name: str, task: Task, seed: int) -> FrozenEncoder:
    """With its own vocabulary and prefix."""
    source = ModelFolder.open(name)
    own = type(task)(source.tokenizer(), task.card).with_card(prefixes=source.card.prefixes)
    return FrozenEncoder.of(source, own, [], seed, "float32")


def _sample(task: Task, example: Example, vector: np.ndarray, scores: np.ndarray) -> Sample:
    return Sample(task.rows(example), {"teacher_vector": vector, "teacher_scores": scores})


def mixed_copies(rows: list[Example], count: int, rng: np.random.Generator) -> list[Example]:
    """The start of one row and the end of another, of the same label half the time, with some words dropped."""
    by_label = defaultdict[str, list[Example]](list)
    for row in rows:
        by_label[row.target].append(row)
    copies = []
    for _ in range(count):
        first = rows[rng.integers(len(rows))]
        partners = by_label[first.target] if rng.random() < 0.5 else rows
        start, end, cut = first.text.split(), partners[rng.integers(len(partners))].text.split(), rng.random()
        words = start[: round(cut * len(start))] + end[round(cut * len(end)) :]
        copies.append(Example(" ".join(word for word in words if rng.random() > DROPPED_WORDS) or first.text))
    return copies
