"""`evaluate`: one model's scores on labelled rows."""

import dataclasses
import itertools
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, note
from albert_tf.core.outputs import OutputFile
from albert_tf.runtime.text_file import TextFile
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Rows, Several, Source, each_of
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.tasks.intent import Intent
from albert_tf.tasks.pretrained import PretrainingTask
from albert_tf.tasks.reader import NoEntitiesError, UnknownLabelError

if TYPE_CHECKING:
    from albert_tf.runtime.predictor import Predictor

SHOWN_UNKNOWN = 10


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What to score on, and where to report it."""

    source: Source | Several
    columns: Columns
    most: int | None = None
    report: StrPath | None = None
    force: bool = True

    def report_file(self) -> OutputFile | None:
        if not self.report:
            return None
        from albert_tf.runtime.report import report_file

        return report_file(Path(self.report), (self.source,), self.force)

    def read(self, task: Task) -> list[Example]:
        most = self.most and min(int(self.most), sys.maxsize)
        return task.reader.read_labelled(self.source, self.columns, check=False, most=most)


def evaluate(predictor: "Predictor", asked: Evaluation) -> dict[str, Any]:
    task = predictor.definition
    if isinstance(task, PretrainingTask):
        from albert_tf.runtime.pretraining_scores import evaluate_on_text

        if asked.report:
            raise AlbertError(f"there is no report for {task.name}")
        if isinstance(asked.source, Rows):
            raise AlbertError(f"{task.name} is scored on a file of text, not on rows")
        if isinstance(predictor.engine, TextFile):
            raise AlbertError(f"{task.name} is scored on token ids: give the model's folder, or export with --ids-only")
        return evaluate_on_text(
            task,
            predictor.engine,
            [Path(each) for each in each_of([asked.source]) if not isinstance(each, Rows)],
            asked.most,
        )
    report = asked.report_file()
    try:
        rows = asked.read(task)
    except NoEntitiesError:
        note("No row has entities, so only the labels are scored")
        task = cast(Intent, task).classifier
        rows = asked.read(task)
    examples, unknown = split_unknown(rows, task.reader.check_target)
    examples, provenance = new_rows([predictor], examples)
    predictions = predictor.run_scored(examples)
    scores = scores_of(predictor, task, examples, predictions, provenance | unknown_keys(task, unknown))
    if strangers := [example for example in unknown if task.scorer.class_of(example) not in (None, *task.card.labels)]:
        found = [prediction["score"] for prediction in predictor.run_scored(strangers)]
        for row in scores["coverage"]:
            row["unknown_refused"] = sum(score < row["min_score"] for score in found) / len(found)
    if report:
        from albert_tf.runtime.report import write_report

        write_report(report, predictor.name, str(asked.source), task, examples, predictions, scores)
    return scores


def scores_of(
    predictor: "Predictor",
    task: Task,
    examples: list[Example],
    predictions: list[Prediction],
    about_rows: dict[str, Any],
) -> dict[str, Any]:
    truncated = unreadable = 0
    for part in (part for example in examples for part in task.scored_inputs(example)):
        rows = task.rows(part)
        truncated += predictor.truncates(part, rows)
        unreadable += task.is_unreadable(part, rows)
    scores = {
        "examples": len(examples),
        **task.scorer.score_with_interval(examples, predictions),
        "truncated": truncated,
        **({"unreadable": unreadable} if unreadable else {}),
    }
    return scores | about_rows | task.reporter.breakdown(examples, predictions)


def split_unknown(
    examples: list[Example], check_target: Callable[[Example], None]
) -> tuple[list[Example], list[Example]]:
    """The rows that can be scored, and those with a label that the model lacks. It is an error if all have one."""
    known, unknown, first = [], [], None
    for example in examples:
        try:
            check_target(example)
            known.append(example)
        except UnknownLabelError as error:
            unknown.append(example)
            first = first or error
    if first and not known:
        raise first
    if first:
        note(f"Warning: {first}; {len(unknown):,} such rows are left out of the score")
    return known, unknown


def unknown_keys(task: Task, unknown: list[Example]) -> dict[str, Any]:
    if not unknown:
        return {}
    counts = task.scorer.label_counts(unknown)
    lacking = Counter({label: count for label, count in counts.items() if label not in task.reader.known_labels})
    return {"unknown": len(unknown)} | ({"unknown_labels": dict(lacking.most_common(SHOWN_UNKNOWN))} if lacking else {})


def new_rows(models: list["Predictor"], examples: list[Example]) -> tuple[list[Example], dict[str, Any]]:
    """Those that none of the models was trained on, or all if there are none; and the keys that say so."""
    records = [model.trained_rows() for model in models]
    unseen = (record.unseen(model.definition, examples) for record, model in zip(records, models, strict=True))
    is_new = map(all, zip(*unseen, strict=True))
    new, complete = list(itertools.compress(examples, is_new)), all(record.complete for record in records)
    seen = len(examples) - len(new)
    if not new:
        said = f"the training file: all {seen:,} rows were trained on, so new text will score lower"
        note(f"Warning: this is {said}")
        return examples, {"trained_on": seen, "scored_on": said}
    which = "this model" if len(records) == 1 else "one of the models"
    said = f"{len(new):,} rows, " + (
        "not trained on"
        if complete
        else f"which may have been trained on: {which} has no record of its rows (no export has one)"
    )
    if seen:
        said += f"; {seen:,} more were trained on, and are left out"
    return new, {"scored_on": said} | ({"trained_on": seen} if seen or complete else {})
