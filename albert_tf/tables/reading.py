"""Reading a table of any kind: each row's cells by role, and a note on what was taken and what was left."""

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables import binary
from albert_tf.tables.annotations import DOCCANO_COLUMNS, accepted
from albert_tf.tables.columns import Columns, Wanted, count_known, key, require_roles, text_columns
from albert_tf.tables.delimited import Numbered, read_cells
from albert_tf.tables.kinds import Kind, kind_of
from albert_tf.tables.layout import SAMPLE_ROWS, Layout, find_layout, is_blank, split_start
from albert_tf.tables.records import read_records
from albert_tf.tables.rows import Record, Records, Source, as_text, open_source
from albert_tf.text.files import Opened

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq")
PROSE_WORDS = 3  # a column with this many words on average may be text

# A spreadsheet's error values.
_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|UNCALCULATED)!)")


class TableRow(NamedTuple):
    where: str
    cells: dict[str, str]  # by role
    record: Record  # the whole row, by column


def require_value(where: str, column: str, cell: str) -> str:
    if cell.startswith("#") and _ERROR.fullmatch(cell):
        raise AlbertError(f"{where}: the cell of {column!r} is {cell}; mend or calculate its formula, and save again")
    return cell


def read_table(source: Source, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    """Returns the rows of a table of any kind, and records the chosen columns in `columns.found`."""
    file = open_source(source)
    if columns.several_labels and "label" in wanted.needed + wanted.optional:
        raise AlbertError("this task takes one --label-column; several are for --task multilabel")
    if records := read_records(file, wanted):
        return _from_records(file, records, columns, wanted)
    assert isinstance(file, Opened)
    if kind_of(file) is Kind.LINES:
        grids = split_start(file.start)
        layout = find_layout(file, grids, file.suffix, columns.given, wanted)
        sample = [cells for line, cells in grids.get(layout.separator, ()) if line > layout.header_line]
        table = _from_cells(file, read_cells(file, layout), sample, layout, columns, wanted)
        return _annotated_in_doccano(file, table, wanted) if set(layout.names) >= DOCCANO_COLUMNS else table
    rows = enumerate(binary.sheet_rows(file), 1)
    top = list(itertools.islice(rows, SAMPLE_ROWS))
    layout = find_layout(file, {"": [row for row in top if not is_blank(row[1])]}, "", columns.given, wanted)
    below, width = top[layout.header_line :], len(layout.names)
    padded = ((line, cells + [""] * (width - len(cells))) for line, cells in itertools.chain(below, rows))
    return _from_cells(file, padded, [cells for _, cells in below], layout, columns, wanted)


def _annotated_in_doccano(file: Opened, rows: Iterator[TableRow], wanted: Wanted) -> Iterator[TableRow]:
    """Filters the rows of doccano's CSV export by the same rules as its JSON lines."""

    def as_json(row: TableRow) -> tuple[int, Record]:
        label = row.record.get("label")
        return int(row.where.rpartition(":")[2]), {"id": None, "label": [label] if label else [], "row": row}

    return (record["row"] for _, record in accepted(file, map(as_json, rows), wanted))


def _columns_by_role(names: list[str], roles: dict[str, int], columns: Columns, wanted: Wanted) -> dict[str, list[int]]:
    """Returns the column indices of each role. Only the text may have several columns."""
    texts = text_columns(names, roles["text"], columns.given, wanted)
    return {role: texts if role == "text" else [index] for role, index in roles.items()}


def _joined(cells: list[str]) -> str:
    return cells[0] if len(cells) == 1 else " ".join(filter(None, map(str.strip, cells)))


def _announce(
    where: str, names: list[str], roles: dict[str, list[int]], sample: list[list[Any]], columns: Columns, wanted: Wanted
) -> None:
    taken = {role: ",".join(names[index].strip() for index in indices) for role, indices in roles.items()}
    if wanted.announces and not taken.items() <= columns.found.items():
        cells = itertools.zip_longest(*sample)
        words = [sum(len(cell[:1000].split()) for cell in column if isinstance(cell, str)) for column in cells]
        prose = [name for name, count in zip(names, words, strict=False) if count >= PROSE_WORDS * len(sample)]
        used = {names[index] for indices in roles.values() for index in indices}
        left = [name for name in prose if name not in used and key(name) != key(columns.group or "")][:5]
        said = ", ".join(f"{role} from {name!r}" for role, name in taken.items())
        if left:
            both = shlex.quote(f"{left[0].strip()},{taken['text']}")
            said += f"; not used: {', '.join(map(repr, left))} (--text-column {both} joins columns)"
        note(f"{where}: {said}")
    columns.found = taken


def _from_records(file: object, records: Records, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    keys: dict[str, list[str]] = {}
    for line, record in records:
        where = f"{file}:{line}"
        if not keys:
            names = list(record)
            roles = _columns_by_role(names, require_roles(where, names, columns.given, wanted), columns, wanted)
            _announce(where, names, roles, [list(record.values())], columns, wanted)
            keys = {role: [key(names[index]) for index in indices] for role, indices in roles.items()}
        values = {key(name): value for name, value in record.items()}
        cells = {role: _joined([_one_value(where, role, name, values) for name in own]) for role, own in keys.items()}
        yield TableRow(where, cells, record)


def _one_value(where: str, role: str, name: str, values: Record) -> str:
    value = values.get(name)
    if role == "label" and isinstance(value, list | tuple):  # annotation tools write a list, even of one
        if len(value) > 1:
            raise AlbertError(
                f"{where}: {name!r} has {len(value)} values; for several labels, use --task multilabel, "
                "or choose one question's answers with --label-column"
            )
        value = value[0] if value else None
    if name not in values or isinstance(value, list | tuple | dict | bytes):
        raise AlbertError(f"{where}: {name!r} is missing, or is not one value in UTF-8")
    return require_value(where, name, as_text(value))


def _from_cells(
    file: Opened, rows: Numbered, sample: list[list[str]], layout: Layout, columns: Columns, wanted: Wanted
) -> Iterator[TableRow]:
    roles = _columns_by_role(layout.names, layout.roles, columns, wanted)
    names, width, last_role = _distinct(layout.names), len(layout.names), max(map(max, roles.values()))
    _announce(f"{file}:{layout.header_line or 1}", layout.names, roles, sample, columns, wanted)
    if layout.header_line > 1:
        note(f"{file}: the header is on line {layout.header_line}, and what stands above it is left out")
    elif not layout.header_line and sample and count_known(sample[0]) > 1:
        raise AlbertError(f"{file}:1: this is a header, but numbers mean that there is none; give the columns' names")
    # An unquoted comma pushes a row into a last column that is mostly empty, and leaves a space behind.
    is_spare = last_role < width - 1 and 2 * sum(is_blank(cells[width - 1 :]) for cells in sample) > len(sample)
    for line, cells in _with_blank_rows(rows, layout) if wanted.every_row else _filled_rows(rows, layout):
        if len(cells) <= last_role or (layout.separator and not is_blank(cells[width:])):
            expected = "the header has" if layout.header_line else "most rows have"
            raise AlbertError(
                f"{file}:{line}: {len(cells)} fields where {expected} {width}; "
                f"a text that holds {layout.separator!r} needs quotes"
            )
        is_pushed = is_spare and not is_blank(cells[width - 1 :]) and cells[layout.roles["text"] + 1].startswith(" ")
        if is_pushed and layout.separator == ",":
            raise AlbertError(f"{file}:{line}: the text seems to go on in the next field; one with ',' needs quotes")
        where = f"{file}:{line}"
        beyond = {f"column_{n}": cell for n, cell in enumerate(cells[width:], width + 1) if cell}  # of a sheet
        by_role = {
            role: _joined([require_value(where, names[i], cells[i]) for i in own]) for role, own in roles.items()
        }
        yield TableRow(where, by_role, dict(zip(names, cells, strict=False)) | beyond)


def _filled_rows(rows: Numbered, layout: Layout) -> Numbered:
    """Returns the rows without empty ones, and without copies of the header, which concatenated files have."""
    repeated = layout.names if layout.header_line and len(layout.names) > 1 else None
    return ((line, cells) for line, cells in rows if cells != repeated and not is_blank(cells))


def _with_blank_rows(rows: Numbered, layout: Layout) -> Numbered:
    """Yields the rows, including empty ones, except for those at the end.

    A blank line counts as a row only if the table has one column.
    """
    width, waiting = len(layout.names), list[int]()
    for line, cells in rows:
        if not is_blank(cells) or (cells and width == 1 and layout.separator):  # "" was written on purpose
            yield from ((blank, [""] * width) for blank in waiting)
            yield line, cells
            waiting = []
        elif len(cells) > 1 or width == 1:
            waiting.append(line)


def _distinct(names: Iterable[str]) -> list[str]:
    """Makes the column names unique, so that no cell hides another. A repeated name gets its column's number."""
    seen: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        seen[f"{name or 'column'}_{number}" if name in seen else name] = None
    return list(seen)
