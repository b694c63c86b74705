"""Which labels of a file are probably wrong, by heads that did not see the row."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from albert_tf.core.errors import note
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.repeats import wordings

DOUBTFUL, VERY_DOUBTFUL = 0.1, 0.97  # scores from which `review` lists a row, and `finetune` speaks of it
WRONG_ODDS = 0.05  # of a label, before its text is read


@dataclass(frozen=True)
class Judgement:
    example: Example
    given: tuple[str, ...]
    suggested: tuple[str, ...]
    score: float  # the probability that the given labels are wrong, and the suggested ones right


def labels_of(task: Task, example: Example) -> tuple[str, ...]:
    return tuple(sorted(task.scorer.label_counts([example])))


def judge(encoder: FrozenEncoder, examples: list[Example]) -> list[Judgement]:
    """The rows for which other labels are likelier than their own, the worst first.

    A label that only one text has cannot be judged: no head that knows it has not seen that text.
    """
    task, logits = encoder.definition, encoder.unseen_logits(examples)
    given = [labels_of(task, example) for example in examples]
    texts = defaultdict[str, set[tuple[str, ...]]](set)
    for example, labels in zip(examples, given, strict=True):
        for label in labels:
            texts[label].add(example.key)
    can_judge = np.array([len(texts[label]) > 1 for label in task.card.labels])
    found = []
    for example, labels, row in zip(examples, given, logits, strict=True):
        marks = np.zeros(len(row), bool)
        marks[[task.label_ids[label] for label in labels]] = True
        if task.has_thresholds:  # each label stands alone, so the changes add up
            best = np.where(can_judge, row > 0, marks)
            evidence = abs(row[best != marks]).sum()
        else:
            best = np.arange(len(row)) == row.argmax() if can_judge[marks].all() else marks
            evidence = row[best][0] - row[marks][0] - np.log(len(row) - 1)  # a slip may land on any other label
        if (best != marks).any():
            suggested = tuple(sorted(task.card.labels[index] for index in np.flatnonzero(best)))
            found.append(Judgement(example, labels, suggested, float(expit(evidence + np.log(WRONG_ODDS)))))
    return sorted(found, key=lambda judgement: -judgement.score)


def conflicts(task: Task, examples: list[Example]) -> list[list[Example]]:
    """Each set of copies of a text that do not all have the same labels."""
    copies = defaultdict[tuple[str, ...], list[Example]](list)
    for example, text in zip(examples, wordings(task, examples), strict=True):
        copies[text].append(example)
    return [rows for rows in copies.values() if len({labels_of(task, row) for row in rows}) > 1]


def mention_doubts(encoder: FrozenEncoder, examples: list[Example], command: str) -> None:
    """One line, if `review` has something to show for these examples. The encoder's own are judged."""
    doubted = sum(judgement.score >= VERY_DOUBTFUL for judgement in judge(encoder, encoder.examples))
    conflicting = len(conflicts(encoder.definition, examples))
    found = [f"the labels of {doubted:,} or more rows look wrong"] * (doubted > 1)  # a clean file may have one
    found += [f"{conflicting:,} texts have copies with different labels"] * bool(conflicting)
    if found:
        note(f"Worth a look: {', and '.join(found)}. To list them: {command}")
