"""What every task defines, in NumPy: reading, features, decoding and its metric."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from albert_tf.errors import AlbertError
from albert_tf.folder import Card
from albert_tf.tasks.intervals import accuracy_interval
from albert_tf.tasks.rows import Rows, Source
from albert_tf.tasks.tables import Columns, Wanted, read_table
from albert_tf.text import files
from albert_tf.text.tokenizer import CLS, SEP, Span, Tokenizer

MAX_TEXT = 1_000_000  # characters in one text
MAX_LABELS = 10_000
INPUTS = ("ids", "mask", "segment_ids")
TABLES = (".csv", ".tsv", ".json")

Arrays = dict[str, np.ndarray]
Prediction = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    text_b: str | None = None
    target: Any = None
    choices: tuple[str, ...] = ()
    words: tuple[Span, ...] = ()  # where the file gives the words
    where: str = "the input"  # file and line, for messages
    record: dict[str, Any] | None = None  # an input's whole row in its table

    def __post_init__(self) -> None:
        if any(len(text) > MAX_TEXT for text in (self.text, self.text_b or "", *self.choices)):
            raise AlbertError(f"{self.where}: the text is over the limit of {MAX_TEXT:,} characters")


@dataclass(slots=True)
class Row:
    """One input of the network."""

    ids: list[int]
    second: int  # where segment 1 starts
    truncated: bool = False
    offset: int = 0  # for a window: its first piece's index in the whole text
    spans: Sequence[Span] = ()  # and the characters of each of its pieces


@dataclass(slots=True)
class Sample:
    """The rows that one loss term needs, and its targets."""

    rows: list[Row]
    targets: dict[str, Any] = field(default_factory=dict)


def pair_lengths(first: int, second: int, room: int) -> tuple[int, int]:
    """What is left of two lengths after the longer is cut until both fit."""
    first = min(first, max(room - second, (room + 1) // 2))
    return first, min(second, room - first)


def make_row(first: list[int], second: list[int] | None, length: int) -> Row:
    if second is None:
        ids = [CLS, *first[: length - 2], SEP]
        return Row(ids, len(ids), len(first) > length - 2)
    a, b = pair_lengths(len(first), len(second), length - 3)
    return Row([CLS, *first[:a], SEP, *second[:b], SEP], a + 2, a + b < len(first) + len(second))


def window_starts(count: int, room: int, overlap: int) -> range:
    """Starts of windows of `room` pieces that cover `count` pieces."""
    step = room - min(overlap, room // 2)
    return range(0, max(count - room, 0) + step, step)


def pad_rows(rows: Sequence[Row], length: int | None = None) -> Arrays:
    sizes = np.array([len(row.ids) for row in rows])
    places = np.arange(length or sizes.max())
    mask = places < sizes[:, None]
    ids = np.zeros(mask.shape, np.int32)
    ids[mask] = list(itertools.chain.from_iterable(row.ids for row in rows))
    segments = mask & (places >= np.array([row.second for row in rows])[:, None])
    return {"ids": ids, "mask": mask.astype(np.int32), "segment_ids": segments.astype(np.int32)}


def softmax(scores: np.ndarray) -> np.ndarray:
    exponentials = np.exp(scores.astype(np.float64) - scores.max())
    return exponentials / exponentials.sum()


def check_label_count(count: int, where: str) -> None:
    if count > MAX_LABELS:
        raise AlbertError(f"{where}: over {MAX_LABELS:,} different labels; is this the right column?")


class Task:
    """The defaults suit a task with one row for each text or pair."""

    name: ClassVar[str]
    metric: ClassVar[str] = ""  # the one by which checkpoints and exports are judged
    pair: ClassVar[bool | None] = None  # None: as the model was trained
    numeric: ClassVar[bool] = False
    per_piece: ClassVar[bool] = False  # whether its outputs are [batch, length, ...]
    has_head: ClassVar[bool] = True  # or the encoder alone answers
    probe_target: ClassVar[str | None] = None  # the target that a linear head on a frozen encoder can be fitted to
    default_length: ClassVar[int] = 128
    default_batch: ClassVar[int] = 32
    answer_limits: ClassVar[tuple[str, ...]] = ()  # which of `top` and `min_score` its `limit` takes

    def __init__(self, tokenizer: Tokenizer, card: Card, length: int | None = None) -> None:
        self.tokenizer, self.card, self.length = tokenizer, card, length or card.length
        self.label_ids = {label: index for index, label in enumerate(card.labels)}

    @property
    def takes_pair(self) -> bool:
        return self.card.pair if self.pair is None else self.pair

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Examples with their targets."""
        wanted = Wanted(self.pair or self.card.pair or None, True, self.numeric)
        for line, cells, _ in read_table(path, columns, wanted):
            where = f"{path}:{line}"
            if not cells["label"].strip():
                raise AlbertError(f"{where}: the label is empty")
            target = self.parse_target(cells["label"].strip(), where)
            yield Example(cells["text"], cells.get("text_b"), target, where=where)

    def read_inputs(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Examples to predict: a table, or else a text (or two, parted by a tab) on each line."""
        if isinstance(path, Rows) or columns.given or files.suffix(path) in TABLES or files.is_json_lines(path):
            wanted = Wanted(self.takes_pair or self.pair, False)
            for line, cells, record in read_table(path, columns, wanted):
                yield Example(cells["text"], cells.get("text_b"), where=f"{path}:{line}", record=record)
            return
        for line, content in enumerate(files.read_lines(path), 1):
            if content.strip():
                texts = content.rstrip("\n").split("\t", 1 if self.takes_pair else 0)
                yield Example(texts[0], texts[1] if texts[1:] else None, where=f"{path}:{line}")

    def parse_target(self, cell: str, where: str) -> Any:
        return cell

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

    def texts(self, example: Example) -> tuple[str, str | None]:
        if self.takes_pair and example.text_b is None:
            raise AlbertError(f"{example.where}: this model's {self.name} task takes two texts")
        if self.pair is False and example.text_b is not None:
            raise AlbertError(f"{example.where}: {self.name} takes one text")
        return example.text, example.text_b

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def rows(self, example: Example) -> list[Row]:
        first, second = self.texts(example)
        return [make_row(self.encode(first), None if second is None else self.encode(second), self.length)]

    def samples(self, example: Example) -> list[Sample]:
        raise AlbertError(f"{self.name} is not a fine-tuning task")

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        raise NotImplementedError

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        """The prediction with only its `top` candidates, and without what scores below `min_score`."""
        return prediction

    def scored_inputs(self, example: Example) -> list[Example]:
        """What must be predicted to score one labelled example."""
        return [example]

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

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        """The tables that `evaluate` adds to the scores."""
        return {}

    def mistakes(
        self, examples: list[Example], predictions: list[Prediction]
    ) -> Iterator[tuple[float, Example, Any, Any]]:
        """How bad each mistake is, its example, what was expected and what was predicted."""
        return iter(())

    def agree(self, one: Prediction, other: Prediction) -> float:
        """How far two predictions for the same input are the same answer, from 0 to 1."""
        raise NotImplementedError
