"""Reading a table of any kind: each row's cells by role, and a note on what was taken and what was left."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables import binary
from albert_tf.tables.columns import KNOWN, Columns, Wanted, key, require_roles
from albert_tf.tables.delimited import Numbered, read_cells
from albert_tf.tables.layout import HEADER_WITHIN, SAMPLE_ROWS, Layout, find_layout, find_sheet_layout, has_header
from albert_tf.tables.records import Record, Records, read_records
from albert_tf.tables.rows import Rows, Source
from albert_tf.text import files

TABLE_SUFFIXES = (".csv", ".tsv", *binary.WORKBOOKS, *binary.PARQUET, *binary.OTHER_SHEETS)
LAYOUT_SAMPLE = 1 << 16  # characters
PROSE_WORDS = 3  # on average, in a column that may be text


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]  # by role
    record: Record  # the whole row, by column


def is_table(source: Source) -> bool:
    """Or else it has a text on each line."""
    if isinstance(source, Rows) or files.suffix(source) in (*TABLE_SUFFIXES, ".json"):
        return True
    if files.is_json_lines(source, any_encoding=True):
        return True
    return isinstance(source, files.Piped) and has_header(files.head(source, any_encoding=True))


def read_table(source: Source, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    """The columns that are taken go into `columns.found`."""
    if columns.several_labels and wanted.label is not False:
        raise AlbertError("this task takes one --label-column; several are for --task multilabel")
    two = ("text", "text_b") if wanted.pair else ("text", "label")
    if records := read_records(source, [two, ("text", "text_b", "label")], labelled=not wanted.every_row):
        return _from_records(source, records, columns, wanted)
    assert not isinstance(source, Rows)
    if files.suffix(source) in binary.WORKBOOKS:
        return _from_sheet(source, columns, wanted)
    start = files.head(source, LAYOUT_SAMPLE, any_encoding=True)
    if not start.strip():
        raise AlbertError(f"{source}: the file is empty")
    layout = find_layout(source, start, files.suffix(source), columns, wanted)
    return _from_cells(source, read_cells(source, start, layout), layout, columns, wanted)


def as_text(value: Any) -> str:
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))  # JSON has one kind of number: 1.0 is 1
    if isinstance(value, int | float):
        return json.dumps(value)
    return "" if value is None else str(value)


def _announce(where: str, taken: dict[str, str], sample: list[Record], columns: Columns) -> None:
    if not taken.items() <= columns.found.items():
        said = ", ".join(f"{role} from {name!r}" for role, name in taken.items())
        left = [name for record in sample[:1] for name in record if name.strip() not in taken.values()]
        prose = [name for name in left if _is_prose(name, sample)]
        note(f"{where}: {said}" + (f"; not used: {', '.join(map(repr, prose[:5]))}" if prose else ""))
    columns.found = taken


def _is_prose(name: str, sample: list[Record]) -> bool:
    words = [len(value[:1000].split()) for record in sample if isinstance(value := record.get(name), str)]
    return sum(words) >= PROSE_WORDS * len(sample)


def _from_records(source: Source, records: Records, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    keys: dict[str, str] = {}
    for line, record in records:
        if not keys:
            names = list(record)
            roles = require_roles(f"{source}:{line}", names, columns, wanted, or_number=False)
            _announce(
                f"{source}:{line}", {role: names[index].strip() for role, index in roles.items()}, [record], columns
            )
            keys = {role: key(names[index]) for role, index in roles.items()}
        values = {key(name): value for name, value in record.items()}
        yield TableRow(
            line, {role: _one_value(f"{source}:{line}", role, name, values) for role, name in keys.items()}, record
        )


def _one_value(where: str, role: str, name: str, values: Record) -> str:
    value = values.get(name)
    if role == "label" and isinstance(value, list | tuple):  # annotation tools write a list, even of one
        if len(value) > 1:
            raise AlbertError(f"{where}: {name!r} has {len(value)} values; for several labels, use --task multilabel")
        value = value[0] if value else None
    if name not in values or isinstance(value, list | tuple | dict):
        raise AlbertError(f"{where}: {name!r} is missing, or is not one value")
    return as_text(value)


def _from_sheet(path: files.File, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    rows = (list(map(as_text, values)) for values in binary.sheet_rows(path))
    top = list(itertools.islice(rows, 2 * HEADER_WITHIN))
    if not any(map(any, top)):
        raise AlbertError(f"{path}: the first sheet is empty")
    layout = find_sheet_layout(path, top, columns, wanted)
    width = len(layout.names)
    fitted = ((cells + [""] * width)[:width] if any(cells) else [] for cells in itertools.chain(top, rows))
    return _from_cells(path, itertools.islice(enumerate(fitted, 1), layout.header_line, None), layout, columns, wanted)


def _from_cells(
    path: files.File, rows: Numbered, layout: Layout, columns: Columns, wanted: Wanted
) -> Iterator[TableRow]:
    names, width = _distinct(layout.names), len(layout.names)
    rows = _with_blank_rows(rows, layout) if wanted.every_row else _filled_rows(rows, layout)
    first = _first_rows(rows)
    taken = {role: layout.names[index].strip() for role, index in layout.roles.items()}
    sample = [dict(zip(names, cells, strict=False)) for _, cells in first]
    _announce(f"{path}:{layout.header_line or 1}", taken, sample, columns)
    if layout.header_line > 1:
        note(f"{path}: the header is on line {layout.header_line}, and what stands above it is left out")
    elif not layout.header_line and first and sum(key(cell) in KNOWN for cell in first[0][1]) > 1:
        note(f"Warning: {path}:1: this looks like a header, but numbers mean that there is none; give the names")

    last_role = max(layout.roles.values())
    has_spare_column = last_role < width - 1 and 2 * sum(_ends_filled(cells, width) for _, cells in first) < len(first)
    for line, cells in itertools.chain(first, rows):
        if len(cells) <= last_role or any(cell.strip() for cell in cells[width:]):
            expected = "the header has" if layout.header_line else "most rows have"
            raise AlbertError(
                f"{path}:{line}: {len(cells)} fields where {expected} {width}; "
                f"a text that holds {layout.separator!r} needs quotes"
            )
        # An unquoted comma pushes a row into a last column that is mostly empty, and leaves a space behind.
        after_text = cells[layout.roles["text"] + 1 :]
        is_pushed = has_spare_column and _ends_filled(cells, width) and after_text[0].startswith(" ")
        if is_pushed and layout.separator == ",":
            raise AlbertError(
                f"{path}:{line}: the text seems to go on in the next field; a text that holds ',' needs quotes"
            )
        by_role = {role: cells[index] for role, index in layout.roles.items()}
        yield TableRow(line, by_role, dict(zip(names, cells, strict=False)))


def _ends_filled(cells: list[str], width: int) -> bool:
    return len(cells) >= width and bool(cells[width - 1].strip())


def _first_rows(rows: Numbered) -> list[tuple[int, list[str]]]:
    first, size = [], 0
    for row in rows:
        first.append(row)
        size += sum(map(len, row[1]))
        if len(first) == SAMPLE_ROWS or size > LAYOUT_SAMPLE:
            break
    return first


def _filled_rows(rows: Numbered, layout: Layout) -> Numbered:
    """Without empty rows, and without the header where joined files repeat it."""
    repeated = layout.names if layout.header_line and len(layout.names) > 1 else None
    return ((line, cells) for line, cells in rows if cells != repeated and any(cell.strip() for cell in cells))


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
