"""A column of numbers, in which a comma or a point means the same in every row."""

import math
import re
from collections.abc import Sequence

from albert_tf.core.errors import AlbertError

# How a number is written where the decimal mark is a point, and where it is a comma.
_FORMS = {
    ".": re.compile(r"[^,]*|[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[^.]*|[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")


def _fits(cell: str, mark: str) -> bool:
    return cell.count(mark) < 2 and len(cell) < 100 and bool(_FORMS[mark].fullmatch(cell))


def decimal_mark(cells: Sequence[tuple[str, str]]) -> str:
    """Returns a column's decimal mark, given each cell with its place in the file.

    A column without commas uses the point. An ambiguous column, with only numbers such as 1,234, is refused.
    """
    marks = [mark for mark in _FORMS if all(_fits(cell, mark) for cell, _ in cells)]
    with_comma = next(((cell, where) for cell, where in cells if "," in cell), None)
    if with_comma and len(marks) != 1:
        cell, where = with_comma
        raise AlbertError(
            f"{where}: in {cell[:40]!r}, the comma may part thousands or decimals, and the column does not tell which; "
            "write plain numbers such as 1234.5"
        )
    return marks[0] if with_comma else "."


def parse_number(cell: str, where: str, mark: str = ".") -> float:
    plain = cell.replace("," if mark == "." else ".", "").replace(mark, ".").replace("\u2212", "-")
    plain = _THOUSANDS_SPACE.sub("", plain)
    try:
        value = float(plain) if _fits(cell, mark) else math.nan
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise AlbertError(f"{where}: {cell[:40]!r} is not a plain number such as 1234{mark}5")
    return value
