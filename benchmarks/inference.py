"""A fine-tuned `base` classifier in int8: ours beside keras-hub's LiteRT export and transformers' ONNX one.

    python -m benchmarks.inference MODEL FOLDER

Files are made in FOLDER, unless they are there.
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import albert_tf
from benchmarks.measure import apart, median_seconds, row
from benchmarks.runners import open_runner

LENGTHS, ROUNDS = (16, 64, 128), 3


def our_file(model: str, path: Path, **options: Any) -> str:
    if not path.exists():
        albert_tf.export_model(model, path, ids_only=path.suffix == ".tflite", **options)
    return str(path)


def keras_hub_file(model: str, folder: Path) -> str:
    path = folder / "keras-hub.tflite"
    if not path.exists():
        apart("peers.keras_hub_models.export_int8", model, path)
    return str(path)


def main(model: str, work: str) -> None:
    folder = Path(work).resolve()
    folder.mkdir(exist_ok=True)
    if not (folder / "transformers.onnx").exists():
        apart("peers.transformers_onnx.export_int8", model, folder / "transformers.onnx", ["a"])
    files = {
        "ours": our_file(model, folder / "dynamic.tflite", length="dynamic"),
        "keras-hub": keras_hub_file(model, folder),
        "transformers": str(folder / "transformers.onnx"),
        "ours, ONNX": our_file(model, folder / "ours.onnx"),
        "ours, looped": our_file(model, folder / "looped.tflite", length="dynamic", looped=True),
    }
    row("Threads", "Length", *(f"{name}, ms" for name in files), "Over keras-hub", "Over transformers")
    for threads in (1, 2):
        for length in LENGTHS:
            times: dict[str, list[float]] = {name: [] for name in files}
            for name in [*files] * ROUNDS:  # in turns, and one loaded at a time: idle thread pools spin
                times[name].append(_milliseconds(files[name], threads, length))
            ms = [statistics.median(found) for found in times.values()]
            row(threads, length, *ms, ms[1] / ms[0], ms[2] / ms[0])
    row("File", "MB", "Added memory at length 128, MB")
    for name, path in files.items():
        memory = apart("runners.added_memory", path, 128) if path.endswith(".tflite") else ""
        row(name, Path(path).stat().st_size / 1e6, memory)


def _milliseconds(path: str, threads: int, length: int) -> float:
    run = open_runner(path, threads)
    return 1000 * median_seconds(lambda: run([7] * length), 5)


if __name__ == "__main__":
    main(*sys.argv[1:])
