"""A student beside its teacher, on rows that neither has seen: never ones that only the teacher has."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from albert_tf.compression import tradeoff
from albert_tf.compression.plan import CompressPlan, Given
from albert_tf.fitting.splits import HELD_OUT_MOST
from albert_tf.runtime.predictor import load
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.text.tokenizer import Span

LEFT_OUT = 0.3  # of the words of a changed copy
COPIES = 2  # of each row, at most
ON_COPIES = "points_lost_on_copies"  # a key of the run's record that is too rough to show


class Compared(NamedTuple):
    examples: list[Example]
    said: str  # what they are
    are_new: bool  # or only changed copies, whose score is not that of new text


def compared_rows(given: Given, plan: CompressPlan, seen: TrainedRows) -> Compared:
    """`seen` has the rows of both models."""
    rows = given.eval_examples if plan.uses_eval else [given.examples[index] for index in plan.held_out]
    if new := list(itertools.compress(rows, seen.unseen(given.task, rows))):
        said = f"{len(new):,} {'rows of --eval' if plan.uses_eval else 'held-out rows'}"
        said += (
            " that neither model was trained on"
            if seen.complete
            else ", which the teacher may have seen: it has no record"
        )
        said += f"; {len(rows) - len(new):,} more were trained on, and are left out" * (len(new) < len(rows))
        return Compared(new, said, True)
    copies = changed_copies(given.task, [given.examples[index] for index in plan.trained], plan.recipe.seed)
    changed = f"{len(copies):,} copies of training rows, with {LEFT_OUT:.0%} of the words left out"
    return Compared(copies, f"{changed}; for a true score, give new rows as --eval", False)


class Comparison:
    """The teacher is run once, however many students are tried."""

    def __init__(self, given: Given, compared: Compared, work: Path) -> None:
        self.teacher, self.scorer, self.compared, self.work = given.source, given.task.scorer, compared, work
        self.metric = self.scorer.metric_for(compared.examples)
        self.has_speedup = bool(given.options.speedup)
        self.shown = self.metric if compared.are_new else "agreement"

    @functools.cached_property
    def _teachers_answers(self) -> list[Prediction]:
        return load(self.teacher.path).run_scored(self.compared.examples)

    @functools.cached_property
    def _teachers_line(self) -> dict[str, Any]:
        return self._measured(self.teacher.path, "teacher")[0]

    def _measured(self, folder: Path, name: str) -> tuple[dict[str, Any], list[Prediction]]:
        """Its line of the table, and its answers."""
        figures, answers = tradeoff.measure(folder, self.work / f"{name}.tflite", self.compared.examples)
        shown = self._score(answers) if self.compared.are_new else self._agreement(answers)
        return {"int8 file": name, self.shown: shown, **figures}, answers

    def _agreement(self, answers: list[Prediction]) -> float:
        return float(np.mean(list(map(self.scorer.agree, self._teachers_answers, answers))))

    def _score(self, answers: list[Prediction]) -> float:
        return self.scorer.score(self.compared.examples, answers)[self.metric]

    def with_student(self, folder: Path) -> dict[str, Any]:
        """The keys of the result. The student is scored in int8, and the teacher as it was trained."""
        teacher, (student, answers) = self._teachers_line, self._measured(folder, "student")
        student["speedup"] = teacher["ms"] / student["ms"]
        tradeoff.plot(folder / "tradeoff.png", {"teacher": teacher, "student": student}, self.shown)
        before = self._score(self._teachers_answers)
        after = self._score(answers)
        scores = {f"teacher_{self.metric}": before, self.metric: after, "points_lost": 100 * (before - after)}
        if not self.compared.are_new:  # only a --speedup that the user gave is judged by the copies' labels
            scores = (scores if self.has_speedup else {ON_COPIES: scores["points_lost"]}) | {
                "agreement": student["agreement"]
            }
        figures = {"speedup": student["speedup"], "table": [teacher, student]}
        return {"examples": len(self.compared.examples), **scores, **figures}


def changed_copies(task: Task, examples: list[Example], seed: int) -> list[Example]:
    """Whole rows would be no test, as both models know them by heart. The student's augmentation leaves no word out."""
    rng, copies = np.random.default_rng(seed), []
    for index in np.tile(rng.permutation(len(examples)), COPIES)[:HELD_OUT_MOST]:
        example = examples[index]
        keep, keep_b = task.target_spans(example)
        text, text_b = _blanked(example.text, keep, rng), example.text_b and _blanked(example.text_b, keep_b, rng)
        copies.append(dataclasses.replace(example, text=text, text_b=text_b))
    return copies


def _blanked(text: str, keep: Sequence[Span], rng: np.random.Generator) -> str:
    """Spaces take the words' places, so that the targets' offsets still hold."""

    def blank(word: re.Match[str]) -> str:
        is_target = any(start < word.end() and word.start() < end for start, end in keep)
        return word[0] if is_target or rng.random() >= LEFT_OUT else " " * len(word[0])

    changed = re.sub(r"\S+", blank, text)
    return changed if changed.strip() else text
