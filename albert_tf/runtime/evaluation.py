"""`evaluate`: one model's scores on labelled rows."""

import dataclasses
import itertools
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, note
from albert_tf.core.outputs import OutputFile
from albert_tf.runtime.runner import Runner
from albert_tf.runtime.text_file import TextFile
from albert_tf.schema.results import Table
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Rows, Several, Source, each_of
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.tasks.pretrained import PretrainingTask
from albert_tf.tasks.reading.reader import UnknownLabelError
from albert_tf.tasks.scoring.repeats import groups_of

SHOWN_UNKNOWN = 10


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The options of an evaluation: the data to score on, and where to write the report."""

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

    def read(self, task: Task, models: list[Runner]) -> "ScoredRows":
        most = self.most and min(int(self.most), sys.maxsize)
        task, rows = task.reader.read_scored(self.source, self.columns, check=False, most=most)
        known, unknown = _split_unknown(task, rows)
        known, about = _new_rows(models, known)
        lacking = _lacking_labels(task, unknown)
        if unknown:
            about["scored_on"] += f"; and {len(unknown):,} of an unknown label, which count as mistakes"
            about |= {"unknown": len(unknown)}
            about |= {"unknown_labels": dict(lacking.most_common(SHOWN_UNKNOWN))} if lacking else {}
            task = task if task.per_token else with_labels(task, lacking)
        if self.columns.group:
            about["scored_on"] += f"; the interval is that of {len(groups_of(known + unknown)):,} groups"
        return ScoredRows(task, known, unknown, lacking, about)


@dataclasses.dataclass(frozen=True)
class ScoredRows:
    task: Task  # it has the labels of all these rows
    known: list[Example]
    unknown: list[Example]  # the rows with a label that no model has
    lacking: Collection[str]  # the labels that no model has
    about: dict[str, Any]  # the keys that say which rows these are

    @property
    def examples(self) -> list[Example]:
        return self.known + self.unknown


def evaluate(predictor: Runner, asked: Evaluation) -> dict[str, Any]:
    task = predictor.definition
    if isinstance(task, PretrainingTask):
        from albert_tf.runtime.pretraining_scores import evaluate_on_text

        if asked.report:
            raise AlbertError(f"there is no report for {task.name}")
        if asked.columns.group:
            raise AlbertError(f"--group-column is for labelled rows, and {task.name} is scored on plain text")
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
    rows = asked.read(task, [predictor])
    predictions = predictor.run_scored(rows.examples)
    scores = scores_of(predictor, rows, predictions)
    if report:
        from albert_tf.runtime.report import write_report

        write_report(report, predictor.name, str(asked.source), rows.task, rows.examples, predictions, scores)
    return scores


def scores_of(predictor: Runner, rows: ScoredRows, predictions: list[Prediction]) -> dict[str, Any]:
    task, examples, truncated, unreadable = rows.task, rows.examples, 0, 0
    for part in (part for example in examples for part in task.scored_inputs(example)):
        read = task.rows(part)
        truncated += predictor.truncates(part, read)
        unreadable += task.is_unreadable(part, read)
    scores = {
        "examples": len(examples),
        **task.scorer.score_with_interval(examples, predictions),
        "truncated": truncated,
        **({"unreadable": unreadable} if unreadable else {}),
    }
    scores |= rows.about | task.reporter.breakdown(examples, predictions)
    return scores | ({"coverage": _coverage(rows, predictions)} if rows.unknown and "coverage" in scores else {})


def _coverage(rows: ScoredRows, predictions: list[Prediction]) -> Table:
    """Returns the coverage table of the rows with known labels, with the share of the other rows that is refused.

    The two kinds are counted separately, since a threshold should answer the first kind and refuse the second.
    """
    task, count = rows.task, len(rows.known)
    table = task.reporter.breakdown(rows.known, predictions[:count])["coverage"]
    pairs = zip(rows.unknown, predictions[count:], strict=True)
    found = [prediction["score"] for example, prediction in pairs if task.scorer.class_of(example) in rows.lacking]
    for row in table if found else ():
        row["unknown_refused"] = sum(score < row["min_score"] for score in found) / len(found)
    return table


def with_labels(task: Task, labels: Iterable[str], tags: Iterable[str] = ()) -> Task:
    """Returns the task with these labels and tags added after its own. Use it only for reading and scoring."""
    labels, tags = (tuple(dict.fromkeys(each)) for each in ([*task.card.labels, *labels], [*task.card.tags, *tags]))
    card = dataclasses.replace(task.card, labels=labels, tags=tags, thresholds=())
    return type(task)(task.tokenizer, card, task.length)


def _split_unknown(task: Task, examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """Splits the rows into those whose labels the model has, and those with a label that it lacks.

    Raises an error if every row has an unknown label.
    """
    known, unknown, first = [], [], None
    for example in examples:
        try:
            task.reader.check_target(example)
            known.append(example)
        except UnknownLabelError as error:
            unknown.append(example)
            first = first or error
    if first and not known:
        raise first
    if first:
        note(f"Warning: {first}; {len(unknown):,} such rows count as mistakes")
    return known, unknown


def _lacking_labels(task: Task, unknown: list[Example]) -> Counter[str]:
    counts = task.scorer.label_counts(unknown)
    return Counter({label: count for label, count in counts.items() if label not in task.reader.known_labels})


def _new_rows(models: list[Runner], examples: list[Example]) -> tuple[list[Example], dict[str, Any]]:
    """Returns the rows that no model was trained on, and the result keys that describe this choice.

    If every row was trained on, all rows are returned.
    """
    records = [model.trained_rows() for model in models]
    unseen = (record.unseen(model.definition, examples) for record, model in zip(records, models, strict=True))
    is_new = map(all, zip(*unseen, strict=True))
    new, complete = list(itertools.compress(examples, is_new)), all(record.complete for record in records)
    seen = len(examples) - len(new)
    if not new:
        said = f"the training file: all {seen:,} rows were trained on, so new text will score lower"
        note(f"Warning: this is {said}")
        return examples, {"trained_on": seen, "scored_on": said}
    said = f"{len(new):,} rows, not trained on"
    if not complete:
        which = "this model" if len(records) == 1 else "one of the models"
        said = f"{len(new):,} rows, which may have been trained on: {which} has no record of its rows"
        note(f"Warning: {which} has no record of its training rows; take them out of the file, or it scores too high")
    if seen:
        said += f"; {seen:,} more were trained on, and are left out"
    return new, {"scored_on": said} | ({"trained_on": seen} if seen or complete else {})
