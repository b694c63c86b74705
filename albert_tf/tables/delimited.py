"""The cells of a CSV or TSV file, by its layout."""

import csv
import itertools
import re
from collections.abc import Iterator

from albert_tf.core.errors import AlbertError
from albert_tf.tables.layout import Layout, csv_rows
from albert_tf.text import files

Numbered = Iterator[tuple[int, list[str]]]  # each row's first line, and its cells

MAX_ROW_LINES = 500_000

_MARKDOWN = re.compile(r"```|.*\n\|? *:?-{3,}:? *\|")  # a fence, or the rule below a header
_WRITTEN_QUOTES = re.compile(r'""|(^|\t)"[^"\t]*"(\t|$)')


def read_cells(file: files.Opened, layout: Layout) -> Numbered:
    """Returns the rows below the header, each with its line number."""
    if _MARKDOWN.match(file.start):
        raise AlbertError(f"{file}:1: this is Markdown; save the table alone, as CSV")
    if layout.separator != "\t" or _are_tabs_quoted(file, layout):
        return ((line, cells) for line, cells, _ in _quoted(file, layout))
    lines = itertools.islice(enumerate(file.lines(), 1), layout.header_line, None)
    return ((line, text.removesuffix("\n").split("\t")) for line, text in lines)


def _quoted(file: files.Opened, layout: Layout) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yields the rows as a spreadsheet reads them, each with its line number, its cells and its raw lines."""
    line, size, taken = layout.header_line + 1, 0, list[str]()

    def within_limits() -> Iterator[str]:
        nonlocal size
        for text in itertools.islice(file.lines(), layout.header_line, None):
            taken.append(text)
            if (size := size + len(text)) > files.MAX_LINE or len(taken) > MAX_ROW_LINES:
                raise csv.Error(
                    f"the row is over the limit of {files.MAX_LINE:,} characters or {MAX_ROW_LINES:,} lines"
                )
            yield text

    is_spaced = layout.separator != "\t" and any(name.startswith(" ") for name in layout.names[1:])
    reader = csv.reader(within_limits(), delimiter=layout.separator, skipinitialspace=is_spaced, strict=True)
    try:
        for cells in csv_rows(reader):
            yield line, cells, taken
            line, size, taken = line + len(taken), 0, []
    except csv.Error as error:
        raise AlbertError(f"{file}:{line}: a quote is not closed or not doubled ({error})") from None


def _are_tabs_quoted(file: files.Opened, layout: Layout) -> bool:
    """Returns whether the quotes in a TSV file enclose cells.

    Spreadsheets quote their cells. In GLUE's files, quotes are part of the text, and one may happen to close another.
    """

    def is_row(text: str) -> bool:
        return text == "\n" or (text.count("\t") >= max(1, *layout.roles.values()) and not _WRITTEN_QUOTES.search(text))

    try:
        return not any(len(lines) > 1 and all(map(is_row, lines)) for _, _, lines in _quoted(file, layout))
    except AlbertError:
        return False
