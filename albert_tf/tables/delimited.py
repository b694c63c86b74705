"""The cells of a CSV or TSV file, by its layout."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from albert_tf.core.errors import AlbertError
from albert_tf.tables.layout import Layout
from albert_tf.text import files

Numbered = Iterator[tuple[int, list[str]]]  # each row's first line, and its cells

MAX_ROW_LINES = 500_000
ROW_LIMIT = f"{files.MAX_LINE:,} characters or {MAX_ROW_LINES:,} lines"

_QUOTED = re.compile(r'"[^"]*"')
_MARKDOWN = re.compile(r"\s*(```\w*|\|?( *:?-{3,}:? *\|)+( *:?-{3,}:? *)?)\s*")  # a fence, or the rule below a header


def read_cells(path: files.File, start: str, layout: Layout) -> Numbered:
    """The rows below the header. `start` is the text that the layout was found from."""
    csv.field_size_limit(files.MAX_LINE)
    lines: Iterator[str] = itertools.islice(files.read_lines(path, any_encoding=True), layout.header_line, None)
    if start.startswith("```") or layout.separator == "|":
        lines = ("\n" if _MARKDOWN.fullmatch(line) else line for line in lines)
    if layout.separator != "\t":
        return _quoted(path, lines, layout)
    sample = [f"{line}\n" for line in start.split("\n")[layout.header_line :]]
    return _tabbed(lines, layout, _are_tabs_quoted(sample, layout))


def _quoted(path: files.File, lines: Iterable[str], layout: Layout) -> Numbered:
    line, size = layout.header_line + 1, 0  # of the row that is being read

    def within_limits() -> Iterator[str]:
        nonlocal size
        for number, text in enumerate(lines, layout.header_line + 1):
            size += len(text)
            if _is_too_long(number - line, size):
                raise AlbertError(f"{path}:{line}: the row is over the limit of {ROW_LIMIT}; is a quote not closed?")
            yield text

    reader = csv.reader(within_limits(), delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line, size = layout.header_line + reader.line_num + 1, 0
    except csv.Error as error:
        raise AlbertError(f"{path}:{line}: a quote is not closed or not doubled ({error})") from None


def _is_too_long(lines: int, characters: int) -> bool:
    return lines > MAX_ROW_LINES or characters > files.MAX_LINE


def _next_quoted(lines: Iterator[str], layout: Layout) -> tuple[list[str] | None, list[str]]:
    """One row as a spreadsheet would read it, or None if its quotes must be text; and the lines that were taken."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        size = 0
        for line in lines:
            taken.append(line)
            size += len(line)
            if _is_too_long(len(taken), size):
                raise csv.Error
            yield line

    try:
        cells = next(csv.reader(take(), delimiter="\t", strict=True), None)
    except csv.Error:
        return None, taken
    starts_whole = len(taken) > 1 and taken[0].count("\t") == len(layout.names) - 1
    return None if starts_whole and all(_is_plain_row(line, layout) for line in taken) else cells, taken


def _is_plain_row(line: str, layout: Layout) -> bool:
    """If each line of a quoted cell is one, a stray quote opened it, and one in a later row happened to close it."""
    cells = line.removesuffix("\n").split("\t")
    is_whole = max(*layout.roles.values(), 1) < len(cells) <= len(layout.names)
    shows_a_writer = '""' in line or any(_QUOTED.fullmatch(cell) for cell in cells)
    return line == "\n" or (is_whole and not shows_a_writer and all(cells[index] for index in layout.roles.values()))


def _are_tabs_quoted(sample: list[str], layout: Layout) -> bool:
    """Spreadsheets quote their TSV; GLUE's quotes are part of the text."""
    lines = iter([*sample, '"\n'])  # the last closes a cell that the sample cuts through
    while True:
        cells, taken = _next_quoted(lines, layout)
        if cells is None:
            return taken in ([], ['"\n'])


def _tabbed(lines: Iterator[str], layout: Layout, quoted: bool) -> Numbered:
    line = layout.header_line + 1
    while quoted:
        cells, taken = _next_quoted(lines, layout)
        if cells is None:  # from here on, quotes are text
            lines = itertools.chain(taken, lines)
            break
        yield line, cells
        line += len(taken)
    for number, text in enumerate(lines, line):
        yield number, text.removesuffix("\n").split("\t") if text != "\n" else []
