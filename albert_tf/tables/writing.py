"""Rows that a command writes for a spreadsheet or a program: as a table, or as JSON lines."""

import csv
import functools
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from albert_tf.core.disk import scratch_folder
from albert_tf.core.errors import AlbertError
from albert_tf.core.outputs import OutputFile
from albert_tf.tables.rows import Record

SEPARATORS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # a spreadsheet would run a cell that starts like this
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
# Version 0.1 wrote no receipt. This header identifies its classifiers' tables, if their input had a label too.
_HEADER_OF_0_1 = re.compile(rb'"predicted_label"[,\t]"predicted_score"([,\t]"predicted_\w+_\d+")*\r\n')


def table_file(out: Path, writer: str, inputs: tuple[object, ...], force: bool) -> OutputFile:
    """Returns the checked output file for a table. `writer` is the name of the command that writes it."""
    if out.suffix.lower() not in (*SEPARATORS, *JSON_LINES):
        raise AlbertError(f"{out}: --out must end in .csv, .tsv or .jsonl")
    return OutputFile(out, writer, functools.partial(_is_written_by, writer), inputs, force)


def has_columns(out: OutputFile) -> bool:
    return out.path.suffix.lower() in SEPARATORS


def write_records(out: OutputFile, names: list[str], records: Iterable[Record]) -> None:
    """Writes the records as a table or as JSON lines, by the file's suffix. `names` are the table's columns."""
    with scratch_folder(out.path.parent) as scratch:
        with (scratch / "rows").open("w", encoding="utf-8", errors="replace", newline="") as file:
            if has_columns(out):
                writer = csv.writer(file, delimiter=SEPARATORS[out.path.suffix.lower()], quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(_cell, names))
                writer.writerows([_cell(record.get(name)) for name in names] for record in records)
            else:
                file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        # Both are written before either is moved, so that a full disk leaves no table without its checksum.
        (scratch / "receipt").write_bytes(_checksum(scratch / "rows", out.writer))
        out.publish(scratch / "rows")
        (scratch / "receipt").replace(_receipt(out.path))


def _receipt(path: Path) -> Path:
    """Returns the path of the hidden file that holds a table's checksum. A table has no place for a mark of ours."""
    return path.with_name(f".{path.name}.sha256")


def _checksum(path: Path, writer: str) -> bytes:
    """Returns the file's checksum and the command's name, so that no other command replaces the file.

    For `predict`, the name is left out.
    """
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return (digest if writer == "predict" else f"{digest} {writer}").encode()


def _is_written_by(writer: str, path: Path) -> bool:
    if _receipt(path).is_file():
        return _receipt(path).read_bytes() == _checksum(path, writer)
    with path.open("rb") as file:
        return writer == "predict" and bool(_HEADER_OF_0_1.search(file.readline(1 << 20)))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
