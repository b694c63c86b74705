"""What `finetune` gives with no flag but `--train`, scored on the default int8 TFLite file, beside TF-IDF.

    python -m benchmarks.small_files FOLDER [CASE[:SEED]...]

Samples, runs and files are made in FOLDER, unless they are there. With FINETUNE_CHECKOUT, another checkout trains.
"""

import csv
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import albert_tf
from albert_tf.tasks.base import Task
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example, Prediction
from albert_tf.text.files import read_lines
from benchmarks.measure import real_data, row

ROOT = Path(__file__).parent.parent
SAMPLE_SEED, BINS = 7, 10

Files = tuple[Path, Path]  # to train on, and to score on


def shuffled(items: list[Any]) -> list[Any]:
    return random.Random(SAMPLE_SEED).sample(items, len(items))


def _tab_rows(name: str) -> list[list[str]]:
    return shuffled([line.rstrip("\n").split("\t") for line in read_lines(real_data(name))][1:])


def table(path: Path, rows: list[list[str]], header: tuple[str, ...] = ("text", "label")) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def _sst_sentences() -> list[list[str]]:
    return [cells for cells in _tab_rows("glue/SST-2/train.tsv.gz") if len(cells[0].split()) >= 12]


def banking(folder: Path) -> Files:
    return real_data("banking77/train-10.csv"), real_data("banking77/test.csv")


def sst_200(folder: Path) -> Files:
    return table(folder / "sst-200.csv", _sst_sentences()[:200]), real_data("glue/SST-2/dev.tsv")


def rare(folder: Path) -> Files:
    """One review in ten is negative: of 200 training sentences, and of 440 from dev."""

    def one_in_ten(rows: list[list[str]], count: int) -> list[list[str]]:
        negative, positive = ([cells for cells in rows if cells[1] == label] for label in "01")
        return shuffled(negative[: count // 10] + positive[: count - count // 10])

    train, dev = one_in_ten(_sst_sentences()[200:], 200), one_in_ten(_tab_rows("glue/SST-2/dev.tsv"), 440)
    return table(folder / "rare.csv", train), table(folder / "rare-dev.csv", dev)


def wnut(folder: Path) -> Files:
    text = real_data("wnut17/wnut17train.conll").read_text(encoding="utf-8")
    sentences = shuffled(re.split(r"\n\s*\n", text.strip()))[:300]
    (folder / "wnut.conll").write_text("\n\n".join(sentences) + "\n", encoding="utf-8")
    return folder / "wnut.conll", real_data("wnut17/emerging.dev.conll")


def sts(folder: Path) -> Files:
    rows = [cells[7:10] for cells in _tab_rows("glue/STS-B/train.tsv")[:300]]
    return table(folder / "sts.csv", rows, ("sentence1", "sentence2", "score")), real_data("glue/STS-B/dev.tsv")


@dataclass(frozen=True)
class Case:
    files: Callable[[Path], Files]
    flags: tuple[str, ...] = ()
    seeds: int = 1


CASES = {
    "banking": Case(banking, seeds=3),
    "banking-mean": Case(banking, ("--pooling", "mean"), seeds=3),
    "sst-200": Case(sst_200, seeds=3),
    "rare": Case(rare),
    "wnut": Case(wnut, ("--task", "tag")),
    "sts": Case(sts, ("--task", "regress")),
}


def calibration_error(examples: list[Example], predictions: list[Prediction]) -> float:
    """Top-label ECE, in bins of equal width."""
    scores = np.array([prediction["score"] for prediction in predictions])
    right = np.array([p["label"] == example.target for example, p in zip(examples, predictions, strict=True)])
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def _classifier_figures(task: Task, trained: list[Example], examples: list[Example], answers: list[Prediction]) -> str:
    rarest = task.scorer.label_counts(trained).most_common()[-1][0]
    tfidf = task.scorer.tfidf_predictions(trained, examples) or []
    ours_f1, tfidf_f1 = (
        next(entry["f1"] for entry in task.reporter.breakdown(examples, found)["per_label"] if entry["label"] == rarest)
        for found in (answers, tfidf)
    )
    return (
        f"ECE {calibration_error(examples, answers):.3f}; "
        f"TF-IDF {100 * task.scorer.score(examples, tfidf)['accuracy']:.1f}; "
        f"F1 of the rarest label {100 * ours_f1:.1f}, and TF-IDF's {100 * tfidf_f1:.1f}"
    )


def measure(folder: Path, name: str, seed: int) -> None:
    case, run = CASES[name], folder / f"{name}-{seed}"
    train, test = case.files(folder)
    script = Path(os.environ.get("FINETUNE_CHECKOUT") or ROOT) / "train.py"
    command = [sys.executable, str(script), "finetune", "--train", str(train), "--out", str(run), "--seed", str(seed)]
    began = time.monotonic()
    done = subprocess.run([*command, *case.flags, "--json"], stdout=subprocess.PIPE, text=True)
    minutes, result = (time.monotonic() - began) / 60, json.loads(done.stdout)
    exported = run.with_suffix(".tflite")
    if not exported.exists():
        albert_tf.export_model(run, exported)

    predictor = albert_tf.load(exported)
    task = predictor.definition
    trained, examples = (
        task.reader.read_labelled(path, predictor.columns(None), check=False) for path in (train, test)
    )
    answers = predictor.run_scored(examples)
    score = 100 * task.scorer.score(examples, answers)[task.metric]
    more = _classifier_figures(task, trained, examples, answers) if isinstance(task, Classify) else ""
    row(name, seed, task.metric, score, 100 * result[task.metric], result.get("learnt"), result["steps"], minutes, more)


def main(work: str, *chosen: str) -> None:
    folder = Path(work).resolve()
    folder.mkdir(exist_ok=True)
    row("Case", "Seed", "Metric", "Score", "As finetune reported", "learnt", "Steps", "Minutes", "")
    for name, _, seed in (each.partition(":") for each in chosen or CASES):
        for number in [int(seed)] if seed else range(CASES[name].seeds):
            measure(folder, name, number)


if __name__ == "__main__":
    main(*sys.argv[1:])
