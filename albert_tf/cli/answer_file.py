"""`predict --out`: each input row with its answer, as a table or as JSON lines."""

import csv
import hashlib
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from albert_tf.core.disk import scratch_folder
from albert_tf.core.errors import AlbertError
from albert_tf.core.outputs import OutputFile
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.text.files import STANDARD_INPUT

SEPARATORS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")
PREFIX = "predicted_"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # how a cell starts that a spreadsheet would run
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
# Version 0.1 wrote no receipt. Its classifiers' tables are known where their input had a label too.
_HEADER_OF_0_1 = re.compile(rb'"predicted_label"[,\t]"predicted_score"([,\t]"predicted_\w+_\d+")*\r\n')

Record = dict[str, Any]


def answer_file(out: Path, input: str | None, force: bool) -> OutputFile:
    if out.suffix.lower() not in (*SEPARATORS, *JSON_LINES):
        raise AlbertError(f"{out}: --out must end in .csv, .tsv or .jsonl")
    return OutputFile(out, "predict", _holds_answers, ("/dev/stdin" if input == STANDARD_INPUT else input,), force)


def _receipt(path: Path) -> Path:
    """A table has no place for a mark of ours, so a hidden file beside it holds its checksum."""
    return path.with_name(f".{path.name}.sha256")


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _holds_answers(path: Path) -> bool:
    if _receipt(path).is_file():
        return _receipt(path).read_bytes() == _checksum(path)
    with path.open("rb") as file:
        return bool(_HEADER_OF_0_1.search(file.readline(1 << 20)))


def write_answers(out: OutputFile, task: Task, answered: Iterable[tuple[Example, Prediction]], all_scores: bool) -> int:
    """Returns the number of rows. `all_scores` gives a table the runners-up of each label."""
    separator = SEPARATORS.get(out.path.suffix.lower())
    input_names: dict[str, None] = {}
    answer_names: dict[str, None] = {}
    count = 0
    # The rows wait on disk, because the names of the columns are known only after the last.
    with tempfile.TemporaryFile("w+") as waiting:
        for example, prediction in answered:
            given = _input_record(example)
            answer = task.reporter.table_cells(prediction, all_scores) if separator else prediction
            input_names |= dict.fromkeys(given)
            answer_names |= dict.fromkeys(answer)
            print(json.dumps([given, answer], default=str), file=waiting)
            count += 1
        prefix = ""
        while any(prefix + name in input_names for name in answer_names):
            prefix += PREFIX
        waiting.seek(0)
        pairs = (json.loads(line, parse_constant=lambda _: None) for line in waiting)  # JSON has no NaN
        records = (given | {prefix + name: value for name, value in answer.items()} for given, answer in pairs)
        with scratch_folder(out.path.parent) as scratch:
            with (scratch / "answers").open("w", encoding="utf-8", errors="replace", newline="") as file:
                if separator:
                    _write_table(file, separator, [*input_names, *(prefix + name for name in answer_names)], records)
                else:
                    file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            _receipt(out.path).write_bytes(_checksum(out.publish(scratch / "answers")))
    return count


def _input_record(example: Example) -> Record:
    given = {"text": example.text, "text_b": example.text_b, "choices": example.choices or None}
    return example.record or {name: value for name, value in given.items() if value is not None}


def _write_table(file: TextIO, separator: str, names: list[str], records: Iterable[Record]) -> None:
    writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(record.get(name)) for name in names] for record in records)


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
