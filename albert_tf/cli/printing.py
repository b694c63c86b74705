"""Prints results on stdout, as JSON lines or as text for people."""

import contextlib
import io
import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from albert_tf.core.errors import AlbertError, for_terminal
from albert_tf.tasks.pretrained import format_masks

MOST_LABELS = 10  # rows of `per_label` that are printed
MOST_ROWS, MOST_CHARACTERS = 20, 70  # the most data rows that are printed, and the most characters of each text
TABLES = {
    "per_label": "per_label, weakest first",
    "per_entity": "per_entity, weakest first",
    "confusions": "confusions, commonest first",
    "moved": "moved: the labels whose F1 changed most",
    "doubtful_rows": "doubtful_rows, worst first",
    "next_rows": "next_rows, each with the model's guess",
    "conflicts": "conflicts: copies of one text with different labels",
    "coverage": "coverage: the share of rows answered at each --min-score, and their accuracy",
}


class ReaderGoneError(OSError):
    """Standard output was closed, for example by `| head`. The reader has all that it wants."""


def print_line(text: str) -> None:
    with _writing():
        print(for_terminal(text))


def flush_lines() -> None:
    with _writing():
        sys.stdout.flush()


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise ReaderGoneError from None
    except OSError as error:
        discard(sys.stdout.fileno())  # or Python would fail again when it flushes stdout at exit
        raise AlbertError(f"standard output: {error.strerror}") from None


def show(result: Mapping[str, Any], as_json: bool) -> None:
    print_line(json.dumps(result) if as_json else _for_people(result))


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    if isinstance(value, dict):
        return ", ".join(f"{name} {_value(item)}" for name, item in value.items())
    return f"{value:,}" if type(value) is int else str(value)


def _table(header: list[str], rows: list[list[Any]]) -> str:
    from rich.console import Console  # the light install has no rich
    from rich.table import Column, Table

    table = Table(*(Column(for_terminal(name), justify="right") for name in header), box=None)
    for row in rows:
        table.add_row(*(for_terminal(_value(cell)) for cell in row))
    text = io.StringIO()  # labels are not markup, and are never cut to the terminal's width
    Console(file=text, width=100_000, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _records(records: list[dict[str, Any]]) -> str:
    shortened = (
        record | {name: _start_of(record[name]) for name in {"text", "text_b"} & record.keys()} for record in records
    )
    return _table(list(records[0]), [list(record.values()) for record in shortened])


def _confusion(labels: list[str], counts: list[list[int]]) -> str:
    """Returns the confusion matrix as text. If the labels are too long for the header, the columns are numbered."""
    header = labels
    if len("  ".join(labels)) > MOST_CHARACTERS:
        header = [str(number) for number in range(1, len(labels) + 1)]
        labels = [f"{label} ({number})" for label, number in zip(labels, header, strict=True)]
    return _table(["", *header], [[label, *row] for label, row in zip(labels, counts, strict=True)])


def _start_of(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= MOST_CHARACTERS else f"{line[: MOST_CHARACTERS - 3]}..."


def _for_people(result: Mapping[str, Any]) -> str:
    lines, width = [], max(map(len, result))
    for name, value in result.items():
        if name == "confusion" and len(value["labels"]) > MOST_LABELS and "confusions" in result:
            continue  # it would be mostly zeros
        if name == "confusion":
            lines += ["confusion (rows expected, columns predicted)", _confusion(**value)]
        elif name == "f1" and len(labels := result.get("confusion", {}).get("labels", ())) == 2:
            lines.append(f"{name:<{width}}  {_value(value)} (of {labels[1]!r})")
        elif name == "against":
            lines += ["", "against (the old model, and the new one's lead over it)", _for_people(value)]
        elif name == "table":
            lines.append(_records(value))
        elif name in ("per_label", "per_entity") and len(value) > MOST_LABELS:
            lines += [f"{name}, the weakest {MOST_LABELS} of {len(value):,} (--json and --report have all)"]
            lines.append(_records(value[:MOST_LABELS]))
        elif name in ("doubtful_rows", "next_rows", "conflicts") and len(value) > MOST_ROWS:
            lines += [f"{TABLES[name]}: {MOST_ROWS} of {len(value):,} (--json and --out have all)"]
            lines.append(_records(value[:MOST_ROWS]))
        elif name in TABLES:
            lines += [TABLES[name], _records(value)] if value else []
        else:
            lines.append(f"{name:<{width}}  {format_masks(value) if name == 'masks' else _value(value)}")
    return "\n".join(lines)


def discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def hide_library_logs() -> None:
    """Keeps the logs of TensorFlow, LiteRT and the converters off the terminal, unless TF_CPP_MIN_LOG_LEVEL is 0.

    C++ code writes straight to file descriptor 2. So that descriptor is discarded, and Python's messages go to a copy
    of it.
    """
    original = sys.__stderr__
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0" or original is None or sys.stderr is not original:
        return
    logging.disable(logging.WARNING)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=original.encoding, errors="backslashreplace")
    discard(2)
