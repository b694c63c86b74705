"""Compressed SST-2 models beside the uncompressed one, as keras-hub exports it, and beside DistilBERT.

    python -m benchmarks.compression TEACHER FOLDER STUDENT...

Files and `tradeoff.png` are made in FOLDER. Every file answers all of dev, a sentence at a time, on two threads.
"""

import sys
from pathlib import Path

import numpy as np

import albert_tf
from albert_tf.compression.tradeoff import plot
from albert_tf.tables.columns import Columns
from albert_tf.tasks.features import Example
from benchmarks.inference import keras_hub_file, our_file
from benchmarks.measure import apart, real_data, row
from benchmarks.runners import answers_in_turns

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THREADS = 2
FORMS: dict[str, dict[str, object]] = {  # the first gives the accuracy and the size
    "dynamic": {"length": "dynamic"},
    "looped": {"length": "dynamic", "looped": True},
    "padded": {"padded": True, "length": 69},  # the longest row of SST-2
}


def _rows(path: str, examples: list[Example]) -> list[list[int]]:
    task = albert_tf.load(path).definition
    return [task.rows(example)[0].ids for example in examples]


def main(teacher: str, work: str, *students: str) -> None:
    folder, exact = Path(work).resolve(), albert_tf.load(teacher)
    folder.mkdir(exist_ok=True)
    examples = list(exact.definition.read(real_data("glue/SST-2/dev.tsv"), Columns()))
    truth = np.array([int(example.target) for example in examples])
    files = {
        name: [our_file(model, folder / f"{name}-{form}.tflite", **options) for form, options in FORMS.items()]
        for name, model in {"base": teacher, **{Path(student).name: student for student in students}}.items()
    }
    rows = {path: _rows(path, examples) for paths in files.values() for path in paths}
    baseline, distilbert = keras_hub_file(teacher, folder), str(folder / "distilbert.onnx")
    rows[baseline] = rows[files["base"][0]]
    rows[distilbert] = apart("peers.transformers_onnx.export_int8", DISTILBERT, distilbert, [e.text for e in examples])
    classes, ms = answers_in_turns(rows, THREADS)

    def accuracies(found: list[int]) -> np.ndarray:
        right = np.array(found) == truth
        return 100 * np.array([right.mean(), right[1::2].mean()])

    best = accuracies([int(answer["label"]) for answer in exact.run(examples)])
    timings = (title for form in FORMS for title in (f"{form}, ms", "Faster"))
    row("Model", "Accuracy", "On odd rows", "Lost", "On odd rows", "MB", *timings)
    row("base, float32 Keras", *best)
    points: dict[str, dict[str, float]] = {}
    for name, paths in {"base, keras-hub": [baseline], **files, "DistilBERT": [distilbert]}.items():
        scores, size = accuracies(classes[paths[0]]), Path(paths[0]).stat().st_size / 1e6
        row(name, *scores, *(best - scores), size, *(x for path in paths for x in (ms[path], ms[baseline] / ms[path])))
        points[name] = {"accuracy": scores[0] / 100, "ms": ms[paths[0]], "MB": size}
    plot(folder / "tradeoff.png", points, "accuracy")


if __name__ == "__main__":
    main(*sys.argv[1:])
