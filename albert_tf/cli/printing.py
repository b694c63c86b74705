"""Results on stdout: JSON lines, or text for people."""

import json
from typing import Any

MOST_LABELS = 10  # rows of `per_label` that are printed
TABLES = {
    "per_label": "per_label, weakest first",
    "confusions": "confusions, commonest first",
    "coverage": "coverage: the share of rows answered at each --min-score, and their accuracy",
}


def show(result: dict[str, Any], as_json: bool, all_scores: bool = False) -> None:
    """With `all_scores`, a label is followed by the others in `scores`, which must have the best first."""
    line = json.dumps(result) if as_json else _for_people(result)
    if all_scores and not as_json and "label" in result:
        line += "".join(f"\t{label}\t{score:.4f}" for label, score in list(result["scores"].items())[1:])
    print(line)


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
    """A prediction is one line, so that the output of a file lines up with its rows."""
    match result:
        case {"masks": masks, **rest} if not rest:
            lines = ["  ".join(f"{guess['token']} ({guess['score']:.2f})" for guess in mask) for mask in masks]
            return " | ".join(line or "(no answer)" for line in lines) or "(no [MASK] in the text)"
        case {"entities": entities}:
            return "; ".join(f"{e['text']} ({e['label']}, {e['start']}-{e['end']})" for e in entities) or "(none)"
        case {"label": label, "score": score}:
            return f"{'(no answer)' if label is None else label}\t{score:.4f}"
        case {"answer": answer, "score": score}:
            return f"{' '.join(answer.split()) or '(no answer)'}\t{score:.4f}"
        case {"choice": choice, "scores": scores}:
            return f"{'(no answer)' if choice is None else choice}\t{max(scores):.4f}"
        case {"embedding": vector}:
            return " ".join(f"{value:.6g}" for value in vector)
        case {"embeddings": vectors, "pieces": pieces}:
            return "\n".join(f"{p}\t{_for_people({'embedding': v})}" for p, v in zip(pieces, vectors, strict=True))
        case {"ids": ids, "pieces": pieces}:
            return f"{' '.join(pieces)}\t{' '.join(map(str, ids))}"
        case {"value": value} | {"in_order": value}:
            return f"{value:.6g}"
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
            lines.append(f"{name:<{width}}  {_for_people({name: value}) if name == 'masks' else _value(value)}")
    return "\n".join(lines)
