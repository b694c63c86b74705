"""Score against LiteRT latency and size, measured on TFLite files, as a table and a plot."""

import math
from pathlib import Path
from typing import Any, cast

import numpy as np

from albert_tf.export.check.verify import times_ms
from albert_tf.export.command import export_model
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import Predictor, load
from albert_tf.tasks.features import Example, pad_rows

TIMED_ROWS, TIMED_TOKENS = 200, 10_000


def exported(folder: Path, file: Path, quantize: str = "int8") -> Predictor:
    """Returns a model as a TFLite file. The export's check refuses nothing, since the caller scores the file."""
    export_model(folder, file, quantize=quantize, length="dynamic", max_drift=math.inf, min_agreement=0, force=True)
    return load(file)


def costs(predictor: Predictor, examples: list[Example]) -> dict[str, Any]:
    """Returns a file's size and time. `ms` is the mean over texts at their true lengths."""
    task = predictor.definition
    drawn = np.random.default_rng(0).permutation(len(examples))[:TIMED_ROWS]
    rows = [task.rows(task.scored_inputs(examples[index])[0])[0] for index in drawn]
    affordable = np.searchsorted(np.cumsum([len(row.ids) for row in rows]), TIMED_TOKENS) + 1
    times = times_ms(cast(Engine, predictor.engine), [pad_rows([row]) for row in rows[:affordable]])
    figures = {"ms": float(np.mean(times)), "ms_p95": float(np.quantile(times, 0.95))}
    return {**figures, "speedup": 1.0, "MB": Path(predictor.name).stat().st_size / 1e6}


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
