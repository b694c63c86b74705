"""Reads --labels, which is a list, or a file with a label on each line or in a column."""

import os
from collections.abc import Sequence
from pathlib import Path

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import TEXTS, Columns, Wanted, key
from albert_tf.tables.folders import DATA_SUFFIXES
from albert_tf.tables.reading import read_table
from albert_tf.tables.rows import Record, Rows, as_source, as_text, open_source
from albert_tf.tables.shapes import Shape, shape_of
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import in_words

HEADERS = ("label", "labels", "category", "class", "intent", "topic", "name")  # usual names of a label column


def label_file(given: StrPath | Sequence[str] | None) -> Path | None:
    if not isinstance(given, str | os.PathLike):
        return None
    looks_like_one = "," not in str(given) and str(given).lower().endswith(DATA_SUFFIXES)
    return Path(given) if looks_like_one or not isinstance(given, str) or os.path.isfile(given) else None


def read_listed(given: StrPath | Sequence[str]) -> list[Example]:
    """Returns an example for each label. Its text is the label's description, or empty if there is none."""
    if path := label_file(given):
        listed = _read_file(path)
    else:
        names = given.split(",") if isinstance(given, str) else given
        listed = [Example("", target=str(name).strip(), where="--labels") for name in names]  # type: ignore[union-attr]
    listed = [each for each in listed if each.target]
    if not listed:
        raise AlbertError(f"{path or '--labels'}: there is no label in it")
    return listed


def _read_file(path: Path) -> list[Example]:
    file, wanted = open_source(as_source(path)), Wanted(usual=(HEADERS, ()), announces=False)
    if isinstance(file, Rows) or shape_of(file, wanted, {}, None) is not Shape.TEXTS:
        rows = read_table(file, Columns(), wanted)
        return [
            Example(_description(record), target=cells["text"].strip(), where=where) for where, cells, record in rows
        ]
    lines = [(line.strip(), f"{path}:{number}") for number, line in enumerate(file.lines(), 1) if line.strip()]
    if len(lines) == 1:  # a single line holds all the labels, separated by commas
        lines = [(name.strip(), lines[0][1]) for name in lines[0][0].split(",")]
    has_header = bool(lines) and key(lines[0][0]) in HEADERS
    return [Example("", target=name, where=where) for name, where in lines[has_header:]]


def _description(record: Record) -> str:
    cells = {key(name): as_text(value).strip() for name, value in record.items()}
    return next((cells[key(name)] for name in TEXTS if key(name) in cells), "")


def as_rows(listed: list[Example], rows: list[Example]) -> list[Example]:
    """Returns an example for each listed label that has none in `rows`. Its text is the label's name.

    Such a name must consist of words, since the model has nothing else to learn the label from.
    """
    has_rows = {row.target for row in rows}
    lacking = [each for each in listed if each.target not in has_rows]
    names = in_words(list(dict.fromkeys(each.target for each in listed)))
    for each in lacking:
        if each.target not in names:
            raise AlbertError(
                f"{each.where}: the label {each.target!r} has no row, and its name says nothing to learn from; "
                "name it in words, or give it a row in --train"
            )
    return [Example(names[each.target], target=each.target, where=each.where) for each in lacking]
