"""Rows that are given in Python, in place of a file."""

import contextlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.text.files import Opened, is_pipe

Data = StrPath | Iterable[Any]  # as the public functions take it: one path or several, a list of rows or a DataFrame
Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line, or its place in the list


class Rows:
    """Rows that are given as dicts or tuples. Messages refer to the third row as `rows:3`."""

    def __init__(self, rows: Iterable[Any], name: str = "rows") -> None:
        self.rows, self.name = rows, name

    def __str__(self) -> str:
        return self.name

    def plain(self) -> Iterator[Any]:
        for row in self.rows:
            if isinstance(row, Mapping):
                yield {str(name): plain(value) for name, value in row.items()}
            else:
                yield tuple(map(plain, row)) if isinstance(row, tuple | list) else row

    def records(self, tuple_names: Sequence[Sequence[str]] = ()) -> Records:
        """Yields each row's number and record. A tuple takes its keys from the first `tuple_names` of its length."""
        for number, row in enumerate(self.plain(), 1):
            if isinstance(row, tuple):
                names = next((names for names in tuple_names if len(names) == len(row)), None)
                row = dict(zip(names, row, strict=True)) if names else row
            if not isinstance(row, dict):
                forms = "".join(f" or ({', '.join(names)})" for names in tuple_names)
                raise AlbertError(f"{self}:{number}: a row must be a dict{forms}, not {row!r:.60}")
            yield number, row


Source = Path | Opened | Rows


class Several(tuple[Source, ...]):
    """Files or folders whose rows are read one after the other."""

    def __str__(self) -> str:
        return f"{self[0]} and {len(self) - 1:,} more"


def each_of(sources: Iterable[Source | Several | None]) -> list[Source]:
    return [each for source in sources if source for each in (source if isinstance(source, Several) else [source])]


def open_source(source: Source) -> Opened | Rows:
    return source if isinstance(source, Opened | Rows) else Opened(source, encoding=None)


def as_source(data: Data) -> Source:
    """Returns the data as a source that can be read more than once."""
    if not isinstance(data, str | os.PathLike):
        return Rows(list(as_records(data)))
    return open_source(Path(data)) if is_pipe(Path(data)) else Path(data)


def as_records(rows: Any) -> Iterable[Any]:
    """Returns the rows of a DataFrame, and named tuples, as dicts. Other rows are returned unchanged."""
    if hasattr(rows, "columns") and hasattr(rows, "to_dict"):
        if len(set(rows.columns)) < len(rows.columns):
            raise AlbertError("two columns of the DataFrame have the same name")
        return rows.to_dict("records")
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise AlbertError(f"a list of rows or a DataFrame is needed, not {rows!r:.60}")
    return (row._asdict() if hasattr(row, "_asdict") else row for row in rows)


def plain(value: Any) -> Any:
    """Converts a cell to plain Python.

    NumPy's values become Python's, bytes become text, and sets become lists. NaN, which is pandas' empty cell, becomes
    None.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | set | frozenset):
        return list(map(plain, value if isinstance(value, list) else sorted(value, key=str)))
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeError):  # it may be a picture, in a column that is not read
            return value.decode()
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))
    return None if is_missing else value


def as_text(value: Any) -> str:
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))  # JSON has one kind of number: 1.0 is 1
    if isinstance(value, int | float):
        return json.dumps(value)
    return "" if value is None else str(value)
