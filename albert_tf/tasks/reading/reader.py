"""How a task reads a user's file, and builds the card of a model that is trained on it."""

import dataclasses
import heapq
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, ClassVar

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns, Wanted
from albert_tf.tables.folders import parts
from albert_tf.tables.reading import read_table
from albert_tf.tables.rows import Rows, Several, Source, open_source
from albert_tf.tables.shapes import Shape, shape_of
from albert_tf.tasks.features import Example
from albert_tf.tasks.reading.tagged_files import tagged_rows
from albert_tf.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from albert_tf.tasks.base import Task

MAX_LABELS = 10_000
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt|合计|合計|итого):?\s*")


def label_names(uses: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Returns a new model's labels, sorted. Each of `uses` is a label and the place where it occurs."""
    labels: set[str] = set()
    for label, where in uses:
        labels.add(label)
        if len(labels) > MAX_LABELS:
            raise AlbertError(f"{where}: over {MAX_LABELS:,} different labels; is this the right column?")
        if "\n" in label:
            raise AlbertError(f"{where}: the label has a line break in it")
    return tuple(sorted(sorted(labels), key=float if all(map(NUMBER.fullmatch, labels)) else str))


def _sample(examples: Iterable[Example], most: int, class_of: Callable[[Example], str | None]) -> list[Example]:
    """Returns a seeded sample in the file's order, with each class in proportion.

    Only a bounded pool of rows is held in memory.
    """
    rng, counts = random.Random(0), Counter[str | None]()

    def drawn() -> Iterator[tuple[float, int, Example]]:
        for place, example in enumerate(examples):
            counts[class_of(example)] += 1
            yield rng.random(), place, example

    pool = heapq.nsmallest(2 * most + 1000, drawn())
    ranks = {name: itertools.count(rng.random()) for name in counts}
    pool.sort(key=lambda row: next(ranks[class_of(row[2])]) / counts[class_of(row[2])])
    return [example for _, _, example in sorted(pool[:most], key=lambda row: row[1])]


class UnknownLabelError(AlbertError):
    """A row has a label or an entity type that the model lacks."""


class Reader:
    """Reads a task's examples. The defaults suit a table with a text or a pair, and a label, in each row."""

    numeric: ClassVar[bool] = False  # whether its label column holds numbers
    reads_class_folders: ClassVar[bool] = False  # whether the name of a text's folder can be its label
    reads_words: ClassVar[bool] = False  # whether a file may have a word on each line

    def __init__(self, task: "Task") -> None:
        self.task, self.card = task, task.card

    @property
    def reads_pair(self) -> bool | None:
        """Whether a row has two texts, which follows how the model was trained.

        It can be None if the card names no columns. The file then decides.
        """
        return True if self.task.takes_pair else False if self.card.columns else self.task.pair

    @property
    def known_labels(self) -> Collection[str]:
        """The model's labels, under the names that a data file uses for them."""
        return self.task.label_ids.keys()

    def wanted(self, *more: str, every_row: bool = False) -> Wanted:
        """Returns the roles to read from a table: the task's texts, and the roles in `more`."""
        texts = ("text", "text_b") if self.reads_pair else ("text",)
        optional = ("text_b",) if self.reads_pair is None else ()
        return Wanted(texts + more, optional, self.card.columns, self.card.labels, self.numeric, every_row)

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Yields the examples of one file, with their targets."""
        for where, cells, record in read_table(path, columns, self.wanted("label")):
            if label := cells["label"].strip():
                yield Example(
                    cells["text"], cells.get("text_b"), label, where=where, group=columns.group_of(where, record)
                )
            elif any(cell.strip() for cell in cells.values()):
                raise AlbertError(f"{where}: the label is empty")

    def parts(self, source: Source | Several) -> Iterable[Source]:
        """Returns the parts of the source, each of which goes to one call of `read`."""
        return parts(source, self.reads_class_folders)

    def read_all(self, source: Source | Several, columns: Columns) -> Iterator[Example]:
        """Yields the examples of one file or several. They must all be pairs, or all be single texts."""
        first: Example | None = None
        for example in (example for part in self.parts(source) for example in self.read(part, columns)):
            first = first or example
            if (example.text_b is None) != (first.text_b is None):
                raise AlbertError(f"{example.where}: of this row and {first.where}, only one has a second text")
            yield example

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        """Returns the examples after the clean-ups that need to see all of their targets together."""
        return examples

    def read_inputs(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Yields the examples to predict: a table's rows, tagged sentences, or one text on each line.

        For a task that takes pairs, a tab separates the two texts of a line.
        """
        file, wanted = open_source(path), self.wanted(every_row=True)
        shape = shape_of(file, wanted, columns.given, {} if self.reads_words else None)
        if shape in (Shape.CONLL, Shape.WORD_TABLE):
            yield from (example for example, _ in tagged_rows(file, shape, columns, self.task.has_slots))
            return
        if shape is not Shape.TEXTS or isinstance(file, Rows):
            for where, cells, record in read_table(file, columns, wanted):
                yield Example(cells["text"], cells.get("text_b"), where=where, record=record)
            return
        answered = 0  # blank lines are yielded only once a text follows, so those at the end are not rows
        for line, content in enumerate(file.lines(), 1):
            if content.strip():
                for blank in range(answered + 1, line):
                    yield Example("", "" if self.task.takes_pair else None, where=f"{path}:{blank}")
                texts = content.rstrip("\n").split("\t", 1 if self.task.takes_pair else 0)
                yield Example(texts[0], texts[1] if texts[1:] else None, where=f"{path}:{line}")
                answered = line

    def tokenizer_for(self, examples: list[Example]) -> Tokenizer:
        """Returns the tokenizer for a model that is trained on these examples. Its token ids do not change."""
        return self.task.tokenizer

    def describe(self, examples: list[Example]) -> Card:
        """Returns the card of a model that is trained on these examples."""
        return dataclasses.replace(self.card, task=self.task.name, pair=examples[0].text_b is not None)

    def check_target(self, example: Example) -> None:
        """Refuses a target that the model cannot be scored on."""

    def require_label(self, label: str, where: str) -> None:
        if label not in self.task.label_ids:
            known = ", ".join(map(repr, self.card.labels[:10]))
            raise UnknownLabelError(f"{where}: the label {label!r} was not seen in training, which had {known}")

    def from_sentences(self, text: str, following: tuple[str, str]) -> Example:
        """Makes an input from plain sentences, to check an export on."""
        return Example(text, following[0] if self.task.takes_pair else None)

    def read_labelled(
        self, path: Source | Several, columns: Columns, check: bool = True, most: int | None = None
    ) -> list[Example]:
        """Returns the labelled examples of a file, or a sample of `most` of them.

        With `check`, it refuses a target that the model cannot be scored on.
        """
        return self._tidied(path, self._read_sample(path, columns, most), columns, check)

    def read_scored(
        self, path: Source | Several, columns: Columns, check: bool = True, most: int | None = None
    ) -> tuple["Task", list[Example]]:
        """Returns the task that scores the examples, and the examples as `read_labelled` reads them.

        The task is this reader's own, or the part of it for which the examples have targets.
        """
        task, examples = self.scored_part(self._read_sample(path, columns, most))
        return task, task.reader._tidied(path, examples, columns, check)

    def scored_part(self, examples: list[Example]) -> tuple["Task", list[Example]]:
        return self.task, examples

    def _tidied(self, path: object, examples: list[Example], columns: Columns, check: bool) -> list[Example]:
        if examples:
            examples = self.tidy(examples, columns.found.get("label", ""))
        if not examples:
            raise AlbertError(f"{path}: there are no examples with a label in it")
        for example in examples if check else ():
            self.check_target(example)
        return examples

    def _read_sample(self, path: Source | Several, columns: Columns, most: int | None) -> list[Example]:
        if not self.task.metric:
            raise AlbertError(
                f"a model whose task is {self.task.name!r} cannot be scored here; compare what predict gives"
            )
        stream = self._with_texts(self.read_all(path, columns))
        return _sample(stream, most, self.task.scorer.class_of) if most else list(stream)

    def _with_texts(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Yields the examples, without those that have no text and without a file's last row of totals.

        For a classifier, a pair is kept if either of its texts is filled.
        """
        enough = any if self.task.pair is None else all
        empty, first_empty, last = 0, "", None
        for example in examples:
            if example.choices or enough(text.strip() for text in (example.text, example.text_b) if text is not None):
                yield from _unless_total(last, is_last=last.file != example.file) if last else []
                last = example
            else:
                empty, first_empty = empty + 1, first_empty or example.where
        if empty and not last:
            raise AlbertError(f"{first_empty}: a text is empty in every row; is this the right column?")
        if empty:
            note(f"{first_empty}: a text is empty; {empty:,} such rows are left out")
        yield from _unless_total(last, is_last=True) if last else []


def _unless_total(example: Example, is_last: bool) -> list[Example]:
    if is_last and TOTAL.fullmatch(example.text):
        note(f"{example.where}: this row of totals is left out")
        return []
    return [example]
