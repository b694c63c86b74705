"""Reads exports of doccano, Prodigy and Label Studio, and keeps the rows that an annotator accepted."""

import itertools
from collections import Counter

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import Wanted
from albert_tf.tables.rows import Record, Records, as_text

PRODIGY_VERDICT = "answer"  # the key under which Prodigy stores whether a row was accepted
DOCCANO_COLUMNS = frozenset({"id", "label", "Comments"})
DOCCANO_KEYS = ("label", "entities", "cats")  # the keys that hold what an annotator chose


def accepted(file: object, records: Records, wanted: Wanted) -> Records:
    """Yields the accepted records, and reports how many were left out. With `wanted.every_row`, all are kept."""
    total, left_out, disputed, partitions = 0, 0, 0, Counter[str]()
    for is_doccanos, group in itertools.groupby(records, lambda row: _is_doccanos(row[1]) and not wanted.every_row):
        rows = list(group) if is_doccanos and "label" not in wanted.needed else []
        unseen = _unseen_in_doccano(file, rows)
        for number, record in rows or group:
            is_done = number not in unseen
            if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
                record, is_done, is_disputed = _label_studio(f"{file}:{number}", record)
                disputed += is_disputed
            elif "annotator" in record and "annotation_id" in record:  # Label Studio's JSON-MIN
                is_done = record["annotation_id"] not in ("", None)
            elif record.get(PRODIGY_VERDICT) in ("reject", "ignore"):
                # These keys show that the row is Prodigy's.
                is_done = not record.keys() & {"_task_hash", "label", "spans", "accept"}
            lacks_class = "label" in wanted.needed and record.get("label", record.get("accept")) == []
            is_kept = wanted.every_row or (is_done and not lacks_class)
            total, left_out = total + 1, left_out + (not is_kept)
            if is_kept:
                partitions.update([record["partition"]] if isinstance(record.get("partition"), str) else [])
                yield number, record
    if disputed and not wanted.every_row:
        note(f"{file}: annotators disagree on {disputed:,} rows; the ground truth counts, or else the majority")
    if len(partitions) > 1 and not wanted.every_row:
        shown = ", ".join(f"{name} {count:,}" for name, count in partitions.most_common(5))
        note(f"Warning: {file}: every partition is read ({shown}); to keep the test rows out, split the file")
    if left_out:
        note(f"{file}: {left_out:,} of {total:,} rows are left out, as rejected, skipped, tied or not annotated")


def _is_doccanos(record: Record) -> bool:
    """Returns whether a record looks like a doccano export.

    doccano's projects with relations or intents have `entities`. So do many users' own files, so that key alone is not
    enough.
    """
    has_entities = isinstance(record.get("entities"), list) and bool(record.keys() & {"relations", "cats", "Comments"})
    return "id" in record and (isinstance(record.get("label"), list) or has_entities)


def _unseen_in_doccano(file: object, rows: list[tuple[int, Record]]) -> set[int]:
    """Returns the numbers of the doccano rows that no annotator has seen.

    doccano writes [] both for a row that has no label and for an unseen row. Unseen rows are recognised because they
    come in one long run.
    """
    groups = itertools.groupby(rows, lambda row: not any(map(row[1].get, DOCCANO_KEYS)))
    runs = [{number for number, _ in run} for is_empty, run in groups if is_empty]
    longest, empty = max(runs, key=len, default=set()), sum(map(len, runs))
    chance = len(rows) * ((empty - len(longest) + 1) / (len(rows) - len(longest) + 2)) ** len(longest)
    unseen = longest if len(longest) > 2 and chance < 0.01 else set()
    if empty - len(unseen) > max(2, (len(rows) - len(unseen)) / 3):
        raise AlbertError(
            f"{file}:{min(runs[0])}: {empty:,} of {len(rows):,} rows have no label, and doccano does not say if they "
            'were annotated; remove those that were not, and to keep the rest, rename "id", or "label" to "labels"'
        )
    return unseen


def _chosen(value: Record) -> list[str]:
    """Returns the answers to one of Label Studio's questions about a whole text."""
    numbers = [as_text(value[name]) for name in ("rating", "number") if name in value]
    return [*value.get("choices", ()), *map("/".join, value.get("taxonomy", ())), *numbers]


def _label_studio(where: str, task: Record) -> tuple[Record, bool, bool]:
    """Resolves the annotations of one Label Studio task by vote.

    Returns the task's data with its `label` and `spans`, whether one annotation won, and whether the annotations
    disagreed.
    """
    try:
        done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        votes, records = Counter[str](), {}
        for annotation in done:
            values = [result.get("value", {}) for result in annotation["result"]]
            spans, answers = [value for value in values if "labels" in value], dict[str, list[str]]()
            for result, value in zip(annotation["result"], values, strict=True):
                if "start" not in value and (chosen := _chosen(value)):  # a value with a start is about one span
                    answers.setdefault(result.get("from_name", "label"), []).extend(chosen)
            kind = annotation["result"][0].get("type", "choices") if values else "choices"
            if not (spans or answers or kind in ("choices", "taxonomy")):
                raise AlbertError(
                    f"{where}: Label Studio's {kind!r} is not read; choices, taxonomy, rating and labels are"
                )
            choices = sorted(itertools.chain(*answers.values()))
            said = repr((choices, sorted((span["start"], span["end"], span["labels"]) for span in spans)))
            votes[said] += len(done) if annotation.get("ground_truth") else 1
            records[said] = {"label": choices, **answers, "spans": spans}
    except (KeyError, TypeError, AttributeError) as error:
        raise AlbertError(f"{where}: not Label Studio's JSON export ({error!r})") from None
    (best, most), (_, next_most), *_ = [*votes.most_common(2), ("", 0), ("", 0)]
    return task["data"] | records.get(best, {"label": [], "spans": []}), most > next_most, len(votes) > 1
