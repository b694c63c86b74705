"""A student's score on rows that it was not trained on, beside its teacher's."""

import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.compression import tradeoff
from albert_tf.compression.given import Given
from albert_tf.compression.plan import CompressPlan
from albert_tf.core.disk import has_json_keys, read_json
from albert_tf.runtime.predictor import load
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.features import Example, Prediction
from albert_tf.training.run_files import RECORD


@dataclass(frozen=True)
class Compared:
    """The rows that the student is scored on, and what its score is compared with."""

    examples: list[Example]
    kind: str  # of those rows
    left_out: int  # rows of that kind that repeat one which was trained on
    teacher_is_clean: bool  # whether the teacher is known to have seen none of them
    stored: dict[str, Any] | None  # the result of the teacher's own run, if its score is the one to compare with

    def describe(self, is_leaked: bool = False) -> str:
        """Returns the result's `scored_on`. `is_leaked` says that the student's score was too good to be true."""
        if not self.examples:
            return "no rows: this run was planned with none held out; evaluate the student on new ones"
        if is_leaked:
            return (
                f"no score: the student has learnt the answers to the {len(self.examples):,} {self.kind} from the "
                "teacher, which was trained on them; to see what it loses, give new rows as --eval"
            )
        said = f"{len(self.examples):,} {self.kind} that "
        if self.teacher_is_clean:
            said += "neither model was trained on"
        elif self.stored:
            said += "the student was not trained on; the teacher has seen such rows, so its score is its own run's"
        else:
            said += "the student was not trained on; the teacher may have seen them, and no run has stored its score"
        if not self.teacher_is_clean:
            said += "; the student may learn their answers from the teacher, so give new rows as --eval"
        return said + (f"; {self.left_out:,} more were trained on, and are left out" if self.left_out else "")


def compared_rows(given: Given, plan: CompressPlan) -> Compared:
    task, earlier = given.task, given.source.trained_rows()
    rows = given.eval_examples if plan.uses_eval else given.rows(plan.held_out)
    own = TrainedRows().plus(task, given.rows(plan.trained) + given.unlabelled)
    new_to_student = list(itertools.compress(rows, own.unseen(task, rows)))
    new_to_both = list(itertools.compress(new_to_student, earlier.unseen(task, new_to_student)))
    is_new = bool(new_to_both) and (plan.uses_eval or len(new_to_both) == len(new_to_student))
    examples = new_to_both if is_new else new_to_student
    stored = None
    if examples and not (is_new and (earlier.complete or plan.uses_eval)):
        stored = _stored_result(given.source.path, task.scorer.metric_for(examples))
    kind = "rows of --eval" if plan.uses_eval else "held-out rows"
    return Compared(examples, kind, len(rows) - len(examples), is_new and earlier.complete, stored)


def _stored_result(folder: Path, metric: str) -> dict[str, Any] | None:
    result = read_json(folder / RECORD)["result"] if has_json_keys(folder / RECORD, "result") else None
    return result if isinstance(result, dict) and isinstance(result.get(metric), float) else None


class Comparison:
    """The teacher is run once, however many students are tried."""

    def __init__(self, given: Given, compared: Compared, work: Path) -> None:
        self.teacher, self.scorer, self.compared, self.work = given.source, given.task.scorer, compared, work
        self.quantize = given.options.quantize or "int8"

    @functools.cached_property
    def _teachers_answers(self) -> list[Prediction]:
        return load(self.teacher.path).run_scored(self.compared.examples)

    @functools.cached_property
    def _teachers_costs(self) -> dict[str, Any]:
        return tradeoff.costs(
            tradeoff.exported(self.teacher.path, self.work / "teacher.tflite"), self.compared.examples
        )

    def with_student(self, folder: Path) -> dict[str, Any]:
        """Returns the keys of the result. The student is scored as a TFLite file, and the teacher as it was trained."""
        examples, scorer, stored = self.compared.examples, self.scorer, self.compared.stored
        file = tradeoff.exported(folder, self.work / "student.tflite", self.quantize)
        metric, answers = scorer.metric_for(examples), file.run_scored(examples)
        own = scorer.score_with_interval(examples, answers)
        before, after = (stored or scorer.score(examples, self._teachers_answers))[metric], own[metric]
        if stored:
            lost = _interval_of_difference(before, stored.get("interval", [before] * 2), after, own["interval"])
        else:
            lost = scorer.lead(examples, self._teachers_answers, answers)

        agreement = float(np.mean(list(map(scorer.agree, self._teachers_answers, answers))))
        scores = {
            f"teacher_{metric}": before,
            metric: after,
            "interval": own["interval"],
            "points_lost": 100 * (before - after),
            "points_lost_interval": [100 * edge for edge in lost],
        }
        if stored and lost[1] < 0:  # it is better than its teacher beyond noise, so it has learnt these very rows
            scores, metric, before, after = {}, "agreement", 1.0, agreement

        teacher = {"int8 file": "teacher", metric: before, **self._teachers_costs}
        student = {"int8 file": "student", metric: after, **tradeoff.costs(file, examples)}
        student["speedup"] = teacher["ms"] / student["ms"]
        tradeoff.plot(folder / "tradeoff.png", {"teacher": teacher, "student": student}, metric)
        costs = {"speedup": student["speedup"], "table": [teacher, student]}
        return {"examples": len(examples), **scores, "agreement": agreement, **costs}


def _interval_of_difference(a: float, of_a: list[float], b: float, of_b: list[float]) -> list[float]:
    """Returns that of a - b, for scores on different rows, by Newcombe's method."""
    return [a - b - math.hypot(a - of_a[0], of_b[1] - b), a - b + math.hypot(of_a[1] - a, b - of_b[0])]
