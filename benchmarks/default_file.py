"""Each task's default TFLite file beside its `--length dynamic` one, and a classifier's beside keras-hub's.

    python -m benchmarks.default_file FOLDER

The classifier is `albert-base-v2`. The other tasks take its small sibling, beside whose arithmetic any overhead weighs
twice as much. The heads are untrained, which changes no time. Files are made in FOLDER, unless they are there.
Every file answers SST-2 sentences, one at a time, on one thread.
"""

import functools
import math
import statistics
import sys
from pathlib import Path

from albert_tf.modeling.heads import new_model
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import BASE_MODEL, SMALL_MODEL
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import make_row
from albert_tf.text.files import read_lines
from benchmarks.inference import keras_hub_file, our_file
from benchmarks.measure import median_seconds, real_data, row
from benchmarks.runners import open_runner

SENTENCES, ROUNDS = 25, 3
CARDS = {
    "classify": Card("classify", ("a", "b"), TASKS["classify"].default_length),
    "tag": Card("tag", ("O", "B-a", "I-a"), TASKS["tag"].default_length),
    **{task: Card(task, length=TASKS[task].default_length) for task in ("regress", "answer", "choose", "embed")},
    **dict.fromkeys(("embed-tokens", "fill-mask", "order"), Card(heads=("mlm", "sop"))),
}


def make_files(work: str) -> dict[str, list[str]]:
    folder, files = Path(work).resolve(), {}
    for task, card in CARDS.items():
        path = folder / card.task
        if not path.exists():
            encoder = ModelFolder.open(BASE_MODEL) if task == "classify" else ModelFolder.open(SMALL_MODEL)
            model = new_model(encoder.config, card)
            load_into(model.backbone, encoder)
            save_folder(model, encoder.tokenizer(), path)
        files[task] = [
            our_file(
                str(path),
                folder / f"{task}-{name}.tflite",
                task=task,
                length=length,
                min_agreement=0,
                max_drift=math.inf,
            )
            for name, length in (("default", None), ("dynamic", "dynamic"))
        ]
    files["classify"].append(keras_hub_file(str(folder / "classify"), folder))
    return files


def milliseconds(paths: list[str], rows: list[list[int]]) -> list[float]:
    """For each file, the mean of the rows' median times. Files take turns on each row, as a machine's speed drifts."""
    runners = [open_runner(path, 1) for path in paths]
    times: list[list[list[float]]] = [[[] for _ in rows] for _ in paths]
    for _ in range(ROUNDS):
        for index, ids in enumerate(rows):
            for own, run in zip(times, runners, strict=True):
                own[index].append(median_seconds(functools.partial(run, ids), 1, warm_up=0))
    return [1000 * statistics.mean(map(statistics.median, own)) for own in times]


def main(work: str) -> None:
    texts = [line.split("\t")[0] for line in read_lines(real_data("glue/SST-2/dev.tsv"))][1 : SENTENCES + 1]
    tokenizer = ModelFolder.open(BASE_MODEL).tokenizer()
    rows = [make_row(tokenizer.special, tokenizer.encode(text), None, 128).ids for text in texts]
    files = make_files(work)
    row("Task", "Default, ms", "`--length dynamic`, ms", "Default over dynamic", "keras-hub, ms", "Faster than it")
    for task, paths in files.items():
        default, dynamic, *peer = milliseconds(paths, rows)
        row(task, default, dynamic, default / dynamic, *peer, *(ms / default for ms in peer))


if __name__ == "__main__":
    main(*sys.argv[1:])
