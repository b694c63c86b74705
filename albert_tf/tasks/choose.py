"""The best of a few choices for a question on a passage."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import Columns
from albert_tf.tables.records import read_items
from albert_tf.tables.rows import Several, Source, each_of, open_source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, softmax
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.scoring.breakdown import coverage
from albert_tf.tasks.scoring.reporter import NO_ANSWER, Mistake, Reporter
from albert_tf.tasks.scoring.scorer import CLEAR_SCORE, Scorer
from albert_tf.text import files

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"  # also the most choices that a question may have


def _first(record: dict[str, Any], *names: str) -> Any:
    return next((record[name] for name in names if name in record), None)


def _unfold(item: Any) -> Iterator[dict[str, Any]]:
    """Yields one flat record for each question of a DREAM dialogue, a RACE article or a flat record."""
    if isinstance(item, list):
        for question in item[1]:
            yield {"context": " ".join(item[0]), **files.lower_keys(question)}
    elif "questions" in (item := files.lower_keys(item)):
        answers = item.get("answers") or [None] * len(item["questions"])
        for question, options, answer in zip(item["questions"], item["options"], answers, strict=True):
            yield {"context": item["article"], "question": question, "choices": options, "letter": answer}
    else:
        yield item


def _example(record: dict[str, Any], where: str) -> Example:
    context = _first(record, "context", "article", "passage", "text") or ""
    question, choices = record.get("question"), _first(record, "choices", "options", "choice")
    if not isinstance(choices, list) or not all(isinstance(t, str) for t in (context, question, *choices)):
        raise AlbertError(f"{where}: needs a question and a list of choices, all text")
    answer, target = _first(record, "answer", "label", "letter"), None
    if answer in choices and "letter" not in record:
        target = choices.index(answer)
    elif isinstance(answer, str) and answer.upper() in tuple(LETTERS[: len(choices)]):
        target = LETTERS.index(answer.upper())
    elif type(answer) is int and 0 <= answer < len(choices):
        target = answer
    elif answer is not None:
        raise AlbertError(f"{where}: the answer {answer!r} is no choice's text, letter or 0-based index")
    return Example(context, question, target, tuple(choices), where=where, record=record)


def _items(path: Source) -> Iterator[tuple[str, Any]]:
    """Returns each JSON item with its place in its file."""
    sources: Iterable[Source] = files.files_under(path) if isinstance(path, Path) and path.is_dir() else [path]
    return ((f"{file}:{number}", item) for file in sources for number, item in read_items(open_source(file)))


class ChooseReader(Reader):
    def read_inputs(self, path: Source, columns: Columns) -> Iterator[Example]:
        for where, item in _items(path):
            try:
                yield from [_example(record, where) for record in _unfold(item)]
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise AlbertError(f"{where}: not in RACE's or DREAM's layout ({error!r})") from None

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        for example in self.read_inputs(path, columns):
            if example.target is None:
                raise AlbertError(f"{example.where}: the answer is missing")
            yield dataclasses.replace(example, group=columns.group_of(example.where, example.record or {}))

    def parts(self, source: Source | Several) -> Iterable[Source]:
        """Returns the sources unchanged. `read` takes every file of a folder, as RACE has one for each article."""
        return each_of([source])

    def from_sentences(self, text: str, following: tuple[str, str]) -> Example:
        return Example(text, "What comes next?", choices=following)


class ChooseScorer(Scorer):
    def group_key(self, example: Example) -> tuple[str, ...]:
        return (example.key[0] or example.key[1],)

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        return {"accuracy": self.measure(*self.tallies(examples, predictions))}

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return np.array([[p["index"] == example.target for example, p in zip(examples, predictions, strict=True)]])

    def trivial_score(self, examples: list[Example]) -> float:
        """Returns the better accuracy of two baselines: guessing at random, and always choosing the same position."""
        guessing = sum(1 / len(example.choices) for example in examples)
        return max(guessing, *Counter(example.target for example in examples).values()) / len(examples)

    def is_clear(self, prediction: Prediction) -> bool:
        return max(prediction["scores"]) >= CLEAR_SCORE

    def agree(self, one: Prediction, other: Prediction) -> float:
        return float(one["index"] == other["index"])


class ChooseReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        choice = NO_ANSWER if prediction["choice"] is None else prediction["choice"]
        return f"{choice}\t{max(prediction['scores']):.4f}"

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        right = [p["index"] == example.target for example, p in zip(examples, predictions, strict=True)]
        return {"coverage": coverage([max(prediction["scores"]) for prediction in predictions], right)}

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        return [(e.choices[e.target], p["choice"]) for e, p in zip(examples, predictions, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction in zip(examples, predictions, strict=True):
            if prediction["index"] != example.target:
                yield max(prediction["scores"]), example, example.choices[example.target], prediction["choice"]


class Choose(Task):
    """`text` is the passage, and `text_b` the question."""

    name = "choose"
    metric = "accuracy"
    pair = True
    takes_prefix = False
    default_length = 256
    default_batch = 8
    gives_probabilities = True
    options = ("choice", "min_score", "pooling")
    architecture = "ForMultipleChoice"
    reader_class, scorer_class, reporter_class = ChooseReader, ChooseScorer, ChooseReporter

    def text_inputs(self, example: Example) -> list[tuple[str, ...]]:
        if not 2 <= len(example.choices) <= len(LETTERS):
            raise AlbertError(f"{example.where}: {len(example.choices)} choices; 2 to {len(LETTERS)} are needed")
        question = example.text_b or ""
        return [
            (example.text, question.replace("_", choice, 1) if "_" in question.split() else f"{question} {choice}")
            for choice in example.choices
        ]

    def rows(self, example: Example) -> list[Row]:
        context = self.encode(example.text)
        return [self.row(context, self.encode(filled)) for _, filled in self.text_inputs(example)]

    def samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example), {"label": example.target})]

    def unlabelled_samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example))]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        scores = softmax(np.array([output["logit"][0] for output in outputs]))
        index = int(scores.argmax())
        return {"choice": example.choices[index], "index": index, "scores": scores.tolist()}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        return prediction if max(prediction["scores"]) >= min_score else {**prediction, "choice": None, "index": None}
