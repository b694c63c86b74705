"""`evaluate --against`: whether a new model is better than an old one, on the same rows."""

from pathlib import Path
from typing import Any

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, note
from albert_tf.runtime.evaluation import Evaluation, scores_of, with_labels
from albert_tf.runtime.runner import Runner
from albert_tf.schema.results import Table
from albert_tf.tables.rows import Record
from albert_tf.tables.writing import table_file, write_records
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.tasks.labels.label_spellings import respelt, spellings

MOST_MOVED = 10


def evaluate_against(new: Runner, old: Runner, asked: Evaluation, out: StrPath | None) -> dict[str, Any]:
    """Returns the new model's scores, with the comparison under the key `against`.

    A row whose label one model lacks counts as a mistake of that model.
    """
    if new.task != old.task:
        raise AlbertError(f"{new.name} is for {new.task}, and {old.name} for {old.task}; --against needs one task")
    if not new.definition.metric:
        raise AlbertError(f"{new.task} has no metric to compare two models by; --task embed compares their vectors")
    if asked.report:
        raise AlbertError("--report is for one model; with --against, --out writes the rows that changed")
    changes = table_file(Path(out), "evaluate", (asked.source,), asked.force) if out else None
    spelt = spellings(_names(old.definition), sorted(_names(new.definition)), old.name)
    old = old.with_card(respelt(old.definition.card, spelt, old.definition.per_token))
    scored = asked.read(with_labels(new.definition, old.definition.card.labels, old.definition.card.tags), [new, old])
    task, examples = scored.task, scored.examples
    ours, theirs = new.run_scored(examples), old.run_scored(examples)
    scores = scores_of(new, scored, ours)
    against = {"model": old.name} | compare(task, examples, ours, theirs)
    for name, one, other in (("only_new", new, old), ("only_old", old, new)):
        if own := sorted(_names(one.definition) - _names(other.definition)):
            against[name] = own
            note(f"Only {one.name} has {', '.join(map(repr, own[:100]))}; such rows count against the other model")
    if changes:
        pair = ["text_b"] * any(example.text_b is not None for example in examples)
        files = ["file"] * (len({example.file for example in examples}) > 1)
        names = [*files, "row", "text", *pair, "expected", "old", "new", "change"]
        rows = _changed_rows(task, examples, ours, theirs)
        write_records(changes, names, ({name: row[name] for name in names} for row in rows))
        against["out"] = str(changes.path)
    return scores | {"against": against}


def compare(task: Task, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]) -> dict[str, Any]:
    """Returns the old model's scores, and how the new model's differ from them.

    The difference counts repeated rows once. `worse` is true if its whole 95% interval is below 0.
    """
    scorer, metric = task.scorer, task.scorer.metric_for(examples)
    earlier = {name: value for name, value in scorer.score(examples, theirs).items() if isinstance(value, int | float)}
    examples, ours, theirs = scorer.distinct(examples, ours, theirs)
    interval = scorer.lead_on_distinct(examples, ours, theirs)
    is_right, was_right = scorer.is_right(examples, ours), scorer.is_right(examples, theirs)
    return earlier | {
        "metric": metric,
        "difference": scorer.score(examples, ours)[metric] - scorer.score(examples, theirs)[metric],
        "interval": interval,
        "fixed": int((is_right & ~was_right).sum()),
        "broken": int((was_right & ~is_right).sum()),
        "worse": interval[1] < 0,
        "moved": _moved(task, examples, ours, theirs),
    }


def _names(task: Task) -> set[str]:
    """Returns the names of the task's labels and entity types."""
    return set(task.reader.known_labels).union(*task.card.slots.values())


def _moved(task: Task, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]) -> Table:
    """Returns a table of the labels whose F1 changed most."""
    now, before = (task.reporter.breakdown(examples, answers).get("per_label", []) for answers in (ours, theirs))
    old_f1 = {row["label"]: row["f1"] for row in before}
    rows = [
        {"label": row["label"], "old_f1": old_f1[row["label"]], "new_f1": row["f1"], "count": row["count"]}
        for row in now
        if row["count"] and row["f1"] != old_f1[row["label"]]
    ]
    return sorted(rows, key=lambda row: -abs(row["new_f1"] - row["old_f1"]))[:MOST_MOVED]


def _changed_rows(
    task: Task, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]
) -> list[Record]:
    """Returns the rows whose answer changed: first the broken ones, then the fixed ones, then the rest."""
    now, before = task.reporter.answers(examples, ours), task.reporter.answers(examples, theirs)
    gains = task.scorer.is_right(examples, ours).astype(int) - task.scorer.is_right(examples, theirs)
    kinds = {-1: "broken", 1: "fixed", 0: "changed"}
    return [
        {"file": e.file, "row": e.row, "text": e.text, "text_b": e.text_b}
        | {"expected": expected, "old": old, "new": new, "change": kind}
        for wanted, kind in kinds.items()
        for e, (expected, new), (_, old), gain in zip(examples, now, before, gains, strict=True)
        if gain == wanted and (gain or new != old)
    ]
