"""Each row's labels in a table: a list, labels joined in one cell, or a column of 0 and 1 for each."""

import json
import re
from collections.abc import Sequence
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.reading import TableRow, as_text

NAMES = (
    "labels tags categories topics genres classes emotions label tag category topic genre class target accept".split()
)
JOINERS = "|;,"  # a column has one: the first of these that is in it
MARKS = dict.fromkeys(("1", "1.0", "x", "y", "yes", "true"), True)
MARKS |= dict.fromkeys(("0", "0.0", "", "n", "no", "false"), False)

LabelSet = tuple[str, ...]


def read_label_sets(source: object, rows: list[TableRow], columns: Columns, card: Card) -> list[LabelSet]:
    """A single column that is taken goes into `columns.found`."""
    known = card.labels
    names = _label_columns(rows[0].where, rows, columns, card)
    if not known:
        note(f"{source}: labels from {', '.join(map(repr, names))}")
    if len(names) > 1:
        return [tuple(name.strip() for name in names if _is_marked(row, name)) for row in rows]
    columns.found["label"] = names[0]
    cells = [row.record.get(names[0]) for row in rows]
    joiner = next((mark for mark in JOINERS if any(isinstance(cell, str) and mark in cell for cell in cells)), ",")
    lists = [_split(cell, joiner, known, row.where) for cell, row in zip(cells, rows, strict=True)]
    if _are_marks(lists) and not (set(lists[0]) <= set(known) and len(lists[0]) != len(known)):
        labels = known if len(known) == len(lists[0]) else [str(index) for index in range(len(lists[0]))]
        lists = [[label for label, mark in zip(labels, marks, strict=True) if MARKS[mark]] for marks in lists]
    return [tuple(dict.fromkeys(labels)) for labels in lists]


def _label_columns(where: str, rows: list[TableRow], columns: Columns, card: Card) -> list[str]:
    texts = {columns.found.get(role) for role in ("text", "text_b")}
    present = {name.strip().lower(): name for row in rows for name in row.record if name.strip() not in texts}
    given = list(columns.several_labels)
    if one := columns.given.get("label"):
        given = [one] if one.strip().lower() in present else one.split(",")
    for name in given:
        if name.strip().lower() not in present:
            raise AlbertError(f"{where}: no column named {name!r} among {', '.join(map(repr, present.values()))}")
    if given:
        return [present[name.strip().lower()] for name in given]

    if before := present.get(card.columns.get("label", "").strip().lower()):
        return [before]
    if card.labels and all(label.lower() in present for label in card.labels):
        return [present[label.lower()] for label in card.labels]
    marked = [name for name in present.values() if all(_text(row.record.get(name)).lower() in MARKS for row in rows)]
    for name in NAMES:
        if name in present and present[name] not in marked:
            return [present[name]]
    if len(marked) > 1:
        return marked
    raise AlbertError(
        f"{where}: no column of labels among {', '.join(map(repr, present.values()))}; give its name, "
        "or the names of several columns of 0 and 1, with --label-column"
    )


def _text(value: Any) -> str:
    return as_text(value).strip()


def _is_marked(row: TableRow, name: str) -> bool:
    cell = _text(row.record.get(name))
    if cell.lower() not in MARKS:
        raise AlbertError(f"{row.where}: {name!r} is {cell[:40]!r}; one of several label columns holds 0 or 1")
    return MARKS[cell.lower()]


def _split(cell: Any, joiner: str, known: Sequence[str], where: str) -> list[str]:
    if isinstance(cell, list | tuple):
        items = list(cell)
    elif isinstance(cell, dict):
        items = [cell]
    elif (text := _text(cell)) in known:
        items = [text]
    elif text.startswith("[") and text.endswith("]"):
        items = _printed_list(text)
    else:
        items = text.split(joiner)
    if any(isinstance(item, list | tuple | dict) for item in items):
        raise AlbertError(f"{where}: the labels must be a list of names, not {cell!r:.60}")
    return [label for label in map(_text, items) if label]


def _printed_list(text: str) -> list[Any]:
    """As JSON, Python or NumPy writes a list into a cell."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if quoted := re.findall(r"'([^']*)'|\"([^\"]*)\"", text):
            return [single or double for single, double in quoted]
        return text[1:-1].split("," if "," in text or re.search(r"[^\d\s.]", text[1:-1]) else None)


def _are_marks(lists: list[list[str]]) -> bool:
    """Whether each row has a 0 or a 1 for every label, in place of the names of its own."""
    size = len(lists[0])
    return size > 1 and all(len(items) == size and set(items) <= {"0", "1"} for items in lists)
