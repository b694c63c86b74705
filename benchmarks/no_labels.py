"""Classifiers from the labels' names or a FAQ, and what labelling the rows that `review` chooses adds.

    python -m benchmarks.no_labels FOLDER names [CASE...]
    python -m benchmarks.no_labels FOLDER loop [TRAIN TEST]
    python -m benchmarks.no_labels FOLDER search

`names` scores the default TFLite file, beside frozen MiniLM with the nearest name. `loop` starts from the names, and
labels 50 rows four times. `search` finds, for a test question of BANKING77, the nearest of its 770 training questions.
"""

import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

import albert_tf
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.folder import open_mini
from albert_tf.storage.hub import MINI, REVIEW_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import in_words
from benchmarks.measure import real_data, row

FILES = {  # the text, the test rows, and the FAQ if there is one
    "hwu64": ("suite/report/hwu64/train.csv", "suite/report/hwu64/test.csv", None),
    "ag_news": ("suite/report/ag_news/train.csv", "suite/report/ag_news/test.csv", None),
    "banking": ("banking77/train-10.csv", "banking77/test.csv", None),
    "sofmattress": tuple(f"suite/tune/hint3_sofmattress/{name}.csv" for name in ("train", "test", "faq")),
}
ROUNDS, ROWS, SEEDS, POOL = 4, 50, 3, 1000


def _rows(name: str | None) -> list[Example]:
    reader = Classify(open_mini().tokenizer(), Card()).reader
    return reader.read_labelled(real_data(name), Columns(), check=False) if name else []


def _accuracy(model: Predictor, test: list[Example]) -> float:
    answers = model.predict_many(each.text for each in test)
    return 100 * float(np.mean([found["label"] == each.target for found, each in zip(answers, test, strict=True)]))


def _first_hits(encoder: Predictor, known: list[Example], test: list[Example]) -> float:
    """Returns the share of the test rows whose nearest known text has their label."""
    ours, theirs = (
        normalize([each["embedding"] for each in encoder.predict_many(e.text for e in rows)]) for rows in (test, known)
    )
    nearest = (ours @ theirs.T).argmax(axis=1)
    return 100 * float(np.mean([known[place].target == each.target for place, each in zip(nearest, test, strict=True)]))


def names(folder: Path, *chosen: str) -> None:
    row("Case", "Unlabelled texts", "Accuracy", "Seconds of finetune", "Frozen MiniLM")
    for case in chosen or FILES:
        texts, test, faq = map(_rows, FILES[case])
        labels = sorted({each.target for each in texts})
        known = faq or [Example(name, target=label) for label, name in in_words(labels).items()]
        baseline = _first_hits(albert_tf.load(REVIEW_MODEL), known, test)
        given: dict[str, Any] = {"train": real_data(str(FILES[case][2]))} if faq else {"labels": labels}
        for unlabelled in (None, [{"text": each.text} for each in texts]):
            out, began = folder / f"{case}-{len(unlabelled or ())}", time.monotonic()
            albert_tf.finetune(**given, unlabelled=unlabelled, out=out, force=True)
            seconds = time.monotonic() - began
            file = albert_tf.export_model(out, out.with_suffix(".tflite"), force=True)["out"]
            row(case, len(unlabelled or ()), _accuracy(albert_tf.load(file), test), seconds, baseline)


def loop(folder: Path, train: str = "banking77/train.csv", tested: str = "banking77/test-8.csv") -> None:
    """Each seed draws another pool of texts. The models are scored as folders."""
    everything, test = _rows(train), _rows(tested)
    labels, out = sorted({each.target for each in everything}), folder / "loop"
    scores: dict[str, list[list[float]]] = {"review": [], "random": []}
    for seed, method in ((seed, method) for seed in range(SEEDS) for method in scores):
        pool = {each.text: each.target for each in random.Random(seed).sample(everything, min(POOL, len(everything)))}
        texts, labelled, found = [{"text": text} for text in pool], list[str](), []
        for turn in range(ROUNDS + 1):
            rows = [(text, pool[text]) for text in labelled] or None
            albert_tf.finetune(rows, labels=labels, unlabelled=texts, out=out, force=True, seed=seed)
            found.append(_accuracy(albert_tf.load(out), test))
            if method == "random":
                labelled = list(pool)[: ROWS * (turn + 1)]
            elif turn < ROUNDS:
                labelled += [each["text"] for each in albert_tf.review(model=out, unlabelled=texts)["next_rows"]]
        scores[method].append(found)
        row(f"{method}, seed {seed}", *found)
    row("Labelled rows", *range(0, ROWS * ROUNDS + 1, ROWS))
    for method, found_by_seed in scores.items():
        row(method, *np.mean(found_by_seed, axis=0).tolist())


def search(folder: Path) -> None:
    known, test = _rows("banking77/train-10.csv"), _rows("banking77/test-8.csv")
    row("Encoder", "Right first hits", "MB")
    for model in (MINI, REVIEW_MODEL):
        file = albert_tf.export_model(model, folder / "search.tflite", task="embed", text=True, force=True)
        row(model, _first_hits(albert_tf.load(file["out"]), known, test), file["bytes"] / 1e6)


def main(work: str, job: str, *arguments: str) -> None:
    (folder := Path(work).resolve()).mkdir(exist_ok=True)
    jobs: dict[str, Any] = {"names": names, "loop": loop, "search": search}
    jobs[job](folder, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
