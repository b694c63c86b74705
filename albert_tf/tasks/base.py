"""What every task defines, in NumPy: its facts, its features and its decoding."""

import dataclasses
import re
from typing import Any, ClassVar, Self

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, make_row
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.scoring.reporter import Reporter
from albert_tf.tasks.scoring.scorer import Scorer
from albert_tf.text.languages import is_unreadable
from albert_tf.text.tokenizer import Span, Tokenizer

PAIR_DATA = re.compile(r"(?<![a-z])([amqswx]?nli|mrpc|qqp|rte|sts-?b)(?![a-z])")


class Task:
    """The base class of all tasks. Its defaults suit a task that has one network row for each text or pair."""

    name: ClassVar[str]
    metric: ClassVar[str] = ""  # the score by which checkpoints and exports are judged
    pair: ClassVar[bool | None] = None  # whether it takes two texts; None leaves that to the model's card
    has_labels: ClassVar[bool] = False  # whether its card names the head's outputs
    has_head: ClassVar[bool] = True  # false if the encoder alone answers
    per_token: ClassVar[bool] = False  # whether its outputs are [batch, length, ...]
    gives_probabilities: ClassVar[bool] = False  # whether it gives probabilities, which `finetune` calibrates
    has_thresholds: ClassVar[bool] = False  # whether its labels have thresholds, which `finetune` chooses
    picks_one_label: ClassVar[bool] = False  # whether it answers with one label, whose score says how far to trust it
    reads_windows: ClassVar[bool] = False  # whether it reads a text of any length, in windows
    pools_windows: ClassVar[bool] = False  # whether its head can read the mean of a long text's states
    takes_prefix: ClassVar[bool] = True  # whether its text gets one of `Card.prefixes`
    has_slots: ClassVar[bool] = False  # whether it finds entities as well as a label for the whole text
    probe_target: ClassVar[str | None] = None  # the target that a linear head on a frozen encoder is fitted to
    default_length: ClassVar[int] = 128
    default_batch: ClassVar[int] = 32
    options: ClassVar[tuple[str, ...]] = ()  # which of the task-specific options it takes
    architecture: ClassVar[str]  # the name of its class in transformers, without the family's prefix
    mediapipe: ClassVar[str | None] = None  # MediaPipe's class for it
    needs_marked_text: ClassVar[bool] = False  # whether plain text must go through `from_sentences` to be an input
    reader_class: ClassVar[type[Reader]] = Reader
    scorer_class: ClassVar[type[Scorer]] = Scorer
    reporter_class: ClassVar[type[Reporter]] = Reporter

    def __init__(self, tokenizer: Tokenizer, card: Card, length: int | None = None) -> None:
        self.tokenizer, self.card, self.length = tokenizer, card, length or card.length
        self.label_ids = {label: index for index, label in enumerate(card.labels)}
        self.reader, self.scorer = self.reader_class(self), self.scorer_class(self)
        self.reporter = self.reporter_class(self)

    # The model folder

    @classmethod
    def is_trained_in(cls, card: Card) -> bool:
        return card.task == cls.name

    @classmethod
    def how_to_train(cls, model: str, card: Card) -> str | None:
        """Returns advice for a user whose model lacks this task, or None if the general message is enough."""
        return None

    @classmethod
    def opens(cls, problem_type: str | None, outputs: int) -> bool:
        """Returns whether this task fits a transformers folder that has its `architecture` and such a head."""
        return True

    @classmethod
    def foreign_card(cls, card: Card, about: str) -> Card:
        """Returns the card with the settings that a transformers folder does not state.

        They are guessed from the model's labels, and from its names in `about`.
        """
        is_inference = any("entail" in label.lower() for label in card.labels)
        return card.with_flags(pair=cls.pair is None and bool(is_inference or PAIR_DATA.search(about)), abstain=False)

    @classmethod
    def transformers_config(cls, card: Card) -> dict[str, Any]:
        """Returns the task's keys for `config.json`."""
        if not card.labels:
            return {}
        return {"id2label": dict(enumerate(card.labels)), "label2id": {name: i for i, name in enumerate(card.labels)}}

    # Features

    @property
    def takes_pair(self) -> bool:
        return self.card.pair if self.pair is None else self.pair

    @property
    def labels_one_text(self) -> bool:
        """Whether its whole answer is one label for one text."""
        return self.picks_one_label and not (self.takes_pair or self.has_slots)

    @property
    def room_in_pair(self) -> int:
        """The number of tokens that the two texts of a pair may have together."""
        return self.length - 2 - self.tokenizer.separators

    def texts(self, example: Example) -> tuple[str, str | None]:
        if self.takes_pair and example.text_b is None:
            raise AlbertError(f"{example.where}: this model's {self.name} task takes two texts")
        if self.pair is False and example.text_b is not None:
            raise AlbertError(f"{example.where}: {self.name} takes one text")
        return example.text, example.text_b

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def offsets(self, text: str) -> list[Span]:
        """Returns the character span of each token that `encode` gives."""
        return self.tokenizer.encode_with_spans(text)[1]

    def row(self, first: list[int], second: list[int] | None = None) -> Row:
        return make_row(self.tokenizer.special, first, second, self.length, self.tokenizer.separators)

    def rows(self, example: Example) -> list[Row]:
        first, second = self.texts(example)
        return [self.row(self.encode(self.card.prefixed(first)), None if second is None else self.encode(second))]

    def is_unreadable(self, example: Example, rows: list[Row]) -> bool:
        """Returns whether much of the example is unknown to the vocabulary.

        `rows` are the example's rows. Most have no unknown token, so their text need not be tokenized again.
        """
        has_unknown = any(self.tokenizer.special.unk in row.ids for row in rows)
        return has_unknown and is_unreadable(self.tokenizer, " ".join(example.texts))

    def samples(self, example: Example) -> list[Sample]:
        raise AlbertError(f"{self.name} is not a fine-tuning task")

    def unlabelled_samples(self, example: Example) -> list[Sample]:
        """Returns the example's samples without targets, for a teacher to answer."""
        return [Sample([row]) for row in self.rows(example)]

    # Answers

    def head_tasks(self) -> dict[str, "Task"]:
        """Maps each output layer of the model to the task whose targets it is fitted to."""
        return {"classifier": self}

    def is_per_token(self, output: str) -> bool:
        """Returns whether the named output is [batch, length, ...]."""
        return self.per_token

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        raise NotImplementedError

    def text_inputs(self, example: Example) -> list[tuple[str, ...]]:
        """Returns the texts to pass in each call of an export that takes text."""
        return [tuple(text for text in self.texts(example) if text is not None)]

    def decode_text(self, example: Example, outputs: list[Arrays]) -> Prediction:
        """Returns the prediction, given the outputs of each call of an export that takes text."""
        return self.decode(example, self.rows(example), outputs)

    @property
    def entity_types(self) -> list[str]:
        """The entity types, in the order in which an export that takes text numbers them."""
        return []

    def with_card(self, **changes: Any) -> Self:
        return type(self)(self.tokenizer, dataclasses.replace(self.card, **changes))

    def with_thresholds(self, thresholds: tuple[float, ...]) -> Self:
        return type(self)(self.tokenizer, dataclasses.replace(self.card, thresholds=thresholds), self.length)

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        """Returns the prediction with only its `top` candidates, and without those that score below `min_score`."""
        return prediction

    def scored_inputs(self, example: Example) -> list[Example]:
        """Returns the inputs that must be predicted to score one labelled example."""
        return [example]
