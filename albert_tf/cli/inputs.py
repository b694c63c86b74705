"""The inputs of `predict` and `tokenize`: a text on the command line, a file or a pipe."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from albert_tf.errors import AlbertError
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.tables import Columns, has_header
from albert_tf.text.files import is_json_lines

STANDARD_INPUT = "-"


def read_examples(task: Task, example: Example | None, input: str | None, columns: Columns) -> Iterator[Example]:
    path = Path(input or "")
    if example:
        yield example
    elif input == STANDARD_INPUT or path.is_fifo():
        yield from _from_pipe(task, path, columns)
    else:
        yield from task.read_inputs(path, columns)


def _from_pipe(task: Task, pipe: Path, columns: Columns) -> Iterator[Example]:
    """Through a copy: the readers look at a file's start before they read it, and a pipe can be read only once."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "input"
        with copy.open("wb") as target:
            if str(pipe) == STANDARD_INPUT:
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                with pipe.open("rb") as source:
                    shutil.copyfileobj(source, target)
        try:
            if not is_json_lines(copy) and has_header(copy):
                copy = copy.rename(copy.with_suffix(".csv"))
            yield from task.read_inputs(copy, columns)
        except AlbertError as error:
            raise AlbertError(str(error).replace(str(copy), "the input")) from None
