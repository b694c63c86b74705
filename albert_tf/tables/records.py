"""Sources whose rows name their own values: JSON, Parquet, rows in Python, and the files of annotation tools."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables import binary
from albert_tf.tables.rows import Rows
from albert_tf.text import files

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line, or its place in the list

_PRODIGY_KEYS = frozenset(("_task_hash", "label", "spans", "accept"))
_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")


def is_text(file: files.Opened | Rows) -> TypeGuard[files.Opened]:
    return isinstance(file, files.Opened) and not file.magic.startswith((binary.PARQUET, *binary.WORKBOOK))


def read_records(
    file: files.Opened | Rows, tuple_names: Sequence[Sequence[str]] = (), labelled: bool = True
) -> Records | None:
    """None for any other kind of file. With `labelled`, rows that an annotator did not accept are left out."""
    if isinstance(file, Rows) or file.magic.startswith(binary.PARQUET):
        return _from_tools(file, read_items(file, tuple_names), labelled)
    if not is_text(file):
        return None
    if file.is_json:
        return _from_tools(file, file.json_records(), labelled)
    return _fasttext(file) if file.start.lstrip().startswith("__label__") else None


def read_items(file: files.Opened | Rows, tuple_names: Sequence[Sequence[str]] = ()) -> Iterator[tuple[int, Any]]:
    """Of rows in Python, Parquet, or else JSON of any shape."""
    if isinstance(file, Rows):
        return file.records(tuple_names)
    return enumerate(binary.parquet_records(file), 1) if file.magic.startswith(binary.PARQUET) else file.json_items()


def _fasttext(file: files.Opened) -> Records:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            yield number, {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": _FASTTEXT_LABEL.findall(line)}


def _from_tools(source: object, records: Records, labelled: bool) -> Records:
    left_out = total = 0
    for number, record in records:
        total += 1
        is_accepted = True
        if isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list):
            record, is_accepted = _label_studio(f"{source}:{number}", record)
        elif _is_rejected_in_prodigy(record):
            is_accepted = False
        if is_accepted or not labelled:
            yield number, record
        else:
            left_out += 1
    if left_out:
        note(f"{source}: {left_out:,} of {total:,} rows are left out, as they were rejected, skipped or not annotated")


def _is_rejected_in_prodigy(record: Record) -> bool:
    """Its label was shown, and was wrong or was skipped."""
    decision = record.get("answer")
    return decision in ("reject", "ignore") and bool(record.keys() & _PRODIGY_KEYS)


def _label_studio(where: str, task: Record) -> tuple[Record, bool]:
    """The task's data, with the `label` or the `spans` of its last annotation; and whether it has one."""
    try:
        done = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        values = [result.get("value", {}) for result in done[-1]["result"]] if done else []
        choices = [choice for value in values for choice in value.get("choices", ())]
        spans = [[value["start"], value["end"], *value["labels"]] for value in values if "labels" in value]
    except (KeyError, TypeError, AttributeError) as error:
        raise AlbertError(f"{where}: not Label Studio's JSON export ({error!r})") from None
    return task["data"] | {"label": choices, "spans": spans}, bool(done)
