"""Finding a table's separator, header and columns from its start. Nothing here reads a file or prints."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import KNOWN, Columns, Wanted, key, match, missing, require_roles

SEPARATORS = "\t,;|"
ONE_COLUMN = "\x1f"  # a separator that no text has, so that a comma is part of the text
HEADER_WITHIN = 30  # rows of title that may stand above the header
SAMPLE_ROWS = 200
COLA = re.compile(r"\s*\w+\t[01]\t[*?]*\t[^\t\n]*\n")  # the one GLUE file with no header

Grid = list[list[str]]  # the cells of each line


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int  # 0 where there is none
    names: list[str]
    roles: dict[str, int]
    spaced: bool = False  # typed with a space after each separator


def find_layout(where: object, start: str, suffix: str, columns: Columns, wanted: Wanted) -> Layout:
    """Of a text file that begins with `start`."""
    lines = start.split("\n")
    grids = _grids(lines)
    numbers = _given_numbers(columns)
    if not numbers and (header := _best_header(grids, columns, wanted)):
        separator, line = header
        spaced = separator != "\t" and all(part[:1] == " " for part in lines[line - 1].split(separator)[1:])
        if len(grids[separator][line - 1]) == 1:
            separator, spaced = "\t" if suffix == ".tsv" else ONE_COLUMN, False
        return _with_header(where, grids[header[0]], line, separator, columns, wanted, spaced)
    numbers = numbers or _numbers_as_before(columns)
    if not numbers and not columns.given and COLA.match(start):
        numbers = {"text": "4", "label": "2"}
    if not numbers:
        separator = max(SEPARATORS, key=lambda each: _likeness(grids[each], columns, wanted))
        return _with_header(
            where, grids[separator], _likeliest_line(grids[separator], columns, wanted), separator, columns, wanted
        )
    separator, width = _separator_without_header(where, lines, suffix, _columns_needed(numbers, wanted))
    return _numbered(where, separator, width, numbers, wanted)


def find_sheet_layout(where: object, grid: Grid, columns: Columns, wanted: Wanted) -> Layout:
    """Of a sheet whose first rows are `grid`."""
    numbers = _given_numbers(columns)
    header = None if numbers else _best_header({"": grid}, columns, wanted)
    if not header and (numbers := numbers or _numbers_as_before(columns)):
        return _numbered(where, "", max(map(len, grid)), numbers, wanted)
    return _with_header(
        where, grid, header[1] if header else _likeliest_line(grid, columns, wanted), "", columns, wanted
    )


def has_header(start: str) -> bool:
    """For input that has no suffix to tell by. Below the first line, one word such as "review" is only a text."""
    grids = _grids(start.lstrip().split("\n"))
    header = _best_header(grids, Columns(), Wanted(label=False))
    return header is not None and (header[1] == 1 or len(grids[header[0]][header[1] - 1]) > 1)


def _grids(lines: list[str]) -> dict[str, Grid]:
    """The lines that may hold the header, split by each separator."""
    filled = [number for number, line in enumerate(lines) if line.strip(SEPARATORS + " ")]
    top = lines[: filled[:HEADER_WITHIN][-1] + 2] if filled else lines[:1]
    return {
        separator: [next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), []) for line in top]
        for separator in SEPARATORS
    }


def _is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def _best_header(grids: dict[str, Grid], columns: Columns, wanted: Wanted) -> tuple[str, int] | None:
    """The separator and number of the first line that names every column that is needed."""
    found = [
        (number, -len(cells), separator)
        for separator, grid in grids.items()
        for number, cells in enumerate(grid, 1)
        if not missing(match(cells, columns, wanted), columns, wanted)
    ]
    if not found:
        return None
    number, _, separator = min(found)
    grid = grids[separator]
    is_title = sum(map(bool, grid[number - 1])) == 1 and number < len(grid) and _is_blank(grid[number])
    for later, _, other in sorted(found) if is_title else ():  # a title such as "Reviews", above the real header
        if sum(key(name) in KNOWN for name in grids[other][later - 1]) > 1:
            return other, later
    return separator, number


def _likeness(grid: Grid, columns: Columns, wanted: Wanted) -> tuple[int, int]:
    cells = grid[_likeliest_line(grid, columns, wanted) - 1]
    return len(match(cells, columns, wanted)), len(cells)


def _likeliest_line(grid: Grid, columns: Columns, wanted: Wanted) -> int:
    """Where no line is a whole header: the one to show in the message."""
    ranks = [(len(match(cells, columns, wanted)), not _is_blank(cells)) for cells in grid]
    return ranks.index(max(ranks)) + 1


def _with_header(
    where: object, grid: Grid, line: int, separator: str, columns: Columns, wanted: Wanted, spaced: bool = False
) -> Layout:
    names = grid[line - 1]
    roles = require_roles(f"{where}:{line}", names, columns, wanted, or_number=True)
    above = grid[line - 2] if line > 1 else []
    follows_a_row = not _is_blank(above) and sum(map(bool, above)) >= sum(map(bool, names))
    if follows_a_row and not columns.given and sum(key(name) in KNOWN for name in names) < 2:
        raise AlbertError(
            f"{where}:{line}: {names[roles['text']]!r} may be the header, or a row like those above it; put a header "
            "on the first line, or give the column's name (or, with no header, its number) with --text-column"
        )
    return Layout(separator, line, names, roles, spaced)


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and 0 < len(name) < 4 and int(name) > 0


def _given_numbers(columns: Columns) -> dict[str, str]:
    if not columns.given or not all(map(_is_number, columns.given.values())):
        return {}
    return _numbers_as_before(Columns(found=columns.found)) | columns.given


def _numbers_as_before(columns: Columns) -> dict[str, str]:
    return columns.found if not columns.given and all(map(_is_number, columns.found.values())) else {}


def _columns_needed(numbers: dict[str, str], wanted: Wanted) -> int:
    return max(
        (int(number) for role, number in numbers.items() if role != "label" or wanted.label is not False), default=1
    )


def _numbered(where: object, separator: str, width: int, numbers: dict[str, str], wanted: Wanted) -> Layout:
    names = [str(number + 1) for number in range(width)]
    return Layout(separator, 0, names, require_roles(f"{where}:1", names, Columns(numbers), wanted, or_number=True))


def _widths(lines: Iterable[str], separator: str) -> Counter[int]:
    try:
        rows = list(itertools.islice(csv.reader(lines, delimiter=separator), SAMPLE_ROWS))
    except csv.Error:
        return Counter()
    return Counter(len(cells) for cells in rows if not _is_blank(cells))


def _separator_without_header(where: object, lines: list[str], suffix: str, needed: int) -> tuple[str, int]:
    """The separator that gives every row the same number of cells, and that number."""
    widths = {separator: _widths((f"{line}\n" for line in lines), separator) for separator in SEPARATORS}
    usual = {separator: max(counts, key=counts.__getitem__, default=1) for separator, counts in widths.items()}
    if suffix == ".tsv" and usual["\t"] >= needed:
        return "\t", usual["\t"]
    wide = [separator for separator in SEPARATORS if usual[separator] >= max(needed, 2)]
    even = [separator for separator in wide if len(widths[separator]) == 1]
    if len(even) > 1 and (even[0] != "\t" or suffix == ".csv"):  # a text seldom has a tab in every row
        raise AlbertError(f"{where}:1: {even[0]!r} or {even[1]!r} could be the separator; add a header")
    if not even and needed == 1 and not any(1 not in widths[separator] for separator in wide):
        return ONE_COLUMN, 1
    # Where none is even, reading by the likeliest names the first line that does not fit.
    best = max(even[:1] or wide or SEPARATORS, key=lambda each: (usual[each] > 1, widths[each][usual[each]]))
    return best, usual[best]
