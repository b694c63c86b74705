"""An example, and the rows of ids that the network reads for it."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.text.tokenizer import Span, SpecialIds

MAX_TEXT = 1_000_000  # characters in one text
INPUTS = ("ids", "mask", "segment_ids")
IGNORED = -1  # the target of a token that has none
# Punctuation that changes what a text says: a minus, a mark inside or after a number, and a smiley.
_MEANINGFUL = re.compile(r"(?<!\w)-\d|\d[.,:/-]\d|(?<=\d)%|[:;][-']?[][()](?!\w)")

Arrays = dict[str, np.ndarray]
Prediction = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    text_b: str | None = None
    target: Any = None
    choices: tuple[str, ...] = ()
    words: tuple[Span, ...] = ()  # the spans of the words, if the file gives them
    where: str = "the input"  # file and line, for messages
    record: dict[str, Any] | None = None  # an input's whole row in its table
    unstated: tuple[str, ...] = ()  # labels, or entities, of which the file says nothing
    label: str = ""  # of the whole text, where the target is its entities
    group: str = ""  # its value in --group-column

    def __post_init__(self) -> None:
        if any(len(text) > MAX_TEXT for text in self.texts):
            raise AlbertError(f"{self.where}: the text is over the limit of {MAX_TEXT:,} characters")

    @property
    def row(self) -> int | str:
        """The example's line number in its file, or its row number in its sheet."""
        place = self.where.rpartition(":")[2]
        return int(place) if place.isdecimal() else self.where

    @property
    def file(self) -> str:
        return self.where.rpartition(":")[0]

    @property
    def is_blank(self) -> bool:
        return not (self.text.strip() or self.choices)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.text, self.text_b or "", *self.choices

    @property
    def key(self) -> tuple[str, ...]:
        """A key that is equal for inputs that differ only in letter case, spacing or punctuation.

        Punctuation that `_MEANINGFUL` matches still counts as a difference.
        """
        return (*self.bare_texts, *(sign for text in self.texts for sign in _MEANINGFUL.findall(text)))

    @property
    def bare_texts(self) -> tuple[str, ...]:
        return tuple(map(_bare, self.texts))


def _bare(text: str) -> str:
    """Returns the text case-folded, without spaces, punctuation or control characters.

    A text that has only punctuation, such as ":)", keeps it.
    """
    packed = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    dropped = {ord(c): None for c in set(packed) if unicodedata.category(c)[0] in "PC"}
    return packed.translate(dropped) or packed


@dataclass(slots=True)
class Row:
    """One input of the network."""

    ids: list[int]
    segment_b_start: int
    truncated: bool = False
    offset: int = 0  # for a window: its first token's index in the whole text
    spans: Sequence[Span] = ()  # for a window: the character span of each of its tokens


class PerToken(list[int]):
    """A target with a value for each token of its row; a batch pads it with `IGNORED`."""


@dataclass(slots=True)
class Sample:
    """The rows that one loss term needs, and its targets."""

    rows: list[Row]
    targets: dict[str, Any] = field(default_factory=dict)


def pair_lengths(first: int, second: int, capacity: int) -> tuple[int, int]:
    """Returns the lengths of two texts after the longer is cut until both fit in `capacity` tokens."""
    first = min(first, max(capacity - second, (capacity + 1) // 2))
    return first, min(second, capacity - first)


def make_row(special: SpecialIds, first: list[int], second: list[int] | None, length: int, separators: int = 1) -> Row:
    if second is None:
        ids = [special.cls, *first[: length - 2], special.sep]
        return Row(ids, len(ids), len(first) > length - 2)
    a, b = pair_lengths(len(first), len(second), length - 2 - separators)
    ids = [special.cls, *first[:a], *[special.sep] * separators, *second[:b], special.sep]
    return Row(ids, a + 1 + separators, a + b < len(first) + len(second))


def window_starts(count: int, capacity: int, overlap: int) -> range:
    """Returns the starts of the windows of `capacity` tokens that cover `count` tokens."""
    step = capacity - min(overlap, capacity // 2)
    return range(0, max(count - capacity, 0) + step, step)


def pad_rows(rows: Sequence[Row], length: int | None = None) -> Arrays:
    sizes = np.array([len(row.ids) for row in rows])
    places = np.arange(length or sizes.max())
    mask = places < sizes[:, None]
    ids = np.zeros(mask.shape, np.int32)
    ids[mask] = list(itertools.chain.from_iterable(row.ids for row in rows))
    segments = mask & (places >= np.array([row.segment_b_start for row in rows])[:, None])
    return {"ids": ids, "mask": mask.astype(np.int32), "segment_ids": segments.astype(np.int32)}


def embedding_in(outputs: Arrays) -> Prediction:
    """Returns the `embedding` key of an answer, if the file was exported with --embedding."""
    return {"embedding": outputs["embedding"].tolist()} if "embedding" in outputs else {}


def softmax(scores: np.ndarray) -> np.ndarray:
    exponentials = np.exp(scores.astype(np.float64) - scores.max())
    return exponentials / exponentials.sum()
