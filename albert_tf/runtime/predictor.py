"""Text in, answers out, from a model folder or an export."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.disk import StrPath
from albert_tf.errors import AlbertError, note, require_choice, require_positive
from albert_tf.folder import Card, ModelFolder
from albert_tf.runtime.engines import Engine, find_export, open_engine, read_packed
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Arrays, Example, Prediction, Row, Task, pad_rows
from albert_tf.tasks.tables import Columns
from albert_tf.text.tokenizer import Tokenizer

CHUNK = 256  # examples that are held, and sorted by length, at a time


def load(model: StrPath, task: str | None = None) -> "Predictor":
    """Opens a model folder, a hub id or an export for prediction.

    >>> load("model.tflite").predict("great film")["label"]
    """
    if task is not None:
        require_choice("--task", task, tuple(TASKS))
    if path := find_export(Path(model)):
        engine = open_engine(path)
        description, vocabulary = read_packed(path, engine)
        card, exported = Card.from_json(description, path), description["export"]
        if task not in (None, exported["task"]):
            raise AlbertError(f"{model} was exported for {exported['task']}; export again with --task {task}")
        return Predictor(TASKS[exported["task"]](Tokenizer(vocabulary, path), card, exported["length"]), engine)
    folder = ModelFolder.open(model)
    task, tokenizer = folder.choose_task(task), Tokenizer.of(folder)
    from albert_tf.modeling.weights import load_keras
    from albert_tf.runtime.keras_engine import KerasEngine

    return Predictor(TASKS[task](tokenizer, folder.card), KerasEngine(load_keras(folder), task))


def read_labelled(task: Task, path: Path, columns: Columns, check: bool = True) -> list[Example]:
    if not task.metric:
        raise AlbertError(f"{task.name} has no labelled data to be scored on")
    examples = list(task.read(path, columns))
    if not examples:
        raise AlbertError(f"{path}: there are no examples in it")
    empty = [e for e in examples if not e.choices and not (e.text.strip() and (e.text_b is None or e.text_b.strip()))]
    if len(empty) == len(examples):
        raise AlbertError(f"{empty[0].where}: a text is empty in every row; is this the right column?")
    if empty:
        note(f"Warning: {empty[0].where}: a text is empty, as in {len(empty):,} of {len(examples):,} rows")
    for example in examples if check else ():
        task.check_target(example)
    return examples


class Predictor:
    """Made by `albert_tf.load`. Public: `task`, `predict`, `predict_many`, `predict_file`, `evaluate`."""

    def __init__(self, definition: Task, engine: Engine) -> None:
        self.definition, self.engine, self.task = definition, engine, definition.name
        self.truncated = 0  # examples so far that did not fit

    def predict(self, text: str, text_b: str | None = None, choices: Sequence[str] = ()) -> Prediction:
        """Answers one input with the task's JSON keys."""
        return next(self.run([_example(text, text_b, choices)]))

    def predict_many(self, texts: Iterable[str | Sequence[Any]]) -> Iterator[Prediction]:
        """Answers texts, or tuples of `predict`'s arguments, in order and in flat memory."""
        return self.run(_example(text) if isinstance(text, str) else _example(*text) for text in texts)

    def predict_file(self, path: StrPath, columns: dict[str, str] | None = None) -> Iterator[Prediction]:
        """Answers each row of a table, or each non-empty line of a text file."""
        return self.run(self.definition.read_inputs(Path(path), self.columns(columns)))

    def evaluate(
        self,
        data: StrPath,
        columns: dict[str, str] | None = None,
        max_examples: int | None = None,
        report: StrPath | None = None,
    ) -> dict[str, Any]:
        """Scores the first `max_examples` of a labelled file, or raw text for a pre-trained model.

        `report` is an HTML file to write.
        """
        require_positive(max_examples=max_examples)
        if self.task in ("fill-mask", "order"):
            from albert_tf.runtime.pretraining_scores import evaluate_on_text

            if report:
                raise AlbertError(f"there is no report for {self.task}")
            return evaluate_on_text(self.definition, self.engine, data, max_examples)
        examples = read_labelled(self.definition, Path(data), self.columns(columns))[:max_examples]
        before, predictions = self.truncated, self.run_scored(examples)
        scores = {"examples": len(examples), **self.definition.score(examples, predictions)}
        scores["truncated"] = self.truncated - before
        if report:
            from albert_tf.runtime.report import write_report

            write_report(Path(report), str(data), self.definition, examples, predictions, scores)
        return scores

    def columns(self, given: dict[str, str] | None) -> Columns:
        return Columns(given or {}, dict(self.definition.card.columns))

    def run_scored(self, examples: list[Example]) -> list[Prediction]:
        return list(self.run(part for example in examples for part in self.definition.scored_inputs(example)))

    def score(self, examples: list[Example]) -> dict[str, Any]:
        return {"examples": len(examples), **self.definition.score(examples, self.run_scored(examples))}

    def run(self, examples: Iterable[Example]) -> Iterator[Prediction]:
        stream = iter(examples)
        while chunk := list(itertools.islice(stream, CHUNK)):
            groups = [self.definition.rows(example) for example in chunk]
            outputs = iter(run_rows(self.engine, [row for rows in groups for row in rows]))
            for example, rows in zip(chunk, groups, strict=True):
                self.truncated += any(row.truncated for row in rows)
                yield self.definition.decode(example, rows, list(itertools.islice(outputs, len(rows))))


def _example(text: str, text_b: str | None = None, choices: Sequence[str] = ()) -> Example:
    return Example(text, text_b, choices=tuple(choices))


def run_rows(engine: Engine, rows: Sequence[Row]) -> list[Arrays]:
    """Each row's outputs, computed in batches of similar length."""
    order = np.argsort([-len(row.ids) for row in rows], kind="stable")
    results: list[Arrays] = [{}] * len(rows)
    start = 0
    while start < len(rows):
        members = order[start : start + max(engine.batch_tokens // len(rows[order[start]].ids), 1)]
        outputs = engine(pad_rows([rows[index] for index in members], engine.length))
        for place, index in enumerate(members):
            results[index] = {name: output[place] for name, output in outputs.items()}
        start += len(members)
    return results
