"""Accuracy, speed and size of classifiers as TFLite files that take ids, beside keras-hub's int8 ALBERT base.

    python -m benchmarks.frontier DATA FOLDER MODEL[:QUANTIZE[:looped]]...

DATA is a labelled file under the data folder, such as glue/SST-2/dev.tsv. Files and `tradeoff.png` are made in FOLDER.
Every file answers all of DATA, a text at a time, on one thread. MODEL:onnx is a transformers folder, which runs in
int8 on ONNX Runtime.
"""

import sys
from pathlib import Path

import numpy as np

import albert_tf
from albert_tf.compression.tradeoff import plot
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import BASE_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tasks.classify import Classify
from benchmarks.inference import keras_hub_file, our_file
from benchmarks.measure import apart, real_data, row
from benchmarks.runners import answers_in_turns


def _baseline(folder: Path, card: Card) -> tuple[str, Classify]:
    """Only its speed counts, so its head is not trained."""
    base = ModelFolder.open(BASE_MODEL)
    model = new_model(base.config, Card(card.task, card.labels, card.length))
    load_into(model.backbone, base)
    save_folder(model, base.tokenizer(), folder / "base")
    return keras_hub_file(str(folder / "base"), folder), Classify(base.tokenizer(), model.card)


def main(data: str, work: str, *models: str) -> None:
    folder, files, peers = Path(work).resolve(), {}, {}
    folder.mkdir(exist_ok=True)
    for given in models:
        model, *form = given.split(":")
        form = form or ["int8"]
        name = ", ".join([Path(model).name, *form])
        if form == ["onnx"]:
            peers[Path(model).name] = model
        else:
            files[name] = our_file(model, folder / f"{name}.tflite", quantize=form[0], looped="looped" in form)
    tasks = {path: albert_tf.load(path).definition for path in files.values()}
    first = next(iter(tasks.values()))
    baseline, baseline_task = _baseline(folder, first.card)
    tasks[baseline] = baseline_task
    examples = list(first.reader.read(real_data(data), Columns()))
    rows = {path: [task.rows(example)[0].ids for example in examples] for path, task in tasks.items()}
    for name, model in peers.items():
        files[f"{name}, ONNX Runtime"] = path = str(folder / f"{name}.onnx")
        rows[path] = apart("peers.transformers_onnx.export_int8", model, path, [e.text for e in examples])
    classes, times = answers_in_turns(rows, threads=1)
    ms = {path: float(np.mean(each)) for path, each in times.items()}
    megabytes = {path: Path(path).stat().st_size / 1e6 for path in rows}

    def costs(path: str) -> tuple[float, ...]:
        return megabytes[path], ms[path], float(np.quantile(times[path], 0.95)), ms[baseline] / ms[path]

    truth, points = np.array([first.label_ids[example.target] for example in examples]), {}
    row("File", "Accuracy", "On odd rows", "MB", "ms", "95th percentile", "Faster")
    row("ALBERT base, by keras-hub", "", "", *costs(baseline))
    for name, path in files.items():
        right = np.array(classes[path]) == truth
        row(name, 100 * right.mean(), 100 * right[1::2].mean(), *costs(path))
        points[name] = {"accuracy": right.mean(), "ms": ms[path], "MB": megabytes[path]}
    plot(folder / "tradeoff.png", points, "accuracy")


if __name__ == "__main__":
    main(*sys.argv[1:])
