"""An evaluation as one HTML page: scores, a plot and the worst mistakes."""

import base64
import heapq
import html
import io
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from albert_tf.core.disk import scratch_folder
from albert_tf.core.errors import for_terminal
from albert_tf.core.outputs import OutputFile
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction

WORST = 50
MOST_IN_MATRIX = 8  # labels: a phone has no room for more columns
SHORT_CELL = 12  # characters
PLOT_INCHES = (4, 3.3)  # small, so that its text can be read on a phone
LABEL_ROOM = (0.15, 0.07)  # shares of a plot's width and height
TABLES = {  # the keys of `Task.breakdown`
    "per_label": "Each label, weakest first",
    "per_entity": "Each entity type, weakest first",
    "confusions": "Commonest confusions",
    "coverage": "Accuracy against the share of rows answered",
}
# A report is recognised by _START and _STYLE, so they must not change. New rules go into _LAYOUT.
_START = '<!doctype html><meta charset="utf-8"><title>'
_STYLE = (
    "<style>body{font:15px sans-serif;margin:1em;overflow-wrap:anywhere}img{max-width:100%}figure{margin:1em 0}"
    "div{overflow-x:auto}td,th{padding:.3em .8em;text-align:left;border-bottom:1px solid #ddd;min-width:4em}</style>"
)
_LAYOUT = """<meta name="viewport" content="width=device-width"><style>
h1{font-size:1.4em} h2{font-size:1.2em;margin-top:1.5em} figure img{width:30em} table{border-collapse:collapse}
tr td,tr th{min-width:0;overflow-wrap:normal;vertical-align:top} tr .long{min-width:7em;overflow-wrap:anywhere}
.matrix td{text-align:center} .matrix tr:first-child th{writing-mode:vertical-rl;text-align:end;vertical-align:middle}
.matrix th{max-height:24em;overflow-wrap:anywhere} .matrix th:first-child{min-width:5em}
dt{font-weight:bold;margin-top:.8em} dd{margin-left:1em}
@media (max-width:45em){
table{font-size:13px} tr td,tr th{padding:.3em .25em} tr .long{min-width:5em}
.stacked tr{display:block;padding:.5em 0;border-bottom:1px solid #ddd} .stacked tr:first-child{display:none}
.stacked td{display:block;padding:.1em 0;border:0;overflow-wrap:anywhere} .stacked td::before{color:#666}}
</style>"""


def report_file(path: Path, inputs: tuple[object, ...], force: bool) -> OutputFile:
    return OutputFile(path, "evaluate", _is_report, inputs, force, "--report")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 14).decode(errors="replace")
    return start.startswith(_START) and f"{_STYLE}<h1>" in start


def write_report(
    out: OutputFile,
    model: str,
    data: str,
    task: Task,
    examples: list[Example],
    predictions: list[Prediction],
    scores: dict[str, Any],
) -> None:
    mistakes = list(task.reporter.mistakes(examples, predictions))
    in_one_file = all(example.file == data for example in examples)  # the title names it
    worst = [
        (e.row if in_one_file else e.where, e.text[:400], (e.text_b or "")[:400], expected, predicted, float(size))
        for size, e, expected, predicted in heapq.nlargest(WORST, mistakes, key=lambda mistake: mistake[0])
    ]
    figures: list[tuple[str, object]] = [item for item in scores.items() if isinstance(item[1], int | float)]
    figures.append(
        (f"95% interval of {task.scorer.metric_for(examples)}", "{:.4g} to {:.4g}".format(*scores["interval"]))
    )
    plots = [_image(*_coverage_plot(scores["coverage"]))] if scores.get("coverage") else []
    if "confusion" not in scores:
        sizes = [mistake[0] for mistake in mistakes]
        plots += [_image(*_plot(task, examples, predictions, sizes))] if sizes else []
    elif len(scores["confusion"]["labels"]) <= MOST_IN_MATRIX:
        plots.append(_confusion_matrix(**scores["confusion"]))
    else:
        plots.append(_confusion_list(**scores["confusion"]))
    tables = [
        f"<h2>{heading}</h2>{_table(tuple(rows[0]), [row.values() for row in rows])}"
        for key, heading in TABLES.items()
        if (rows := scores.get(key))
    ]
    title = _text(f"{model} on {data}")
    page = (
        f"{_START}{title}</title>{_LAYOUT}{_STYLE}<h1>{task.name}: {title}</h1>"
        f"<p>Scored on {_text(scores['scored_on'])}.</p>{_table(('score', 'value'), figures)}"
        f"{''.join(plots)}{''.join(tables)}"
        f"<h2>Worst mistakes</h2><p>A mistake's score is {task.reporter.mistake_score}.</p>"
        f"{_table(('row', 'text', 'second text', 'expected', 'predicted', 'score'), worst, stacked=True)}"
    )
    with scratch_folder(out.path.parent) as scratch:
        (scratch / "report").write_bytes(page.encode(errors="replace"))
        out.publish(scratch / "report")


def _text(value: object) -> str:
    return html.escape(for_terminal(str(value)))


def _cell_text(value: object) -> str:
    """Returns the value as escaped HTML. A long name may wrap after an underscore, so that its words stay whole."""
    return _text(value).replace("_", "_<wbr>") if len(str(value)) > SHORT_CELL else _text(value)


def _confusion_matrix(labels: list[str], counts: list[list[int]]) -> str:
    """Returns the confusion matrix as an HTML table.

    A table is used in place of a plot, since the browser has a font for every label.
    """
    most = max(map(max, counts))
    lines = "<tr><th></th>" + "".join(f"<th>{_cell_text(label)}</th>" for label in labels) + "</tr>"
    for label, row in zip(labels, counts, strict=True):
        cells = (f'<td style="background:rgb(60 130 200/{0.7 * count / most:.2f})">{count or ""}</td>' for count in row)
        lines += f"<tr><th>{_cell_text(label)}</th>{''.join(cells)}</tr>"
    caption = "Rows are the expected labels, and columns the predicted ones. Counts on the diagonal are right."
    return f'<figure><div><table class="matrix">{lines}</table></div><figcaption>{caption}</figcaption></figure>'


def _confusion_list(labels: list[str], counts: list[list[int]]) -> str:
    """Returns an HTML list of the labels that had mistakes, with what each was taken for and how often."""
    entries = []
    for index, row in enumerate(counts):
        wrong = Counter({labels[other]: count for other, count in enumerate(row) if count and other != index})
        if wrong:
            heading = f"{_text(labels[index])}: {wrong.total()} of {sum(row)} wrong"
            taken_for = "".join(f"<dd>{count} as {_text(label)}</dd>" for label, count in wrong.most_common())
            entries.append((wrong.total(), f"<dt>{heading}</dt>{taken_for}"))
    listed = "".join(entry for _, entry in sorted(entries, key=lambda entry: -entry[0]))
    return f"<h2>What each label was taken for</h2>{f'<dl>{listed}</dl>' if listed else '<p>None.</p>'}"


def _table(header: tuple[str, ...], rows: list[Any], stacked: bool = False) -> str:
    """Returns an HTML table, without the columns that are empty in every row.

    On a phone, a `stacked` table shows each cell on a line of its own.
    """
    if not rows:
        return "<p>None.</p>"
    rows = [[round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows]
    used = [index for index in range(len(header)) if any(row[index] != "" for row in rows)]

    def cell(tag: str, value: object) -> str:
        may_break = ' class="long"' if len(str(value)) > SHORT_CELL else ""
        return f"<{tag}{may_break}>{_cell_text(value)}</{tag}>"

    def line(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(cell(tag, cells[index]) for index in used) + "</tr>"

    lines = line("th", header) + "".join(line("td", row) for row in rows)
    if not stacked:
        return f"<div><table>{lines}</table></div>"
    names = "".join(
        f'.stacked td:nth-child({place})::before{{content:"{header[index]}: "}}' for place, index in enumerate(used, 1)
    )
    return f'<style>@media (max-width:45em){{{names}}}</style><div><table class="stacked">{lines}</table></div>'


def _image(figure: Figure, caption: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=200)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<figure><img alt="plot" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _coverage_plot(rows: list[dict[str, float]]) -> tuple[Figure, str]:
    figure = Figure(figsize=PLOT_INCHES, layout="constrained")
    axes = figure.subplots()
    axes.plot([row["answered"] for row in rows], [row["accuracy"] for row in rows], "o-")
    points = np.array([(row["answered"], row["accuracy"]) for row in rows])
    labelled: list[np.ndarray] = []
    for row, point, place in zip(rows, points, points / np.ptp(points, axis=0).clip(1e-9), strict=True):
        if all((abs(place - other) > LABEL_ROOM).any() for other in labelled):  # or the two would overlap
            axes.annotate(f" {row['min_score']:g}", point)
            labelled.append(place)
    axes.set(xlabel="share of rows answered, at each --min-score", ylabel="accuracy of those answers")
    return (
        figure,
        "A higher --min-score, shown at each point, answers fewer rows, and should get more right.",
    )


def _plot(task: Task, examples: list[Example], predictions: list[Prediction], sizes: list[float]) -> tuple[Figure, str]:
    figure = Figure(figsize=PLOT_INCHES, layout="constrained")
    axes = figure.subplots()
    if points := task.reporter.scatter(examples, predictions):
        expected, predicted = np.transpose(points)
        axes.scatter(expected, predicted, s=6, alpha=0.5)
        axes.set(xlabel="expected", ylabel="predicted")
        caption = "Each point is a row. The nearer they lie to a rising straight line, the better."
    else:
        axes.hist(sizes, bins=20)
        axes.set(xlabel="score of the mistake", ylabel="rows")
        caption = f"How many mistakes have each score, which is {task.reporter.mistake_score}."
    return figure, caption
