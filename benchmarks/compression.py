"""Compressed SST-2 models beside the uncompressed one, as keras-hub exports it, and beside DistilBERT.

    python -m benchmarks.compression TEACHER FOLDER STUDENT...

Files and `tradeoff.png` are made in FOLDER. Every file answers all of dev, a sentence at a time, on two threads.
"""

import itertools
import sys
import time
from pathlib import Path

import numpy as np

import albert_tf
from albert_tf.tasks.base import Example
from albert_tf.tasks.tables import Columns
from albert_tf.training.tradeoff import plot
from benchmarks.inference import keras_hub_file, our_file
from benchmarks.measure import apart, real_data, row
from benchmarks.runners import open_runner

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THREADS, TURNS = 2, 8


def _answers(rows: dict[str, list[list[int]]]) -> tuple[dict[str, list[int]], dict[str, float]]:
    """For each file, its rows' classes and their mean milliseconds. Files take turns, as a machine's speed drifts."""
    classes: dict[str, list[int]] = {path: [] for path in rows}
    ms = dict.fromkeys(rows, 0.0)
    for turn, (path, own) in itertools.product(range(TURNS), rows.items()):
        part, run = own[len(own) * turn // TURNS : len(own) * (turn + 1) // TURNS], open_runner(path, THREADS)
        run(own[0])
        began = time.perf_counter()
        classes[path] += [int(run(ids).argmax()) for ids in part]
        ms[path] += 1000 * (time.perf_counter() - began) / len(own)
    return classes, ms


def _rows(path: str, examples: list[Example]) -> list[list[int]]:
    task = albert_tf.load(path).definition
    return [task.rows(example)[0].ids for example in examples]


def main(teacher: str, work: str, *students: str) -> None:
    folder, exact = Path(work).resolve(), albert_tf.load(teacher)
    folder.mkdir(exist_ok=True)
    examples = list(exact.definition.read(real_data("glue/SST-2/dev.tsv"), Columns()))
    truth = np.array([int(example.target) for example in examples])
    files = {"base, ours": our_file(teacher, folder / "dynamic.tflite", length="dynamic")}
    fixed = {"base, ours": our_file(teacher, folder / "fixed.tflite")}
    for name, student in ((Path(student).name, student) for student in students):
        files[name] = our_file(student, folder / f"{name}.tflite", length="dynamic")
        fixed[name] = our_file(student, folder / f"{name}-fixed.tflite")
    rows = {path: _rows(path, examples) for path in (*files.values(), *fixed.values())}
    baseline, distilbert = keras_hub_file(teacher, folder), str(folder / "distilbert.onnx")
    rows[baseline] = rows[files["base, ours"]]
    rows[distilbert] = apart("peers.transformers_onnx.export_int8", DISTILBERT, distilbert, [e.text for e in examples])
    classes, ms = _answers(rows)

    def accuracies(found: list[int]) -> np.ndarray:
        right = np.array(found) == truth
        return 100 * np.array([right.mean(), right[1::2].mean()])

    best = accuracies([int(answer["label"]) for answer in exact.run(examples)])
    row("Model", "Accuracy", "On odd rows", "Lost", "On odd rows", "MB", "ms", "Faster", "Fixed length, ms", "Faster")
    row("base, float32 Keras", *best)
    points: dict[str, dict[str, float]] = {}
    for name, path in {"base, keras-hub": baseline, **files, "DistilBERT": distilbert}.items():
        scores, size = accuracies(classes[path]), Path(path).stat().st_size / 1e6
        times = [ms[timed] for timed in (path, fixed.get(name)) if timed]
        row(name, *scores, *(best - scores), size, *(x for took in times for x in (took, ms[baseline] / took)))
        points[name] = {"accuracy": scores[0] / 100, "ms": ms[path], "MB": size}
    plot(folder / "tradeoff.png", points, "accuracy")


if __name__ == "__main__":
    main(*sys.argv[1:])
