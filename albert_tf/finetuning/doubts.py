"""Finds the labels that are probably wrong. Each example is judged by a head that was not trained on it."""

import itertools
import os
import shlex
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from albert_tf.core.errors import note
from albert_tf.finetuning.given import Given
from albert_tf.finetuning.scoring import Answers
from albert_tf.options.training import FinetuneOptions
from albert_tf.tables.columns import Columns
from albert_tf.tasks import REVIEWED_TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.scoring.repeats import is_first_copy, wordings

# `review` lists an example whose score reaches the first value. `finetune` mentions those that reach the second.
DOUBTFUL, VERY_DOUBTFUL = 0.1, 0.97
WRONG_ODDS = 0.05  # the prior odds that a label is wrong


@dataclass(frozen=True)
class Judgement:
    example: Example
    given: tuple[str, ...]
    suggested: tuple[str, ...]
    score: float  # the probability that the given labels are wrong, and the suggested ones right


def labels_of(task: Task, example: Example) -> tuple[str, ...]:
    return tuple(sorted(task.scorer.label_counts([example])))


def judge(task: Task, examples: list[Example], logits: np.ndarray) -> list[Judgement]:
    """Returns the examples for which other labels are likelier than their own, the most doubtful first.

    Each example's `logits` come from a head that was not trained on it. So a label that only one text has cannot be
    judged.
    """
    given = [labels_of(task, example) for example in examples]
    texts = task.scorer.label_counts(list(itertools.compress(examples, is_first_copy(task, examples))))
    can_judge = np.array([texts[label] > 1 for label in task.card.labels])
    found = []
    for example, labels, row in zip(examples, given, logits, strict=True):
        marks = np.zeros(len(row), bool)
        marks[[task.label_ids[label] for label in labels]] = True
        if task.has_thresholds:  # multilabel: the labels are independent, so their evidence adds up
            best = np.where(can_judge, row > 0, marks)
            evidence = abs(row[best != marks]).sum()
        else:
            best = np.arange(len(row)) == row.argmax() if can_judge[marks].all() else marks
            evidence = row[best][0] - row[marks][0] - np.log(len(row) - 1)  # a mistake may give any other label
        if (best != marks).any():
            suggested = tuple(sorted(task.card.labels[index] for index in np.flatnonzero(best)))
            found.append(Judgement(example, labels, suggested, float(expit(evidence + np.log(WRONG_ODDS)))))
    return sorted(found, key=lambda judgement: -judgement.score)


def conflicts(task: Task, examples: list[Example]) -> list[list[Example]]:
    """Returns each group of examples that have the same text but do not all have the same labels."""
    copies = defaultdict[tuple[str, ...], list[Example]](list)
    for example, text in zip(examples, wordings(task, examples), strict=True):
        copies[text].append(example)
    return [rows for rows in copies.values() if len({labels_of(task, row) for row in rows}) > 1]


def mention_doubts(given: Given, answers: Answers) -> None:
    """Prints one line if `review` would find something. Only the scored examples of --train are judged."""
    task = given.task
    if task.name not in REVIEWED_TASKS:
        return
    examples = [example for part in answers.logits for example in part.examples]
    judgements = judge(task, examples, answers.gain * np.concatenate([part.values for part in answers.logits]))
    own = set(map(id, given.examples))
    doubted = sum(each.score >= VERY_DOUBTFUL and id(each.example) in own for each in judgements)
    found = []
    if doubted > 1:  # even a clean file may have one doubtful label
        found.append(f"the labels of {doubted:,} or more rows look wrong")
    if conflicting := len(conflicts(task, given.examples)):
        found.append(f"{conflicting:,} texts have copies with different labels")
    if found:
        note(f"Worth a look: {', and '.join(found)}. To list them: {_review_command(given.options)}")


def _review_command(options: FinetuneOptions) -> str:
    paths = options.train if isinstance(options.train, list | tuple) else [options.train]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return f"albert_tf.review(rows, task={options.task!r})"
    flags = ["--task", options.task]
    for role, name in Columns.of(options.columns).given.items():
        flags += [f"--{role.replace('_', '-')}-column", str(name)]
    return shlex.join(["albert-tf", "review", "--train", *map(str, paths), *flags, "--out", "doubtful.csv"])
