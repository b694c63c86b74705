"""Results on stdout: JSON lines, or text for people."""

import json
import sys
from typing import Any

from albert_tf.core.errors import for_terminal
from albert_tf.tasks.pretrained import format_masks

MOST_LABELS = 10  # rows of `per_label` that are printed
TABLES = {
    "per_label": "per_label, weakest first",
    "confusions": "confusions, commonest first",
    "coverage": "coverage: the share of rows answered at each --min-score, and their accuracy",
}


class ReaderGoneError(OSError):
    """Standard output was closed, as by `| head`: the reader has all that it wants."""


def print_line(text: str) -> None:
    try:
        print(for_terminal(text))
    except BrokenPipeError:
        raise ReaderGoneError from None


def flush_lines() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        raise ReaderGoneError from None


def show(result: dict[str, Any], as_json: bool) -> None:
    print_line(json.dumps(result) if as_json else _for_people(result))


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    if isinstance(value, dict):
        return ", ".join(f"{name} {_value(item)}" for name, item in value.items())
    return f"{value:,}" if type(value) is int else str(value)


def _table(rows: list[list[Any]]) -> list[str]:
    cells = [[_value(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in cells]


def _records(records: list[dict[str, Any]]) -> list[str]:
    return _table([list(records[0]), *(list(record.values()) for record in records)])


def _for_people(result: dict[str, Any]) -> str:
    if "pieces" in result:
        return f"{' '.join(result['pieces'])}\t{' '.join(map(str, result['ids']))}"
    lines, width = [], max(map(len, result))
    for name, value in result.items():
        if name == "confusion":
            rows = [[label, *counts] for label, counts in zip(value["labels"], value["counts"], strict=True)]
            lines += ["confusion (rows expected, columns predicted)", *_table([["", *value["labels"]], *rows])]
        elif name == "table":
            lines += _records(value)
        elif name == "per_label" and len(value) > MOST_LABELS:
            lines += [f"per_label, the weakest {MOST_LABELS} of {len(value):,} (--json and --report have all)"]
            lines += _records(value[:MOST_LABELS])
        elif name in TABLES:
            lines += [TABLES[name], *_records(value)] if value else []
        else:
            lines.append(f"{name:<{width}}  {format_masks(value) if name == 'masks' else _value(value)}")
    return "\n".join(lines)
