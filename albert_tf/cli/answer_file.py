"""`predict --out`: each input row with its answer, as a table or as JSON lines."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from albert_tf.core.disk import scratch_folder
from albert_tf.core.errors import AlbertError
from albert_tf.core.outputs import OutputFile
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.text.files import STANDARD_INPUT

SEPARATORS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")
PREFIX = "predicted_"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # how a cell starts that a spreadsheet would run
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")

Record = dict[str, Any]


def answer_file(out: Path, input: str | None, force: bool) -> OutputFile:
    if out.suffix.lower() not in (*SEPARATORS, *JSON_LINES):
        raise AlbertError(f"{out}: --out must end in .csv, .tsv or .jsonl")
    return OutputFile(out, "predict", _holds_answers, ("/dev/stdin" if input == STANDARD_INPUT else input,), force)


def _holds_answers(path: Path) -> bool:
    """Its first row ends with a task's keys, and is written to the byte as `write_answers` does it."""
    with path.open("rb") as file:
        line = file.readline(1 << 26).decode(errors="replace")
    separator, again = SEPARATORS.get(path.suffix.lower()), io.StringIO(newline="")
    try:
        if separator:
            names = next(csv.reader([line], delimiter=separator))
            csv.writer(again, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerow(names)
        else:
            names = list(dict(record := json.loads(line)))
            again.write(json.dumps(record, ensure_ascii=False) + "\n")
    except (ValueError, TypeError, RecursionError, csv.Error):
        return False
    names = [name.replace(PREFIX, "") for name in names if not re.search(r"(label|score)_\d+$", name)]
    endings = [
        task.answer_keys + (("scores",) if task.has_labels and not task.per_token and not separator else ())
        for task in TASKS.values()
    ]
    return line == "\r\n" or (again.getvalue() == line and any(tuple(names[-len(keys) :]) == keys for keys in endings))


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
        pairs = map(json.loads, waiting)
        records = (given | {prefix + name: value for name, value in answer.items()} for given, answer in pairs)
        with scratch_folder(out.path.parent) as scratch:
            with (scratch / "answers").open("w", encoding="utf-8", errors="replace", newline="") as file:
                if separator:
                    _write_table(file, separator, [*input_names, *(prefix + name for name in answer_names)], records)
                else:
                    file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            out.publish(scratch / "answers")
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
