"""The labelled sets of the benchmarks: one list to choose defaults on, and one that is only reported."""

import csv
import json
import random
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from albert_tf.text.files import read_lines
from benchmarks.measure import real_data

SAMPLE_SEED = 7

Files = tuple[Path, Path]  # to train on, and to score on


def shuffled(items: list[Any]) -> list[Any]:
    return random.Random(SAMPLE_SEED).sample(items, len(items))


def _tab_rows(name: str) -> list[list[str]]:
    return shuffled([line.rstrip("\n").split("\t") for line in read_lines(real_data(name))][1:])


def table(path: Path, rows: list[list[str]], header: tuple[str, ...] = ("text", "label")) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def with_more_rows(train: Path, out: Path) -> Path:
    """Writes a set's `train.csv` and `more.csv` as one file."""
    rows = [cells for path in (train, train.with_name("more.csv")) for cells in [*csv.reader(read_lines(path))][1:]]
    return table(out, rows)


def sst_sentences() -> list[list[str]]:
    return [cells for cells in _tab_rows("glue/SST-2/train.tsv.gz") if len(cells[0].split()) >= 12]


def banking(folder: Path) -> Files:
    return real_data("banking77/train-10.csv"), real_data("banking77/test.csv")


def sst_200(folder: Path) -> Files:
    return table(folder / "sst-200.csv", sst_sentences()[:200]), real_data("glue/SST-2/dev.tsv")


def rare(folder: Path) -> Files:
    """One review in ten is negative: of 200 training sentences, and of 440 from dev."""

    def one_in_ten(rows: list[list[str]], count: int) -> list[list[str]]:
        negative, positive = ([cells for cells in rows if cells[1] == label] for label in "01")
        return shuffled(negative[: count // 10] + positive[: count - count // 10])

    train, dev = one_in_ten(sst_sentences()[200:], 200), one_in_ten(_tab_rows("glue/SST-2/dev.tsv"), 440)
    return table(folder / "rare.csv", train), table(folder / "rare-dev.csv", dev)


def wnut(folder: Path) -> Files:
    text = real_data("wnut17/wnut17train.conll").read_text(encoding="utf-8")
    sentences = shuffled(re.split(r"\n\s*\n", text.strip()))[:300]
    (folder / "wnut.conll").write_text("\n\n".join(sentences) + "\n", encoding="utf-8")
    return folder / "wnut.conll", real_data("wnut17/emerging.dev.conll")


def sts(folder: Path) -> Files:
    rows = [cells[7:10] for cells in _tab_rows("glue/STS-B/train.tsv")[:300]]
    return table(folder / "sts.csv", rows, ("sentence1", "sentence2", "score")), real_data("glue/STS-B/dev.tsv")


def whole(train: str, test: str) -> Callable[[Path], Files]:
    return lambda _: (real_data(train), real_data(test))


def everyday(name: str, suffix: str = "csv") -> Callable[[Path], Files]:
    return whole(f"everyday/{name}-train.{suffix}", f"everyday/{name}-test.{suffix}")


def snips_intents(folder: Path) -> Files:
    train, test = (
        table(
            folder / f"{path.stem}.csv", [[each["text"], each["intent"]] for each in map(json.loads, read_lines(path))]
        )
        for path in everyday("snips", "jsonl")(folder)
    )
    return train, test


def emotions(folder: Path) -> Files:
    names = real_data("goemotions/labels.txt").read_text().split()

    def rows(name: str) -> list[list[str]]:
        cells = (line.split("\t") for line in read_lines(real_data(f"goemotions/{name}")))
        return [[text, ";".join(names[int(number)] for number in labels.split(","))] for text, labels, _ in cells]

    return table(folder / "emotions.csv", rows("train.tsv.gz")[:10_000]), table(
        folder / "emotions-dev.csv", rows("dev.tsv")
    )


def many_labels(count: int) -> Callable[[Path], Files]:
    """Three rows of each label, from the script among the failing cases."""

    def files(folder: Path) -> Files:
        script = real_data("../cases/078da59/many_labels.py")
        subprocess.run([sys.executable, script, real_data(".")], cwd=folder, check=True)
        return folder / f"short{count}.csv", folder / "short-test.csv"

    return files


@dataclass(frozen=True)
class Case:
    files: Callable[[Path], Files]
    task: str = "classify"
    start: str | None = None
    unlabelled: str | None = None
    also_scored_on: tuple[str, ...] = ()
    in_mean: bool = False  # whether it is one of the ten sets whose mean is printed

    def flags(self) -> list[str]:
        given = {
            "--task": self.task,
            "--from": self.start,
            "--unlabelled": self.unlabelled and real_data(self.unlabelled),
        }
        return [str(part) for flag, value in given.items() if value for part in (flag, value)]


def _suite(part: str, in_mean: str, intents: str, entities: str) -> dict[str, Case]:
    def files(name: str, suffix: str = "csv") -> Callable[[Path], Files]:
        return whole(f"suite/{part}/{name}/train.{suffix}", f"suite/{part}/{name}/test.{suffix}")

    cases = {name: Case(files(name), in_mean=True) for name in in_mean.split()}
    return cases | {intents: Case(files(intents)), entities: Case(files(entities, "jsonl"), "tag")}


BANKING = Case(banking, also_scored_on=("banking77/test-8.csv",))
TUNE = {
    **_suite("tune", "trec cr tweet_emotion search_snippets youtube_spam", "hint3_sofmattress", "mit_restaurant"),
    "banking": BANKING,
    "banking-unlabelled": replace(BANKING, unlabelled="banking77/train.csv"),
    "banking-best": replace(BANKING, start="best"),
    "intents": Case(snips_intents),
    "slots": Case(everyday("snips", "jsonl"), "tag"),
    "german": Case(everyday("german")),
    "reviews": Case(everyday("reviews")),
    "emotions": Case(emotions, "multilabel"),
    "sst-200": Case(sst_200),
    "rare": Case(rare),
    "wnut": Case(wnut, "tag"),
    "sts": Case(sts, "regress"),
    "short300": Case(many_labels(300)),
    "short301": Case(many_labels(301)),
}
REPORT = _suite("report", "ag_news hwu64 financial_phrasebank tweet_offensive atis", "hint3_powerplay11", "mit_movie")
LISTS = {"tune": TUNE, "report": REPORT}
CASES = TUNE | REPORT
