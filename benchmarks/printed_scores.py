"""Whether what `finetune` prints can be believed.

    python -m benchmarks.printed_scores pool FOLDER [START]   its score, beside that on other rows of the same pool
    python -m benchmarks.printed_scores luck FOLDER START     how often `learnt` is true for random labels

Runs are made in FOLDER, unless they are there. START is `--from`.
"""

import csv
import json
import random
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import albert_tf
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.text.files import read_lines
from benchmarks.measure import real_data, row

TEST_ROWS, RANDOM_FILES = 1000, 200


def _cells(name: str, **layout: Any) -> list[list[str]]:
    return list(csv.reader(read_lines(real_data(name)), **layout))


def _glue(name: str) -> list[list[str]]:
    return _cells(f"glue/{name}", delimiter="\t", quoting=csv.QUOTE_NONE)[1:]


def banking() -> list[Any]:
    """Twenty of the intents."""
    rows = _cells("banking77/train.csv")[1:]
    intents = sorted({label for _, label in rows})[::4]
    return [(text, label) for text, label in rows if label in intents]


def sst() -> list[Any]:
    """Dev, since the training file has overlapping phrases of the same sentences."""
    return [(text, label) for text, label in _glue("SST-2/dev.tsv")]


def emotions() -> list[Any]:
    return [
        {"text": text, "labels": labels.split(",")} for text, labels, _ in _cells("goemotions/dev.tsv", delimiter="\t")
    ]


def wnut() -> list[Any]:
    blocks = re.split(r"\n\s*\n", real_data("wnut17/wnut17train.conll").read_text(encoding="utf-8").strip())
    columns = (zip(*(line.split("\t") for line in block.split("\n")), strict=True) for block in blocks)
    return [{"tokens": list(words), "tags": list(tags)} for words, tags in columns]


def snips() -> list[Any]:
    return [
        json.loads(line) for part in ("train", "test") for line in read_lines(real_data(f"everyday/snips-{part}.jsonl"))
    ]


def sts() -> list[Any]:
    return [tuple(cells[7:10]) for cells in _glue("STS-B/train.tsv")]


# The pool, its task, and the training rows of each seed.
POOLS: list[tuple[Callable[[], list[Any]], str, tuple[int, int]]] = [
    (banking, "classify", (200, 800)),
    (sst, "classify", (150, 300)),
    (emotions, "multilabel", (400, 800)),
    (wnut, "tag", (300, 600)),
    (snips, "tag", (200, 400)),
    (sts, "regress", (150, 500)),
]


def pool(folder: str, start: str | None = None) -> None:
    row("Set", "Rows", "Metric", "Printed", "From", "To", "Test", "Held")
    gaps, held = [], 0
    for read, task, sizes in POOLS:
        for seed, size in enumerate(sizes):
            rows, run, metric = read(), Path(folder) / f"{read.__name__}-{seed}", TASKS[task].metric
            random.Random(seed).shuffle(rows)
            result: Any = albert_tf.finetune(rows[:size], task=task, start=start, out=run, seed=seed)
            model = albert_tf.load(run)
            score = model.score(_known(model.definition, rows[size : size + TEST_ROWS]))[metric]
            (low, high), printed = result["interval"], result[metric]
            gaps.append(printed - score)
            held += low <= score <= high
            row(read.__name__, size, metric, *(100 * x for x in (printed, low, high, score)), low <= score <= high)
    print(f"The interval held in {held} of {len(gaps)}; printed less test is {100 * np.mean(gaps):+.1f} points")


def _known(task: Any, rows: list[Any]) -> list[Any]:
    """Without the few rows that have a label which the training rows lacked."""

    def is_known(example: Any) -> bool:
        try:
            task.reader.check_target(example)
        except albert_tf.AlbertError:
            return False
        return True

    return list(filter(is_known, task.reader.read_labelled(as_source(rows), Columns(), check=False)))


def luck(folder: str, start: str) -> None:
    texts, learnt = [text for text, _ in sst()], 0
    for seed in range(RANDOM_FILES):
        rng = random.Random(seed)
        labels = rng.choice(["ab", "abc"])
        rows = [(text, rng.choice(labels)) for text in rng.sample(texts, rng.randint(10, 30))]
        if len({label for _, label in rows}) > 1:
            learnt += albert_tf.finetune(rows, start=start, out=Path(folder) / str(seed), xla=False)["learnt"]
    print(f"`learnt` was true for {learnt} of {RANDOM_FILES} files")


if __name__ == "__main__":
    {"pool": pool, "luck": luck}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
