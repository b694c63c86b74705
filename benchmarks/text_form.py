"""What the text form costs, beside the form that is given ids: SST-2's dev sentences, one thread.

python -m benchmarks.text_form MODEL[:QUANTIZE]...
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import albert_tf
from albert_tf.text.files import read_lines
from benchmarks.measure import real_data, row
from benchmarks.runners import open_runner, open_text_runner

TURN = 100  # sentences


def measure(model: str, folder: Path, sentences: list[str]) -> None:
    ids_file, text_file = folder / "ids.tflite", folder / "text.tflite"
    model, _, quantize = model.partition(":")
    albert_tf.export_model(model, ids_file, quantize=quantize or None, ids_only=True, force=True)
    albert_tf.export_model(model, text_file, quantize=quantize or None, text=True, force=True)
    task = albert_tf.load(ids_file).definition
    on_ids, on_text = open_runner(str(ids_file), threads=1), open_text_runner(str(text_file), threads=1)
    rows = [task.row(task.encode(task.card.prefixed(sentence))).ids for sentence in sentences]
    seconds = np.zeros(2)
    for start in range(0, len(sentences), TURN):  # in turns, as a machine's speed drifts
        began = time.perf_counter()
        list(map(on_ids, rows[start : start + TURN]))
        between = time.perf_counter()
        list(map(on_text, sentences[start : start + TURN]))
        seconds += between - began, time.perf_counter() - between
    ids_ms, text_ms = 1000 * seconds / len(sentences)
    sizes = (file.stat().st_size / 1e6 for file in (ids_file, text_file))
    row(Path(model).name, f"{ids_ms:.3f}", f"{text_ms:.3f}", float(text_ms / ids_ms), *sizes)


def main(*models: str) -> None:
    sentences = [line.split("\t")[0] for line in read_lines(real_data("glue/SST-2/dev.tsv"))][1:]
    row("Model", "Ids, ms", "Text, ms", "Ratio", "Ids, MB", "Text, MB")
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            measure(model, Path(folder), sentences)


if __name__ == "__main__":
    main(*sys.argv[1:])
