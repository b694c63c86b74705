"""Score against LiteRT latency and size, measured on int8 files, as a table and a plot."""

import math
from pathlib import Path
from typing import Any, cast

from albert_tf.export.command import export_model
from albert_tf.export.verify import latency_ms
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import load
from albert_tf.tasks.features import Example


def measure(folders: dict[str, Path], examples: list[Example], metric: str, scratch: Path) -> list[dict[str, Any]]:
    """A row for each model, with each text at its true length. Speed-ups are over the first."""
    paths = {name: scratch / f"{name}.tflite" for name in folders}
    for name, path in paths.items():
        export_model(folders[name], path, length="dynamic", max_drift=math.inf, min_agreement=0, force=True)
    table: list[dict[str, Any]] = []
    for name, path in paths.items():
        predictor = load(path)
        task = predictor.definition
        rows = [task.rows(task.scored_inputs(example)[0])[0] for example in examples]
        score, latency = predictor.score(examples)[metric], latency_ms(cast(Engine, predictor.engine), rows)
        figures = {
            "ms": latency,
            "speedup": table[0]["ms"] / latency if table else 1.0,
            "MB": path.stat().st_size / 1e6,
        }
        table.append({"int8 file": name, metric: score, **figures})
    return table


def plot(path: Path, points: dict[str, dict[str, Any]], metric: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, key, label in zip(panels, ("ms", "MB"), ("latency (ms)", "file size (MB)"), strict=True):
        for name, point in points.items():
            axes.scatter(point[key], 100 * point[metric], s=50, label=name)
        axes.set(xlabel=label, xlim=(0, None))
        axes.grid(alpha=0.3)
    panels[0].set(ylabel=f"{metric} (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=100)
