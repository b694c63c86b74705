"""Intents with slots, off-topic text and wrong labels, with no flag, on the default TFLite file.

    python -m benchmarks.assistant FOLDER [CASE[:SEED]...]

Runs and files are made in FOLDER, unless they are there.
"""

import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import albert_tf
from albert_tf.runtime.predictor import Predictor
from albert_tf.tables.rows import as_source
from albert_tf.text.files import read_lines
from benchmarks.default_run import ROOT, default_file
from benchmarks.measure import real_data, row
from benchmarks.sets import shuffled, table
from benchmarks.suite import calibration_error


def slots(folder: Path, seed: int) -> None:
    train = real_data("everyday/snips-train.jsonl")
    model, run = default_file(folder / f"assistant-{seed}", train, seed, ["--task", "intent"])
    found = model.evaluate(real_data("everyday/snips-test.jsonl"))
    scores = f"accuracy {found['accuracy']:.1%}, f1 {found['f1']:.1%}, exact_match {found['exact_match']:.1%}"
    row(f"slots:{seed}", scores, f"{run['MB']:.1f} MB", f"{run['minutes']:.1f} minutes")


def _on_topic(model: Predictor, test: Path) -> tuple[np.ndarray, str]:
    """The scores, and the error of calibration with and without the gate, which is the sum of a text's scores."""
    examples = model.definition.reader.read_labelled(as_source(test), model.columns(None))
    answers = list(model.run(examples))
    plain = [answer | {"score": answer["score"] / sum(answer["scores"].values())} for answer in answers]
    scores = np.array([answer["score"] for answer in answers])
    errors = f"calibration {calibration_error(examples, answers):.3f}, ungated {calibration_error(examples, plain):.3f}"
    return scores, f"min_score keeps {np.mean(scores >= (model.min_score or 0)):.1%}, {errors}"


def off_topic(folder: Path, seed: int) -> None:
    model, run = default_file(folder / f"bank-{seed}", real_data("everyday/bank-more.csv"), seed)
    scores, figures = _on_topic(model, real_data("everyday/bank-test.csv"))
    strangers = np.array([answer["score"] for answer in model.predict_file(real_data("everyday/off-topic.csv"))])
    passing = f"{np.mean(strangers >= np.quantile(scores, 0.05)):.1%} pass where 95% are kept"
    row(f"off-topic:{seed}", passing, figures, f"{run['MB']:.1f} MB")


def wrong_labels(folder: Path, seed: int) -> None:
    truth = "".join(read_lines(real_data("everyday/bank-noisy-truth.csv")))
    first = albert_tf.review(real_data("everyday/bank-noisy.csv"))["doubtful_rows"][:20]
    found = sum(f"\n{each['text']}," in truth or f'\n"{each["text"]}",' in truth for each in first)
    many = table(folder / "1000.csv", shuffled([*_rows(real_data("banking77/test.csv"))])[:1000])
    start = time.perf_counter()
    subprocess.run([sys.executable, ROOT / "train.py", "review", "--train", many], check=True, capture_output=True)
    row(
        "wrong-labels",
        f"{found} of 15 in the first 20",
        f"1,000 rows of 77 labels in {time.perf_counter() - start:.0f} s",
    )


def _rows(path: Path) -> list[list[str]]:
    return list(csv.reader(read_lines(path)))[1:]


CASES = {"slots": slots, "off-topic": off_topic, "wrong-labels": wrong_labels}


def main(work: str, *chosen: str) -> None:
    Path(work).mkdir(parents=True, exist_ok=True)
    for case in chosen or CASES:
        name, _, seed = case.partition(":")
        CASES[name](Path(work), int(seed or 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
