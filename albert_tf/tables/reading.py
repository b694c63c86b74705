"""Reading a table of any kind: each row's cells by role, and a note on what was taken and what was left."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables import binary
from albert_tf.tables.columns import Columns, Wanted, key, require_roles
from albert_tf.tables.delimited import Numbered, read_cells
from albert_tf.tables.layout import (
    SAMPLE_ROWS,
    Layout,
    count_known,
    find_layout,
    is_blank,
    looks_like_table,
    split_start,
)
from albert_tf.tables.records import Record, Records, is_text, read_records
from albert_tf.tables.rows import Rows, Source, open_source
from albert_tf.text.files import Opened

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
PROSE_WORDS = 3  # on average, in a column that may be text


class TableRow(NamedTuple):
    where: str
    cells: dict[str, str]  # by role
    record: Record  # the whole row, by column


def is_table(source: Source, wanted: Wanted | None = None) -> bool:
    """Or else it has a text on each line."""
    file = open_source(source)
    if isinstance(file, Rows) or file.suffix in TABLE_SUFFIXES or not is_text(file):
        return True
    return bool(read_records(file)) or looks_like_table(split_start(file.start), wanted or Wanted())


def read_table(source: Source, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    """The columns that are taken go into `columns.found`."""
    file, two = open_source(source), wanted.needed[:2] if len(wanted.needed) > 1 else ("text", "label")
    if columns.several_labels and "label" in wanted.needed + wanted.optional:
        raise AlbertError("this task takes one --label-column; several are for --task multilabel")
    if records := read_records(file, [two, ("text", "text_b", "label")], labelled=not wanted.every_row):
        return _from_records(file, records, columns, wanted)
    assert isinstance(file, Opened)
    if not file.magic.startswith(binary.WORKBOOK):
        grids = split_start(file.start)
        layout = find_layout(file, grids, file.suffix, columns.given, wanted)
        sample = [cells for line, cells in grids.get(layout.separator, ()) if line > layout.header_line]
        return _from_cells(file, read_cells(file, layout), sample, layout, columns, wanted)
    rows = enumerate((list(map(as_text, values)) for values in binary.sheet_rows(file)), 1)
    top = list(itertools.islice(rows, SAMPLE_ROWS))
    layout = find_layout(file, {"": [row for row in top if not is_blank(row[1])]}, "", columns.given, wanted)
    width, below = len(layout.names), top[layout.header_line :]
    fitted = (
        (line, (cells + [""] * width)[:width] if any(cells) else []) for line, cells in itertools.chain(below, rows)
    )
    return _from_cells(file, fitted, [cells for _, cells in below], layout, columns, wanted)


def as_text(value: Any) -> str:
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))  # JSON has one kind of number: 1.0 is 1
    if isinstance(value, int | float):
        return json.dumps(value)
    return "" if value is None else str(value)


def _announce(where: str, names: list[str], roles: dict[str, int], sample: list[list[Any]], columns: Columns) -> None:
    taken = {role: names[index].strip() for role, index in roles.items()}
    if not taken.items() <= columns.found.items():
        cells = itertools.zip_longest(*sample)
        words = [sum(len(cell[:1000].split()) for cell in column if isinstance(cell, str)) for column in cells]
        prose = [name for name, count in zip(names, words, strict=False) if count >= PROSE_WORDS * len(sample)]
        left = ", ".join([repr(name) for name in prose if name.strip() not in taken.values()][:5])
        said = ", ".join(f"{role} from {name!r}" for role, name in taken.items())
        note(f"{where}: {said}" + (f"; not used: {left}" if left else ""))
    columns.found = taken


def _from_records(file: object, records: Records, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    keys: dict[str, str] = {}
    for line, record in records:
        where = f"{file}:{line}"
        if not keys:
            names = list(record)
            roles = require_roles(where, names, columns.given, wanted)
            _announce(where, names, roles, [list(record.values())], columns)
            keys = {role: key(names[index]) for role, index in roles.items()}
        values = {key(name): value for name, value in record.items()}
        yield TableRow(where, {role: _one_value(where, role, name, values) for role, name in keys.items()}, record)


def _one_value(where: str, role: str, name: str, values: Record) -> str:
    value = values.get(name)
    if role == "label" and isinstance(value, list | tuple):  # annotation tools write a list, even of one
        if len(value) > 1:
            raise AlbertError(f"{where}: {name!r} has {len(value)} values; for several labels, use --task multilabel")
        value = value[0] if value else None
    if name not in values or isinstance(value, list | tuple | dict):
        raise AlbertError(f"{where}: {name!r} is missing, or is not one value")
    return as_text(value)


def _from_cells(
    file: Opened, rows: Numbered, sample: list[list[str]], layout: Layout, columns: Columns, wanted: Wanted
) -> Iterator[TableRow]:
    names, width, last_role = _distinct(layout.names), len(layout.names), max(layout.roles.values())
    _announce(f"{file}:{layout.header_line or 1}", layout.names, layout.roles, sample, columns)
    if layout.header_line > 1:
        note(f"{file}: the header is on line {layout.header_line}, and what stands above it is left out")
    elif not layout.header_line and sample and count_known(sample[0]) > 1:
        note(f"Warning: {file}:1: this looks like a header, but numbers mean that there is none; give the names")
    # An unquoted comma pushes a row into a last column that is mostly empty, and leaves a space behind.
    is_spare = last_role < width - 1 and 2 * sum(is_blank(cells[width - 1 :]) for cells in sample) > len(sample)
    for line, cells in _with_blank_rows(rows, layout) if wanted.every_row else _filled_rows(rows, layout):
        if len(cells) <= last_role or not is_blank(cells[width:]):
            expected = "the header has" if layout.header_line else "most rows have"
            raise AlbertError(
                f"{file}:{line}: {len(cells)} fields where {expected} {width}; "
                f"a text that holds {layout.separator!r} needs quotes"
            )
        is_pushed = is_spare and not is_blank(cells[width - 1 :]) and cells[layout.roles["text"] + 1].startswith(" ")
        if is_pushed and layout.separator == ",":
            raise AlbertError(f"{file}:{line}: the text seems to go on in the next field; one with ',' needs quotes")
        by_role = {role: cells[index] for role, index in layout.roles.items()}
        yield TableRow(f"{file}:{line}", by_role, dict(zip(names, cells, strict=False)))


def _filled_rows(rows: Numbered, layout: Layout) -> Numbered:
    """Without empty rows, and without the header where joined files repeat it."""
    repeated = layout.names if layout.header_line and len(layout.names) > 1 else None
    return ((line, cells) for line, cells in rows if cells != repeated and not is_blank(cells))


def _with_blank_rows(rows: Numbered, layout: Layout) -> Numbered:
    """A blank line is a row of one column, or of a sheet, unless it is at the end. Other tables write separators."""
    width, waiting = len(layout.names), range(0)
    for line, cells in rows:
        if len(cells) > 1 or (cells and (width == 1 or cells[0].strip())):
            yield from ((blank, [""] * width) for blank in waiting)
            yield line, cells
            waiting = range(0)
        elif width == 1 or not layout.separator:
            waiting = range(waiting.start or line, line + 1)


def _distinct(names: Iterable[str]) -> list[str]:
    """A name that repeats gets its column's number, so that no cell hides another."""
    seen: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        seen[f"{name}_{number}" if name in seen else name] = None
    return list(seen)
