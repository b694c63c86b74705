"""Each row's labels in a table: a list, labels joined in one cell, or a column of 0 and 1 for each."""

import contextlib
import itertools
import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.reading import TableRow, require_value
from albert_tf.tables.rows import as_text
from albert_tf.tasks.labels.class_names import JOINERS, split_at
from albert_tf.tasks.labels.label_spellings import label_key

NAMES = (
    "labels tags categories topics genres classes emotions intents "
    "label tag category topic genre class target accept intent"
).split()
WEAK_JOINERS = ("/", r"\+", "&", " ")  # these split a cell only if all of its parts stand alone in other rows
MARKS = dict.fromkeys(("1", "x", "y", "yes", "true"), True) | dict.fromkeys(("0", "", "n", "no", "false"), False)
MISSING = ("NaN", "nan", "<NA>", "set()")  # as pandas and Python write an empty cell

# Words in the name of a column that is about the row, and not about what its text says.
_BOOKKEEPING = re.compile(
    r"(?i)(?<![a-z])(verified|checked|reviewed|approved|validated|confirmed|annotated|labell?ed|done|flag(ged)?|"
    r"unclear|duplicate|split|fold|train|test|notes?|remarks?)$"
)

LabelSet = tuple[str, ...]


def _text(value: Any) -> str:
    return as_text(value).strip()


def _mark(value: Any) -> bool | None:
    text = _text(value)
    return MARKS.get(text) if text in MARKS else False if text in MISSING else MARKS.get(label_key(text))


def label_columns(rows: list[TableRow], columns: Columns, card: Card) -> list[str]:
    """Returns the label columns: either one column of labels, or one column of marks for each label."""
    where, texts = rows[0].where, {columns.found.get(role) for role in ("text", "text_b")}
    present = {name.strip().lower(): name for row in rows for name in row.record if name.strip() not in texts}
    shown = ", ".join(map(repr, list(present.values())[:20]))
    given = list(columns.several_labels)
    if one := columns.given.get("label"):
        given = [one] if one.strip().lower() in present else one.split(",")
    for name in given:
        if name.strip().lower() not in present:
            raise AlbertError(f"{where}: no column named {name!r} among {shown}")
    if given:
        return [present[name.strip().lower()] for name in given]

    if "label" in card.columns and (before := present.get(card.columns["label"].lower())):
        return [before]
    own = [present[label.lower()] for label in card.labels if label.lower() in present]
    if own and len(own) == len(card.labels):
        return own
    cells = {name: Counter(_text(row.record.get(name)) for row in rows) for name in present.values()}
    for name in (present[name] for name in NAMES if name in present):
        if not _holds_marks(cells[name]):
            return [name]
    marked = [name for low, name in present.items() if low not in ("", "id") and _holds_marks(cells[name])]
    if own or len(marked) > 1:
        return own or _labels_among(marked, cells, where)
    raise AlbertError(
        f"{where}: no column of labels among {shown}; give its name, "
        "or the names of several columns of 0 and 1, with --label-column"
    )


def _holds_marks(cells: Counter[str]) -> bool:
    """Returns whether a column holds marks, such as 0 and 1.

    It is enough that half of the filled cells are marks. A wrong cell is then reported, and does not hide its column.
    """
    return 2 * sum(n for cell, n in cells.items() if cell and _mark(cell) is not None) >= cells.total() - cells[""]


def _labels_among(marked: list[str], cells: dict[str, Counter[str]], where: str) -> list[str]:
    """Returns the columns of marks that are labels.

    A column that has only one value says nothing, and is dropped. A column that is named, written or placed unlike the
    others is doubtful, and raises an error.
    """
    names = [name for name in marked if len(set(map(_mark, cells[name]))) > 1]
    names = names if len(names) > 1 else [name for name in marked if any(map(_mark, cells[name]))]
    others_before = dict(zip(cells, itertools.accumulate(name not in marked for name in cells), strict=True))

    def kind(name: str) -> tuple[object, ...]:
        yes = min((label_key(cell)[0] for cell in cells[name] if _mark(cell)), default="1")  # of "1", "x", "true"...
        return yes, others_before[name], name.lower().startswith(("is_", "has_"))

    usual = [found for found, _ in Counter(map(kind, names)).most_common(1)]
    odd = [name for name in names if _BOOKKEEPING.search(name.strip()) or kind(name) not in usual]
    if odd or len(names) < 2:
        likely = ",".join(name.strip() for name in names if name not in odd)
        raise AlbertError(
            f"{where}: {(odd or marked)[0]!r} holds marks, but does not look like a label; name the columns of labels "
            f"with --label-column {shlex.quote(likely) if 0 < len(likely) < 1000 else 'a,b'}"
        )
    return names


def are_marks(names: list[str], rows: list[TableRow], known: Sequence[str]) -> bool:
    """Returns whether each of these columns holds the marks of one label."""
    is_label = names[0].strip().lower() in map(str.lower, known)
    return len(names) > 1 or (is_label and all(_mark(row.record.get(names[0])) is not None for row in rows))


def marked_labels(row: TableRow, names: list[str]) -> LabelSet:
    marks = {name: _mark(row.record.get(name)) for name in names}
    for name in (name for name, mark in marks.items() if mark is None):
        raise AlbertError(
            f"{row.where}: {name!r} is {_text(row.record[name])[:40]!r}, where a label's column holds 0 or 1; "
            "mend the cell, or choose the columns with --label-column"
        )
    return tuple(name.strip() for name, mark in marks.items() if mark)


def listed_labels(rows: list[TableRow], name: str, known: Sequence[str]) -> list[LabelSet]:
    """Returns each row's labels from the one column `name`. `known` are the labels of a trained model."""
    cells = [_cell(row, name, known) for row in rows]
    parts = _split({cell for cell in cells if isinstance(cell, str)}, known)
    lists = [parts[cell] if isinstance(cell, str) else cell for cell in cells]
    size = Counter(map(len, lists)).most_common(1)[0][0]
    fit = [len(items) == size > 1 and set(map(label_key, items)) <= {"0", "1", "true", "false"} for items in lists]
    # A list of names never repeats a name. So if most rows look like marks, the other rows are mistakes.
    is_marks = all(fit) or (2 * sum(fit) > len(fit) and size > 2)
    if not is_marks or (set(lists[0]) <= set(known) and size != len(known)):
        return [tuple(items) for items in lists]
    if not all(fit):
        raise AlbertError(f"{rows[fit.index(False)].where}: {name!r} must have {size} marks, 0 or 1, as in other rows")
    labels = known if len(known) == size else [str(index) for index in range(size)]
    return [tuple(label for label, mark in zip(labels, items, strict=True) if _mark(mark)) for items in lists]


def _cell(row: TableRow, name: str, known: Sequence[str]) -> str | list[str]:
    """Returns the cell's list of labels, or its text if that has yet to be split."""
    cell = row.record.get(name)
    if not isinstance(cell, list | tuple | dict | bytes):
        text = require_value(row.where, name, _text(cell))
        if text in known or not re.fullmatch(r"(?s)\[.*\]|\([^()]*\)|\(['\"].*\)|\{.*\}", text):
            return "" if text in MISSING and text not in known else text
        cell = _printed_list(text)
    if not isinstance(cell, list | tuple) or any(isinstance(item, list | tuple | dict | bytes) for item in cell):
        raise AlbertError(f"{row.where}: the labels must be a list of names, not {cell!r:.60}")
    return [label for label in map(_text, cell) if label]


def _printed_list(text: str) -> Any:
    """Parses a list, a tuple or a set that JSON, Python, NumPy or PostgreSQL wrote into a cell."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text) or []
    if re.search(r"['\"]\s*:", text):  # a dict
        return text
    bare = r"[^\s,]+" if re.fullmatch(r"([\d\s.,]|True|False)*", text[1:-1]) else r"[^\s,][^,]*"
    return ["".join(found) for found in re.findall(rf"'([^']*)'|\"([^\"]*)\"|({bare})", text[1:-1])]


def _split(cells: set[str], known: Sequence[str]) -> dict[str, list[str]]:
    """Returns the labels of each cell.

    If the column has a second joiner, that one splits a text only where other rows show its parts to be labels.
    """
    parts = {cell: [cell] if cell else [] for cell in cells}
    whole, is_first = set(map(label_key, known)), True
    for joiner in JOINERS + WEAK_JOINERS:
        pieces = {piece: split_at(joiner, piece) for own in parts.values() for piece in own}
        alone = whole | {label_key(piece) for piece in pieces}
        uses = Counter(label_key(part) for own in pieces.values() for part in set(own))
        is_used = any(own != [piece] for piece, own in pieces.items())
        for piece, own in pieces.items():
            keys = list(map(label_key, own))
            is_shown = not alone.isdisjoint(keys) or all(uses[key] > 1 for key in keys)
            splits = alone.issuperset(keys) if joiner in WEAK_JOINERS else is_first or is_shown
            if own and (label_key(piece) in whole or not splits):
                pieces[piece] = [piece]
        parts = {cell: [part for piece in own for part in pieces[piece]] for cell, own in parts.items()}
        is_first = is_first and not is_used
    return parts
