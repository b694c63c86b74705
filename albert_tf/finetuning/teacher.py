"""A better sentence encoder teaches the ALBERT: its vectors and its answers, on the rows and on mixed copies."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from albert_tf.finetuning.guessed_labels import with_guessed_labels
from albert_tf.finetuning.linear import Affine, Classes, ridge
from albert_tf.finetuning.probe import FrozenEncoder, Probe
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


class Unlabelled(NamedTuple):
    """The user's other text. The teacher reads all of it, and the slower student only the first texts."""

    texts: list[Example]
    room: int  # for how many the run has steps

    @property
    def taught(self) -> list[Example]:
        return self.texts[: self.room]


def prepare_lessons(
    teacher: FrozenEncoder, student: FrozenEncoder, rows: list[Example], unlabelled: Unlabelled, count: int
) -> Lessons:
    """`count` samples: the labelled rows, then the user's other text, then mixed copies."""
    task, room = student.definition, max(count - REAL_COPIES * len(rows), 0)
    others = unlabelled.taught[:room]
    others += mixed_copies(rows, room - len(others), np.random.default_rng(student.seed))
    vectors, head = _vectors(teacher, rows, others), _labelled(teacher, rows, unlabelled.texts).refit(HEAD_PENALTY)
    labels = [task.label_ids[row.target] for row in rows]
    scores = softmax(head(vectors), axis=1)
    scores[: len(rows)] = (scores[: len(rows)] + np.eye(len(task.card.labels))[labels]) / 2

    to_teacher = ridge(student.pooled(rows), vectors[: len(rows)], MAP_PENALTY)
    samples = [_sample(task, *each) for each in zip(rows + others, vectors, scores, strict=True)]
    return Lessons(samples + samples[: len(rows)] * (REAL_COPIES - 1), to_teacher, head)


def taught_head(
    teacher: FrozenEncoder, student: FrozenEncoder, rows: list[Example], unlabelled: Unlabelled, copies: list[Example]
) -> Probe:
    """The mean of two heads: the teacher's, read through the tuned student, and the student's own for these rows.

    The unlabelled texts and the mixed copies make the first fit far better.
    """
    others = unlabelled.taught + copies
    logits = _labelled(teacher, rows, unlabelled.texts).refit(HEAD_PENALTY)(_vectors(teacher, rows, others))
    labelled = _labelled(teacher, rows, unlabelled.taught)

    def fit(features: np.ndarray) -> Affine:
        taught = ridge(features, logits, MAP_PENALTY)
        own = replace(labelled, features=features[: len(labelled.targets)]).refit()
        return Affine(taught.kernel + own.kernel, taught.bias + own.bias).times(0.5)

    return student.head_by(rows + others, fit)


def _vectors(teacher: FrozenEncoder, rows: list[Example], others: list[Example]) -> np.ndarray:
    """Of both, centred on the rows and of one length, with unit variance."""
    vectors = teacher.pooled(rows + others, "mean")
    vectors = vectors - vectors[: len(rows)].mean(0)
    return vectors * (np.sqrt(vectors.shape[1]) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))


def _labelled(teacher: FrozenEncoder, rows: list[Example], texts: list[Example]) -> Classes:
    """The teacher's vectors of both, with the rows' labels and a guess for each text."""
    task, (of_rows, of_texts) = teacher.definition, np.split(_vectors(teacher, rows, texts), [len(rows)])
    labels = np.array([task.label_ids[row.target] for row in rows])
    known = Classes(of_rows, labels, np.ones(len(rows)), len(task.card.labels))
    return with_guessed_labels(known, of_texts, known.refit(HEAD_PENALTY)(of_texts)) if texts else known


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
