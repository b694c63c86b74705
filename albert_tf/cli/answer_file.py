"""`predict --out`: each input row with its answer, as a table or as JSON lines."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

from albert_tf.core.outputs import OutputFile
from albert_tf.tables.rows import Record
from albert_tf.tables.writing import has_columns, table_file, write_records
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.text.files import STANDARD_INPUT

PREFIX = "predicted_"


def answer_file(out: Path, input: str | None, force: bool) -> OutputFile:
    return table_file(out, "predict", ("/dev/stdin" if input == STANDARD_INPUT else input,), force)


def write_answers(out: OutputFile, task: Task, answered: Iterable[tuple[Example, Prediction]], all_scores: bool) -> int:
    """Writes the answers, and returns the number of rows. With `all_scores`, a table also gets the runner-up labels."""
    is_table = has_columns(out)
    input_names: dict[str, None] = {}
    answer_names: dict[str, None] = {}
    count = 0
    # The rows are buffered on disk, because the column names are known only after the last row.
    with tempfile.TemporaryFile("w+") as waiting:
        for example, prediction in answered:
            given = _input_record(example)
            answer = task.reporter.table_cells(prediction, all_scores) if is_table else prediction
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
        write_records(out, [*input_names, *(prefix + name for name in answer_names)], records)
    return count


def _input_record(example: Example) -> Record:
    given = {"text": example.text, "text_b": example.text_b, "choices": example.choices or None}
    return example.record or {name: value for name, value in given.items() if value is not None}
