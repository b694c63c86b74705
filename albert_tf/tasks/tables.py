"""Tables as users save them: CSV, TSV, JSON and JSON lines, with columns found by name."""

import csv
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from albert_tf.card import Card
from albert_tf.errors import AlbertError, note
from albert_tf.tasks.rows import Rows, Source
from albert_tf.text import files

SEPARATORS = "\t,;|"
HEADER_WITHIN = 30  # rows of title that may stand above the header

_PAIRS = [
    ("sentence1", "sentence2"), ("#1 string", "#2 string"), ("question1", "question2"),
    ("text_a", "text_b"), ("text", "text_b"), ("text1", "text2"), ("sentence_a", "sentence_b"),
    ("premise", "hypothesis"), ("question", "sentence"), ("anchor", "positive"),
    ("query", "passage"), ("query", "document"), ("question", "context"),
]  # fmt: skip
_TEXTS = (
    "text sentence review review_text comment comment_text tweet message content body document "
    "description utterance question query headline title"
).split()
_LABELS = "label gold_label labels class category sentiment target is_duplicate quality intent topic".split()
_VALUES = "score similarity value rating stars".split()


ColumnNames = Mapping[str, str | Sequence[str]]  # as users give them, by role; only "label" may have several


@dataclass
class Columns:
    """Names or 1-based numbers for the roles "text", "text_b" and "label"."""

    given: dict[str, str] = field(default_factory=dict)  # by the user: these must exist
    found: dict[str, str] = field(default_factory=dict)  # in the last table read: tried next
    several_labels: tuple[str, ...] = ()  # given in place of one "label"

    @classmethod
    def of(cls, names: ColumnNames | None, card: Card | None = None) -> "Columns":
        columns = cls(found=dict(card.columns) if card else {})
        for role, given in (names or {}).items():
            listed = [str(given)] if isinstance(given, str | int) else list(map(str, given))
            if len(listed) == 1:
                columns.given[role] = listed[0]
            elif role == "label" and listed:
                columns.several_labels = tuple(listed)
            else:
                raise AlbertError(f"the {role} needs one column, not {len(listed)}")
        return columns


@dataclass(frozen=True)
class Wanted:
    pair: bool | None = None  # None: as the file has it
    label: bool | None = True  # None: if the file has one
    numeric: bool = False


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]  # by role
    record: dict[str, Any]  # the whole row, by column


def read_table(path: Source, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    if columns.several_labels and wanted.label is not False:
        raise AlbertError("this task takes one --label-column; several are for --task multilabel")
    if isinstance(path, Rows):
        two = ("text", "text_b") if wanted.pair else ("text", "label")
        return _from_records(path, path.records([two, ("text", "text_b", "label")]), columns, wanted)
    start = files.head(path)
    if not start.strip():
        raise AlbertError(f"{path}: the file is empty")
    if files.is_json_lines(path):
        return _from_records(path, files.json_lines(path), columns, wanted)
    if files.suffix(path) == ".json":
        records = files.json_document(path)
        if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
            raise AlbertError(f"{path}: expected a list of objects, or one object a line")
        return _from_records(path, enumerate(records, 1), columns, wanted)
    return _from_cells(path, start, columns, wanted)


def has_header(path: Path) -> bool:
    """For input that has no suffix to tell by. Below the first line, one word such as "review" is only a text."""
    start, wanted = files.head(path).lstrip(), Wanted(label=False)
    _, line, names = _find_header(start, Columns(), wanted)
    return "text" in _match(names, Columns(), wanted) and (line == 1 or len(names) > 1)


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name.lower())


def _match(names: Sequence[str], columns: Columns, wanted: Wanted) -> dict[str, int]:
    """The roles that this header fills."""
    places = {_key(name): index for index, name in reversed(list(enumerate(names)))}
    roles: dict[str, int] = {}
    for role, name in columns.given.items():
        if _key(name) in places:
            roles[role] = places[_key(name)]

    def take(needed: tuple[str, ...], options: Sequence[Sequence[str | None]]) -> None:
        if any(role in columns.given or role in roles for role in needed):
            return
        for option in [[columns.found.get(role) for role in needed], *options]:
            indices = [places.get(_key(name or "\0"), -1) for name in option]
            if -1 not in indices and not set(indices) & set(roles.values()):
                roles.update(zip(needed, indices, strict=True))
                return

    if wanted.pair is not False:
        take(("text", "text_b"), _PAIRS)
    take(("text",), [[name] for name in _TEXTS])
    if wanted.label is not False:
        order = _VALUES + _LABELS if wanted.numeric else _LABELS + _VALUES
        take(("label",), [[name] for name in order])
    if wanted.label is False:
        roles.pop("label", None)
    return roles


def _missing(roles: dict[str, int], columns: Columns, wanted: Wanted) -> list[str]:
    needed = {"text": True, "text_b": wanted.pair or "text_b" in columns.given}
    needed["label"] = wanted.label or (wanted.label is None and "label" in columns.given)
    return [role for role, need in needed.items() if need and role not in roles]


def _settle(where: str, names: Sequence[str], roles: dict[str, int], columns: Columns, wanted: Wanted) -> None:
    for role in _missing(roles, columns, wanted):
        what = f"named {columns.given[role]!r}" if role in columns.given else f"for the {role}"
        shown = ", ".join(repr(name[:30]) for name in names[:20])
        raise AlbertError(
            f"{where}: no column {what} among {shown}; give its name (or, with no header, "
            f"its number) with --{role.replace('_', '-')}-column"
        )
    for role, index in roles.items():
        if [_key(name) for name in names].count(_key(names[index])) > 1:
            raise AlbertError(f"{where}: two columns are named {names[index]!r}; which is the {role}?")
    chosen = {role: names[index].strip() for role, index in roles.items()}
    if chosen != columns.found:
        note(f"{where}: " + ", ".join(f"{role} from {name!r}" for role, name in chosen.items()))
    columns.found = chosen


def _from_records(
    path: Source, records: Iterator[tuple[int, dict[str, Any]]], columns: Columns, wanted: Wanted
) -> Iterator[TableRow]:
    keys: dict[str, str] = {}
    for line, record in records:
        if not keys:
            names = list(record)
            _settle(f"{path}:{line}", names, _match(names, columns, wanted), columns, wanted)
            keys = {role: _key(name) for role, name in columns.found.items()}
        values = {_key(name): value for name, value in record.items()}
        for key in keys.values():
            if key not in values or isinstance(values[key], list | dict):
                raise AlbertError(f"{path}:{line}: {key!r} is missing, or is not one value")
        yield TableRow(line, {role: _as_text(values[key]) for role, key in keys.items()}, record)


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # JSON has one kind of number: 1.0 is 1
    if isinstance(value, int | float):
        return json.dumps(value)
    return "" if value is None else str(value)


def _rows(path: Path, separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(files.MAX_LINE)
    reader = csv.reader(
        files.read_lines(path),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _QuoteError(f"{path}:{line}: a quote is not closed or not doubled ({error})") from None


class _QuoteError(AlbertError):
    pass


def _tabs_are_quoted(path: Path) -> bool:
    """Spreadsheets quote their TSV; GLUE's quotes are part of the text."""
    try:
        quoted = [len(cells) for _, cells in itertools.islice(_rows(path, "\t", True), 100_000)]
    except _QuoteError:
        return False
    literal = [len(cells) for _, cells in itertools.islice(_rows(path, "\t", False), 100_000)]
    return len(quoted) == len(literal) or len(set(literal)) > 1


def _find_header(start: str, columns: Columns, wanted: Wanted) -> tuple[str, int, list[str]]:
    """The separator, line number and names of the first line that best fills the roles."""
    best: tuple[Any, ...] = ((-9, 0, 0), ",", 1, [])
    lines = [(number, line) for number, line in enumerate(start.split("\n"), 1) if line.strip()]
    for (number, line), separator in itertools.product(lines[:HEADER_WITHIN], SEPARATORS):
        names = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
        missing = _missing(_match(names, columns, wanted), columns, wanted)
        rank = (-len(missing), -number, len(names))
        best = max(best, (rank, separator, number, names), key=lambda option: option[0])
    return best[1:]


def _from_cells(path: Path, start: str, columns: Columns, wanted: Wanted) -> Iterator[TableRow]:
    separator, header, names = _find_header(start, columns, wanted)
    roles = _match(names, columns, wanted)
    if _missing(roles, columns, wanted):
        numbers = columns.given or columns.found
        if len(names) == 4 and re.match(r"\s*\w+\t[01]\t[*?]*\t", start) and not columns.given:
            separator, numbers = "\t", {"text": "4", "label": "2"}  # CoLA has no header
        if numbers and all(n.isdigit() and 0 < int(n) <= len(names) for n in numbers.values()):
            header, names = 0, [str(number + 1) for number in range(len(names))]
            roles = _match(names, Columns(numbers), wanted)
    _settle(f"{path}:{header or 1}", names, roles, columns, wanted)

    if len(names) == 1 and files.suffix(path) == ".tsv":
        separator = "\t"
    elif len(names) == 1:
        separator = "\x1f"  # one column: a comma is part of the text
    last, distinct_names = max(roles.values()), _distinct(names)
    for line, cells in _rows(path, separator, separator != "\t" or _tabs_are_quoted(path)):
        if line <= header or (header and cells == names):
            continue
        if len(cells) <= last or any(cell.strip() for cell in cells[len(names) :]):
            raise AlbertError(
                f"{path}:{line}: {len(cells)} fields where the header has {len(names)}; "
                f"a text that holds {separator!r} needs quotes"
            )
        row = {role: cells[index] for role, index in roles.items()}
        if wanted.numeric and "label" in row and not re.search(r"[1-9],\d{3}\b", row["label"]):
            row["label"] = row["label"].replace(",", ".")  # 3,5; 1,234 could be either, and is refused
        yield TableRow(line, row, dict(zip(distinct_names, cells, strict=False)))


def _distinct(names: list[str]) -> list[str]:
    """A name that repeats gets its column's number, so that no cell hides another."""
    seen: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        seen[f"{name}_{number}" if name in seen else name] = None
    return list(seen)
