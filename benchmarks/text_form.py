"""What the text form costs, beside the form that takes ids with Python's tokenizer: SST-2's dev sentences, one thread.

python -m benchmarks.text_form MODEL...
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


def measure(model: str, folder: Path, sentences: list[str]) -> None:
    ids_file, text_file = folder / "ids.tflite", folder / "text.tflite"
    albert_tf.export_model(model, ids_file, ids_only=True, force=True)
    albert_tf.export_model(model, text_file, text=True, force=True)
    task = albert_tf.load(ids_file).definition
    on_ids, on_text = open_runner(str(ids_file), threads=1), open_text_runner(str(text_file), threads=1)
    times = []
    for sentence in sentences:  # in turns, as a machine's speed drifts
        began = time.perf_counter()
        on_ids(task.row(task.encode(task.card.prefixed(sentence))).ids)
        between = time.perf_counter()
        on_text(sentence)
        times.append((between - began, time.perf_counter() - between))
    ids_ms, text_ms = 1000 * np.array(times).T
    ms = (f"{np.median(each):.2f}" for each in (ids_ms, text_ms, text_ms - ids_ms))
    row(Path(model).name, len(task.tokenizer), *ms, f"{(text_file.stat().st_size - ids_file.stat().st_size) / 1e6:.2f}")


def main(*models: str) -> None:
    sentences = [line.split("\t")[0] for line in read_lines(real_data("glue/SST-2/dev.tsv"))][1:]
    row("Model", "Tokens", "Ids, ms", "Text, ms", "Median difference, ms", "More MB")
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            measure(model, Path(folder), sentences)


if __name__ == "__main__":
    main(*sys.argv[1:])
