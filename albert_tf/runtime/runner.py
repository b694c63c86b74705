"""Running a task's examples through an engine, in batches and in flat memory."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from albert_tf.core.errors import note
from albert_tf.runtime.engines import Engine, require_finite
from albert_tf.runtime.progress import Meter
from albert_tf.runtime.text_file import TextFile
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, pad_rows

CHUNK, CHUNK_CHARACTERS = 256, 200_000  # the most examples and characters that are held and sorted at a time


class Runner:
    """A task and an engine that computes its outputs."""

    def __init__(
        self,
        definition: Task,
        engine: Engine | TextFile,
        name: str = "",
        trained_rows: Callable[[], TrainedRows] = lambda: TrainedRows(complete=False),
    ) -> None:
        """`name` is the model's name as the user gave it. A runner that has a name warns about doubtful inputs."""
        self.definition, self.engine, self.task = definition, engine, definition.name
        self.min_score = definition.card.min_score
        self.truncated = 0  # examples so far that did not fit
        self.name, self.trained_rows = name, trained_rows
        self._warned: set[str] = set()

    def with_card(self, card: Card) -> Self:
        """Returns a runner for the same network with another card, which may spell the labels differently."""
        task = type(self.definition)(self.definition.tokenizer, card, self.definition.length)
        engine = dataclasses.replace(self.engine, task=task) if isinstance(self.engine, TextFile) else self.engine
        return type(self)(task, engine, self.name, self.trained_rows)

    def run_scored(self, examples: list[Example]) -> list[Prediction]:
        return self.run_with_progress([part for e in examples for part in self.definition.scored_inputs(e)])

    def run_with_progress(self, inputs: list[Example]) -> list[Prediction]:
        tokens = sum(len(row.ids) for example in inputs for row in self.definition.rows(example))
        with Meter("Scoring", tokens).shown() as meter:
            return list(map(self.definition.scorer.for_scoring, self.run(inputs, meter)))

    def score(self, examples: list[Example]) -> dict[str, Any]:
        return {"examples": len(examples), **self.definition.scorer.score(examples, self.run_scored(examples))}

    def run(self, examples: Iterable[Example], meter: Meter | None = None) -> Iterator[Prediction]:
        for chunk in _chunks(examples):
            groups = [self.definition.rows(example) for example in chunk]
            for example, rows, answer in zip(chunk, groups, self._answers(chunk, groups, meter), strict=True):
                self.truncated += self.truncates(example, rows)
                if self.name:
                    self._warn_once(example, rows)
                yield answer

    def truncates(self, example: Example, rows: list[Row]) -> bool:
        return any(row.truncated for row in rows) or (isinstance(self.engine, TextFile) and self.engine.is_cut(example))

    def _answers(self, chunk: list[Example], groups: list[list[Row]], meter: Meter | None) -> Iterator[Prediction]:
        if isinstance(self.engine, TextFile):
            for example, rows in zip(chunk, groups, strict=True):
                yield self.engine.decode(example, self.engine.outputs(example))
                if meter:
                    meter.advance(sum(len(row.ids) for row in rows))
            return
        outputs = run_rows(self.engine, [row for rows in groups for row in rows], meter)
        require_finite(outputs)
        stream = iter(outputs)
        for example, rows in zip(chunk, groups, strict=True):
            yield self.definition.decode(example, rows, list(itertools.islice(stream, len(rows))))

    def _warn_once(self, example: Example, rows: list[Row]) -> None:
        """Warns about inputs whose answer may mean nothing. Each kind of warning is given only once."""
        task = self.definition
        is_unknown = task.is_unreadable(example, rows)
        is_unexpected_pair = example.text_b is not None and task.reader.reads_pair is False
        doubts = {
            "the text is empty, so its answer means nothing": not (example.text.strip() or example.text_b),
            "much of the text is unknown to the model's vocabulary": is_unknown,
            "two texts are read as a pair, but the model was trained on single ones": is_unexpected_pair,
        }
        for doubt, applies in doubts.items():
            if applies and doubt not in self._warned:
                self._warned.add(doubt)
                note(f"Warning: {example.where}: {doubt} (said only once)")


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, size = [], 0
    for example in examples:
        chunk.append(example)
        size += sum(map(len, example.texts))
        size += sum(len(value) for value in (example.record or {}).values() if isinstance(value, str))
        if len(chunk) == CHUNK or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def run_with_progress(engine: Engine, rows: Sequence[Row], work: str) -> list[Arrays]:
    with Meter(work, sum(len(row.ids) for row in rows)).shown() as meter:
        return run_rows(engine, rows, meter)


def run_rows(engine: Engine, rows: Sequence[Row], meter: Meter | None = None) -> list[Arrays]:
    """Returns each row's outputs. Rows of similar length are run together in a batch."""
    order = np.argsort([-len(row.ids) for row in rows], kind="stable")
    results: list[Arrays] = [{}] * len(rows)
    start = 0
    while start < len(rows):
        members = order[start : start + max(engine.batch_tokens // len(rows[order[start]].ids), 1)]
        outputs = engine(pad_rows([rows[index] for index in members], engine.length))
        for place, index in enumerate(members):
            results[index] = {name: output[place] for name, output in outputs.items()}
        start += len(members)
        if meter:
            meter.advance(sum(len(rows[index].ids) for index in members))
    return results
