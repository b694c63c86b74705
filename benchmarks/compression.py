"""Compressed SST-2 models beside the uncompressed one, as keras-hub exports it, and beside DistilBERT.

    python -m benchmarks.compression TEACHER FOLDER STUDENT...

Files and `tradeoff.png` are made in FOLDER. Every file answers all of dev, a sentence at a time, on two threads.
"""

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
THREADS = 2


def _answers(path: str, rows: list[list[int]]) -> tuple[np.ndarray, float]:
    """Each row's class, and the mean milliseconds."""
    run = open_runner(path, THREADS)
    run(rows[0])
    began = time.perf_counter()
    classes = np.array([run(ids).argmax() for ids in rows])
    return classes, 1000 * (time.perf_counter() - began) / len(rows)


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
    rows = {name: _rows(path, examples) for name, path in files.items()}
    files = {"base, keras-hub": keras_hub_file(teacher, folder), **files, "DistilBERT": str(folder / "distilbert.onnx")}
    texts = [example.text for example in examples]
    rows["DistilBERT"] = apart("peers.transformers_onnx.export_int8", DISTILBERT, files["DistilBERT"], texts)
    rows["base, keras-hub"] = rows["base, ours"]

    def accuracies(classes: np.ndarray) -> list[float]:
        return [100 * float(np.mean((classes == truth)[part])) for part in (np.s_[:], np.s_[1::2])]

    row("Model", "Accuracy", "On odd rows", "ms", "Faster", "Faster, fixed length", "MB")
    row("base, float32 Keras", *accuracies(np.array([int(answer["label"]) for answer in exact.run(examples)])))
    points: dict[str, dict[str, float]] = {}
    for name, path in files.items():
        classes, ms = _answers(path, rows[name])
        points[name] = {"accuracy": accuracies(classes)[0] / 100, "ms": ms, "MB": Path(path).stat().st_size / 1e6}
        baseline = points["base, keras-hub"]["ms"]
        padded = baseline / _answers(fixed[name], rows[name])[1] if name in fixed else ""
        row(name, *accuracies(classes), ms, baseline / ms, padded, points[name]["MB"])
    plot(folder / "tradeoff.png", points, "accuracy")


if __name__ == "__main__":
    main(*sys.argv[1:])
