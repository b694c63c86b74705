"""Score against LiteRT latency and size, measured on int8 files, as a table and a plot."""

import math
from pathlib import Path
from typing import Any, cast

import numpy as np

from albert_tf.export.command import export_model
from albert_tf.export.verify import times_ms
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import load
from albert_tf.tasks.features import Example, Prediction, pad_rows

TIMED_ROWS, TIMED_TOKENS = 200, 10_000


def measure(folder: Path, file: Path, examples: list[Example]) -> tuple[dict[str, Any], list[Prediction]]:
    """The figures and the answers of a model's file. `ms` is the mean over texts at their true lengths."""
    export_model(folder, file, length="dynamic", max_drift=math.inf, min_agreement=0, force=True)
    predictor = load(file)
    task, answers = predictor.definition, predictor.run_scored(examples)
    drawn = np.random.default_rng(0).permutation(len(examples))[:TIMED_ROWS]
    rows = [task.rows(task.scored_inputs(examples[index])[0])[0] for index in drawn]
    affordable = np.searchsorted(np.cumsum([len(row.ids) for row in rows]), TIMED_TOKENS) + 1
    times = times_ms(cast(Engine, predictor.engine), [pad_rows([row]) for row in rows[:affordable]])
    figures = {"ms": float(np.mean(times)), "ms_p95": float(np.quantile(times, 0.95))}
    return {**figures, "speedup": 1.0, "MB": file.stat().st_size / 1e6}, answers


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
