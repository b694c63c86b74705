"""Requests with an intent and entities: tagged text in any of its layouts, with a label beside each text."""

import ast
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import LABELS, Columns, Names, Wanted, key
from albert_tf.tables.markup import from_rasa, has_marks
from albert_tf.tables.reading import read_table, require_value
from albert_tf.tables.records import read_records
from albert_tf.tables.rows import Record, Rows, Source, as_text, open_source
from albert_tf.tables.shapes import Shape, shape_of
from albert_tf.tasks.features import Example
from albert_tf.tasks.reading.tagged_files import SPAN_KEYS, Tagged, from_record, tagged_rows, without_label
from albert_tf.text.files import Opened, lower_keys

INTENT_KEYS = tuple(dict.fromkeys(["intent", "intent_label", *LABELS, "cats"]))  # the last is doccano's and spaCy's
UNSTATED = ("entities",)
TEXT_TABLE = Wanted(("text", "label"), usual=(Wanted().usual[0], INTENT_KEYS))


def read_requests(source: Source, columns: Columns, trained: Names) -> Iterator[Example]:
    """Yields each request with its intent, which is read from the label column.

    A row that says nothing of entities gets none, and is marked with `UNSTATED`.
    """
    if columns.several_labels:
        raise AlbertError("this task takes one --label-column; several are for --task multilabel")
    file = open_source(source)
    given = columns.given.get("label")
    names = [given] if given else [*filter(None, [trained.get("label")]), *INTENT_KEYS]
    table = dataclasses.replace(TEXT_TABLE, trained=trained)
    shape = shape_of(file, table, columns.given, without_label(columns.given))
    rows = _from_table(file, columns, table) if shape is Shape.TABLE else _tagged(file, shape, columns, trained)
    unlabelled = 0
    for example, record in rows:
        name, label = _intent(example, record, names)
        if name and not name.isdecimal():  # a model remembers names, and not CoNLL's numbers
            columns.found = columns.found | columns.given | {"label": name}
        if label is None:
            unlabelled += 1
        else:
            yield dataclasses.replace(_unmarked(example), label=label, group=columns.group_of(example.where, record))
    if unlabelled:
        note(f"{file}: {unlabelled:,} rows have no intent chosen, and are left out")


def _unmarked(example: Example) -> Example:
    """Returns the example with the marks in its text turned into entities.

    It is an error if the row both marks entities in its text and lists them beside it.
    """
    if not has_marks(example.text) and example.target is not None:
        return example
    if example.target:
        raise AlbertError(f"{example.where}: entities are both marked in the text and listed beside it; keep one form")
    text, spans = from_rasa(example.text, example.where)
    marked = from_record(example.where, {"text": text, "spans": spans}, {})
    return marked.example if marked and spans else dataclasses.replace(example, target=[], unstated=UNSTATED)


def _tagged(file: Opened | Rows, shape: Shape, columns: Columns, trained: Names) -> Iterator[Tagged]:
    if isinstance(file, Rows):
        file = Rows(
            [record for _, record in file.records([("text", "intent"), ("text", "intent", "spans")])], file.name
        )
    given = dict(columns.given)
    _, first = next(read_records(file, Wanted(every_row=True)) or iter(()), (0, Record()))
    if "text" in trained and key(trained["text"]) in map(key, first):
        given.setdefault("text", trained["text"])
    return tagged_rows(file, shape, Columns(given), with_intents=True)


def _intent(example: Example, record: Record, names: list[str]) -> tuple[str, str | None]:
    """Returns the key that holds the intent, and the intent. The intent is None if no annotator chose one."""
    keys = {key(name): name for name in record}
    name = next((keys[key(name)] for name in names if key(name) in keys), None)
    if name is None:
        if example.is_blank:
            return "", ""
        wanted = f"named {names[0]!r}" if len(names) == 1 else "for the intent"
        raise AlbertError(
            f"{example.where}: no column {wanted}; name it `intent`, or give it with --label-column "
            "(in CoNLL, its number, or write `# intent = NAME` above the words)"
        )
    value = record[name]
    if isinstance(value, dict):  # spaCy's
        value = [label for label, chosen in value.items() if chosen]
    if isinstance(value, list | tuple):
        if not value:
            return name, None
        if len(value) > 1:
            raise AlbertError(f"{example.where}: {name!r} has {len(value)} values; a request has one intent")
        value = value[0]
    if isinstance(value, list | tuple | dict | bytes):
        raise AlbertError(f"{example.where}: {name!r} is not one value in UTF-8")
    label = require_value(example.where, name, as_text(value)).strip()
    if not (label or example.is_blank):
        raise AlbertError(f"{example.where}: the label is empty")
    return name, label


def _from_table(file: Opened | Rows, columns: Columns, table: Wanted) -> Iterator[Tagged]:
    for where, cells, row in read_table(file, columns, table):
        others = lower_keys({name: cell for name, cell in row.items() if name.strip() != columns.found["label"]})
        spans = {name: _listed(where, name, others[name]) for name in SPAN_KEYS[:2] if name in others}
        found = from_record(where, {"text": cells["text"], "annot_utt": others.get("annot_utt"), **spans}, {})
        assert found
        yield Tagged(found.example, row | {columns.found["label"]: cells["label"]})


def _listed(where: str, name: str, cell: str) -> Any:
    """Parses a list that is printed in a cell, as JSON or as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            if isinstance(found := parse(cell.strip() or "[]"), list | tuple):
                return found
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise AlbertError(f'{where}: {name!r} must be a list such as [[0, 4, "city"]], not {cell!r:.60}')
