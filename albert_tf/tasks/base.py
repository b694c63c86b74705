"""What every task defines, in NumPy: reading, features, decoding and its metric."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from albert_tf.card import Card
from albert_tf.errors import AlbertError
from albert_tf.tables.columns import Columns, Wanted
from albert_tf.tables.reading import is_table, read_table
from albert_tf.tables.rows import Rows, Source
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, make_row
from albert_tf.tasks.intervals import accuracy_interval
from albert_tf.text import files
from albert_tf.text.tokenizer import Span, Tokenizer

MAX_LABELS = 10_000
CLEAR_SCORE = 0.6  # no other answer is then within 0.2 of it
PAIR_DATA = re.compile(r"(?<![a-z])([amqswx]?nli|mrpc|qqp|rte|sts-?b)(?![a-z])")
NO_ANSWER = "(no answer)"

Mistake = tuple[float, Example, Any, Any]  # how bad it is, its example, what was expected and what was predicted


def check_label_count(count: int, where: str) -> None:
    if count > MAX_LABELS:
        raise AlbertError(f"{where}: over {MAX_LABELS:,} different labels; is this the right column?")


class Task:
    """The defaults suit a task with one row for each text or pair."""

    name: ClassVar[str]
    metric: ClassVar[str] = ""  # the one by which checkpoints and exports are judged
    pair: ClassVar[bool | None] = None  # None: as the model was trained
    numeric: ClassVar[bool] = False  # whether its label column holds numbers
    has_labels: ClassVar[bool] = False  # whether its card names the head's outputs
    has_head: ClassVar[bool] = True  # or the encoder alone answers
    per_piece: ClassVar[bool] = False  # whether its outputs are [batch, length, ...]
    gives_probabilities: ClassVar[bool] = False  # which `finetune` calibrates
    has_thresholds: ClassVar[bool] = False  # which `finetune` chooses
    probe_target: ClassVar[str | None] = None  # the target that a linear head on a frozen encoder is fitted to
    default_length: ClassVar[int] = 128
    default_batch: ClassVar[int] = 32
    options: ClassVar[tuple[str, ...]] = ()  # those that it takes, of the options that not every task takes
    answer_keys: ClassVar[tuple[str, ...]]  # those that `predict --out` always writes
    mistake_score: ClassVar[str] = "the probability that the model gave its wrong answer"  # for a report
    architecture: ClassVar[str]  # transformers' class for it, after the family's name
    mediapipe: ClassVar[str | None] = None  # MediaPipe's class for it
    needs_marked_text: ClassVar[bool] = False  # whether plain text must go through `from_sentences` to be an input

    def __init__(self, tokenizer: Tokenizer, card: Card, length: int | None = None) -> None:
        self.tokenizer, self.card, self.length = tokenizer, card, length or card.length
        self.label_ids = {label: index for index, label in enumerate(card.labels)}

    # The model folder

    @classmethod
    def is_trained_in(cls, card: Card) -> bool:
        return card.task == cls.name

    @classmethod
    def how_to_train(cls, model: str, card: Card) -> str | None:
        """What to tell a user whose model lacks this task, if there is more to say than that."""
        return None

    @classmethod
    def opens(cls, problem_type: str | None, outputs: int) -> bool:
        """Whether it is the task of a transformers folder that has its `architecture` and such a head."""
        return True

    @classmethod
    def foreign_card(cls, card: Card, about: str) -> Card:
        """With what transformers' folder does not state, if its labels or its name, in `about`, tell."""
        is_inference = any("entail" in label.lower() for label in card.labels)
        return card.told(pair=cls.pair is None and bool(is_inference or PAIR_DATA.search(about)), abstain=False)

    @classmethod
    def transformers_config(cls, card: Card) -> dict[str, Any]:
        """Its keys in `config.json`."""
        if not card.labels:
            return {}
        return {"id2label": dict(enumerate(card.labels)), "label2id": {name: i for i, name in enumerate(card.labels)}}

    # Reading

    @property
    def takes_pair(self) -> bool:
        return self.card.pair if self.pair is None else self.pair

    @property
    def reads_pair(self) -> bool | None:
        """As the model was trained. None, where its card names no columns, leaves that to the file."""
        return True if self.takes_pair else False if self.card.columns else self.pair

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Examples with their targets."""
        for line, cells, _ in read_table(path, columns, Wanted(self.reads_pair, True, self.numeric)):
            where = f"{path}:{line}"
            if not cells["label"].strip():
                raise AlbertError(f"{where}: the label is empty")
            yield Example(cells["text"], cells.get("text_b"), cells["label"].strip(), where=where)

    def tidy(self, examples: list[Example]) -> list[Example]:
        """The examples of one file, once its targets have been looked at together."""
        return examples

    def read_inputs(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Examples to predict, one for each row: of a table, or else a text (or two, parted by a tab) on each line."""
        if isinstance(path, Rows) or columns.given or is_table(path):
            for line, cells, record in read_table(path, columns, Wanted(self.reads_pair, False, every_row=True)):
                yield Example(cells["text"], cells.get("text_b"), where=f"{path}:{line}", record=record)
            return
        answered = 0  # blank lines wait for a later text, so that those at the end are no rows
        for line, content in enumerate(files.read_lines(path, any_encoding=True), 1):
            if content.strip():
                for blank in range(answered + 1, line):
                    yield Example("", "" if self.takes_pair else None, where=f"{path}:{blank}")
                texts = content.rstrip("\n").split("\t", 1 if self.takes_pair else 0)
                yield Example(texts[0], texts[1] if texts[1:] else None, where=f"{path}:{line}")
                answered = line

    def tokenizer_for(self, examples: list[Example]) -> Tokenizer:
        """That of a model that is trained on these examples. Its ids are the same."""
        return self.tokenizer

    def describe(self, examples: list[Example]) -> Card:
        """The card of a model that is trained on these examples."""
        return dataclasses.replace(self.card, task=self.name, pair=examples[0].text_b is not None)

    def label_counts(self, examples: list[Example]) -> Counter[str]:
        """Empty for a task without labels."""
        return Counter()

    def group_key(self, example: Example) -> tuple[str | None, ...]:
        """Examples with the same key give each other away, so they are trained on, or held out, together."""
        return example.text, example.text_b

    def class_of(self, example: Example) -> str | None:
        """What a split keeps in proportion, if anything."""
        return None

    def target_spans(self, example: Example) -> tuple[Sequence[Span], Sequence[Span]]:
        """The characters of `text`, and of `text_b`, that the target points at."""
        return (), ()

    def check_target(self, example: Example) -> None:
        """Refuses a target that the model cannot be scored on."""

    def require_label(self, label: str, where: str) -> None:
        if label not in self.label_ids:
            known = ", ".join(map(repr, self.card.labels[:10]))
            raise AlbertError(f"{where}: the label {label!r} was not seen in training, which had {known}")

    def from_sentences(self, text: str, following: tuple[str, str]) -> Example:
        """An input made of plain sentences, to check an export on."""
        return Example(text, following[0] if self.takes_pair else None)

    # Features

    def texts(self, example: Example) -> tuple[str, str | None]:
        if self.takes_pair and example.text_b is None:
            raise AlbertError(f"{example.where}: this model's {self.name} task takes two texts")
        if self.pair is False and example.text_b is not None:
            raise AlbertError(f"{example.where}: {self.name} takes one text")
        return example.text, example.text_b

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def offsets(self, text: str) -> list[Span]:
        """The characters of each piece that `encode` gives."""
        return self.tokenizer.encode_with_spans(text)[1]

    def row(self, first: list[int], second: list[int] | None = None) -> Row:
        return make_row(self.tokenizer.special, first, second, self.length)

    def rows(self, example: Example) -> list[Row]:
        first, second = self.texts(example)
        return [self.row(self.encode(first), None if second is None else self.encode(second))]

    def samples(self, example: Example) -> list[Sample]:
        raise AlbertError(f"{self.name} is not a fine-tuning task")

    def unlabelled_samples(self, example: Example) -> list[Sample]:
        """For a teacher to answer."""
        return [Sample([row]) for row in self.rows(example)]

    # Answers

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        raise NotImplementedError

    def best_thresholds(self, examples: list[Example], predictions: list[Prediction]) -> tuple[float, ...]:
        """For examples that were not trained on."""
        return ()

    def with_thresholds(self, thresholds: tuple[float, ...]) -> Self:
        return type(self)(self.tokenizer, dataclasses.replace(self.card, thresholds=thresholds), self.length)

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        """The prediction with only its `top` candidates, and without what scores below `min_score`."""
        return prediction

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        """For people. With `all_scores`, its `scores` have the best first, and are shown."""
        raise NotImplementedError

    def table_cells(self, prediction: Prediction, all_scores: bool) -> dict[str, Any]:
        """Its columns in a CSV file."""
        return prediction

    def sample_answer(self, prediction: Prediction) -> Prediction:
        """What of it an export stores, for checking an app."""
        return prediction

    def compared_outputs(self, row: Row, outputs: Arrays) -> np.ndarray:
        """The outputs that decoding reads, as one vector, by which an export is compared with its model."""
        count = len(row.ids) if self.per_piece else None
        return np.concatenate([outputs[name][:count].ravel() for name in sorted(outputs)])

    def is_clear(self, prediction: Prediction) -> bool:
        """Whether it is an answer that an export must keep: neither a near tie, nor the lack of an answer."""
        return True

    def agree(self, one: Prediction, other: Prediction) -> float:
        """How far two predictions for the same input are the same answer, from 0 to 1."""
        raise NotImplementedError

    # Scores

    def scored_inputs(self, example: Example) -> list[Example]:
        """What must be predicted to score one labelled example."""
        return [example]

    def for_scoring(self, prediction: Prediction) -> Prediction:
        """What must be kept of it, for every row of a file at once."""
        return prediction

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        raise AlbertError(f"{self.name} has no metric")

    def metric_for(self, examples: list[Example]) -> str:
        return self.metric

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        """The metric's 95% interval. This one suits a mean of values from 0 to 1."""
        return accuracy_interval(self.score(examples, predictions)[self.metric_for(examples)], len(examples))

    def trivial_score(self, examples: list[Example]) -> float:
        """The metric of the best answer that takes no understanding."""
        return 0.0

    def beats_trivial(self, examples: list[Example], predictions: list[Prediction]) -> bool:
        return self.interval(examples, predictions)[0] > self.trivial_score(examples)

    def tfidf_predictions(self, trained: list[Example], scored: list[Example]) -> list[Prediction] | None:
        """The answers of TF-IDF with logistic regression, where that is a baseline for the task."""
        return None

    def scatter(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[float, float]]:
        """Expected and predicted values, where a report can plot them against each other."""
        return []

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        """The tables that `evaluate` adds to the scores."""
        return {}

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        return iter(())
