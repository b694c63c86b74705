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
from albert_tf.text.files import read_lines
from benchmarks.default_run import ROOT, default_file
from benchmarks.measure import real_data, row
from benchmarks.sets import shuffled, table


def slots(folder: Path, seed: int) -> None:
    train = real_data("everyday/snips-train.jsonl")
    model, run = default_file(folder / f"assistant-{seed}", train, seed, ["--task", "intent"])
    found = model.evaluate(real_data("everyday/snips-test.jsonl"))
    scores = f"accuracy {found['accuracy']:.1%}, f1 {found['f1']:.1%}, exact_match {found['exact_match']:.1%}"
    row(f"slots:{seed}", scores, f"{run['MB']:.1f} MB", f"{run['minutes']:.1f} minutes")


def _share_passing(model: Predictor, path: Path) -> str:
    return f"{np.mean([answer['score'] >= (model.min_score or 0) for answer in model.predict_file(path)]):.1%}"


def _refusals(folder: Path, name: str, seed: int, train: Path, real: Path, *off_topic: Path) -> None:
    """Prints the share of each file's texts that pass `min_score`."""
    model, _ = default_file(folder / f"{name}-{seed}", train, seed)
    shares = (f"{path.name} {_share_passing(model, path)}" for path in (real, *off_topic))
    row(f"{name}:{seed}", f"min_score {model.min_score}", *shares, f"empty text {model.predict('')['score']:.3f}")


def support(folder: Path, seed: int) -> None:
    train, new = (ROOT / "examples" / name for name in ("support.csv", "support-new.csv"))
    names = ("../cases/0187b9e/junk.csv", "../cases/0187b9e/plainly-off-topic.csv", "everyday/off-topic.csv")
    _refusals(folder, "support", seed, train, new, *map(real_data, names))


def bank(folder: Path, seed: int) -> None:
    names = ("bank-more", "bank-test", "off-topic")
    _refusals(folder, "bank", seed, *(real_data(f"everyday/{name}.csv") for name in names))


def sofmattress(folder: Path, seed: int) -> None:
    files = (real_data(f"suite/tune/hint3_sofmattress/{name}.csv") for name in ("train", "test", "off-topic"))
    _refusals(folder, "sofmattress", seed, *files)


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


CASES = {"slots": slots, "support": support, "bank": bank, "sofmattress": sofmattress, "wrong-labels": wrong_labels}


def main(work: str, *chosen: str) -> None:
    Path(work).mkdir(parents=True, exist_ok=True)
    for case in chosen or CASES:
        name, _, seed = case.partition(":")
        CASES[name](Path(work), int(seed or 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
