"""Sources whose rows name their own values: JSON, Parquet, rows in Python, and the files of annotation tools."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables import binary
from albert_tf.tables.rows import Rows, Source
from albert_tf.text import files

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line, or its place in the list

_PRODIGY_KEYS = frozenset(("_task_hash", "label", "spans", "accept"))
_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")


def read_records(source: Source, tuple_names: Sequence[Sequence[str]] = (), labelled: bool = True) -> Records | None:
    """None for any other kind of file. With `labelled`, rows that an annotator did not accept are left out."""
    records = _plain_records(source, tuple_names)
    return records and _from_tools(source, records, labelled)


def _plain_records(source: Source, tuple_names: Sequence[Sequence[str]]) -> Records | None:
    if isinstance(source, Rows):
        return source.records(tuple_names)
    suffix = files.suffix(source)
    if suffix in binary.OTHER_SHEETS:
        raise AlbertError(f"{source}: {suffix} is not read; save it as .xlsx or CSV")
    if suffix in binary.WORKBOOKS:
        return None
    if suffix in binary.PARQUET:
        return enumerate(binary.parquet_records(source), 1)
    if files.is_json_lines(source, any_encoding=True):
        return files.json_lines(source, any_encoding=True)
    start = files.head(source, 4096, any_encoding=True).lstrip()
    if start and (suffix == ".json" or re.match(r'\[\s*\{\s*"', start)):
        listed = files.json_document(source)
        if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
            raise AlbertError(f"{source}: expected a list of objects, or one object a line")
        return enumerate(listed, 1)
    return _fasttext(source) if start.startswith("__label__") else None


def _fasttext(path: files.File) -> Records:
    for number, line in enumerate(files.read_lines(path, any_encoding=True), 1):
        if line.strip():
            yield number, {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": _FASTTEXT_LABEL.findall(line)}


def _from_tools(source: Source, records: Records, labelled: bool) -> Records:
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
