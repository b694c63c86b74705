"""Finding a table's separator, header and columns from its first rows. Nothing here reads a file or prints."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import Names, Wanted, count_known, match, require_roles
from albert_tf.text.files import MAX_LINE

SEPARATORS = "\t,;|"
ONE_COLUMN = "\x1f"  # a separator that no text has, so that a comma is part of the text
HEADER_WITHIN = 30  # rows of title that may stand above the header
SAMPLE_ROWS = 200
COLA = re.compile(r"\w+\t[01]\t[*?]*\t[^\t]*")  # a row of the one GLUE file with no header

Grid = list[tuple[int, list[str]]]  # each row's line, and its cells
Grids = dict[str, Grid]  # the first rows that are not blank, as each separator splits them


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int  # 0 where there is none
    names: list[str]
    roles: dict[str, int]


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def csv_rows(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """Yields the reader's rows, with our limit on the size of a cell.

    That limit is a setting of the whole process, so it is restored after each row.
    """
    while True:
        callers = csv.field_size_limit(MAX_LINE)
        try:
            row = next(reader, None)
        finally:
            csv.field_size_limit(callers)
        if row is None:
            return
        yield row


def split_start(start: str) -> Grids:
    def grid(separator: str) -> Grid:
        reader = csv.reader(io.StringIO(start), delimiter=separator)
        return list(itertools.islice(((reader.line_num, x) for x in csv_rows(reader) if not is_blank(x)), SAMPLE_ROWS))

    return {separator: grid(separator) for separator in SEPARATORS}


def find_layout(where: object, grids: Grids, suffix: str, given: Names, wanted: Wanted) -> Layout:
    if not all(grids.values()):
        raise AlbertError(f"{where}: the file is empty")
    numbers = _numbers(given) and _numbers(wanted.trained) | _numbers(given)
    if not numbers:
        separator, index = _likeliest_header(grids, given, wanted)
        is_whole = match(grids[separator][index][1], given, wanted).keys() >= set(wanted.roles(given))
        is_cola = all(COLA.fullmatch("\t".join(cells)) for _, cells in grids[separator][:3])
        numbers = {} if is_whole or given else {"text": "4", "label": "2"} if is_cola else _numbers(wanted.trained)
        if not numbers:
            return _with_header(where, grids[separator][: index + 1], separator, suffix, given, wanted)
    needed = max(map(int, _each(numbers.get(role, "1") for role in wanted.roles(numbers))))
    separator, width = _separator_without_header(where, grids, suffix, needed)
    names = [str(number + 1) for number in range(width)]
    return Layout(separator, 0, names, require_roles(f"{where}:1", names, numbers, replace(wanted, trained={})))


def _each(names: Iterable[str]) -> list[str]:
    """Returns the names, with a joined name such as "1,2" split into its parts."""
    return [part for name in names for part in name.split(",")]


def _numbers(columns: Names) -> dict[str, str]:
    return dict(columns) if all(re.fullmatch("[1-9][0-9]{0,2}", name) for name in _each(columns.values())) else {}


def _likeliest_header(grids: Grids, given: Names, wanted: Wanted) -> tuple[str, int]:
    """Returns the separator and the index of the first row that names the most of the needed columns."""
    ranks = {}
    for separator, grid in grids.items():
        for index, (line, cells) in enumerate(grid[: HEADER_WITHIN + 1]):
            found = len(match(cells, given, wanted).keys() & wanted.roles(given))
            # One word above an empty row and a row of names is a title, though it may be "Review".
            below = (row for rows in grids.values() for row in rows[index + 1 : index + 2])
            is_title = is_blank(cells[1:]) and any(at > line + 1 and count_known(names) > 1 for at, names in below)
            ranks[separator, index] = (found, not is_title, -line, len(cells))
    return max(ranks, key=ranks.__getitem__)


def _with_header(where: object, top: Grid, separator: str, suffix: str, given: Names, wanted: Wanted) -> Layout:
    """Returns the layout of a table that has a header. `top` holds the first rows, and the header is the last one."""
    line, names = top[-1]
    roles = require_roles(f"{where}:{line}", names, given, wanted, " (or, with no header, its number)")
    follows_a_row = any(at == line - 1 and sum(map(bool, cells)) >= sum(map(bool, names)) for at, cells in top)
    if follows_a_row and not given and count_known(names) < 2:
        raise AlbertError(
            f"{where}:{line}: {names[roles['text']]!r} may be the header, or a row like those above it; put a header "
            "on the first line, or give the column's name (or, with no header, its number) with --text-column"
        )
    return Layout(ONE_COLUMN if separator and len(names) == 1 and suffix != ".tsv" else separator, line, names, roles)


def _separator_without_header(where: object, grids: Grids, suffix: str, needed: int) -> tuple[str, int]:
    """Returns the separator that gives every row the same number of cells, and that number."""
    widths = {separator: Counter(len(cells) for _, cells in grid) for separator, grid in grids.items()}
    usual = {separator: counts.most_common(1)[0][0] for separator, counts in widths.items()}
    wide = [separator for separator in grids if usual[separator] >= max(needed, 2)]
    even = [separator for separator in wide if len(widths[separator]) == 1]
    if "" in grids:  # a sheet
        return "", max(widths[""])
    if "\t" in wide and suffix != ".csv":  # a text seldom has a tab in most rows
        return "\t", usual["\t"]
    if len(even) > 1:
        raise AlbertError(f"{where}:1: {even[0]!r} or {even[1]!r} could be the separator; add a header")
    if not even and needed == 1 and all(1 in widths[separator] for separator in wide):
        return ONE_COLUMN, 1
    # If no separator gives even rows, take the likeliest. Reading then reports the first line that does not fit.
    best = max(even or wide or grids, key=lambda each: (usual[each] > 1, widths[each][usual[each]]))
    return best, usual[best]
