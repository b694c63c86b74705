"""Text in, answers out, from a model folder or an export."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, require_choice, require_positive
from albert_tf.runtime.against import evaluate_against
from albert_tf.runtime.engines import find_export, open_engine, read_packed, require_unforked
from albert_tf.runtime.evaluation import Evaluation, evaluate
from albert_tf.runtime.runner import Runner
from albert_tf.runtime.text_file import TextFile
from albert_tf.schema.card import Card
from albert_tf.schema.results import EvaluateResult, PredictResult
from albert_tf.storage.export_sources import rows_of_export
from albert_tf.storage.folder import ModelFolder
from albert_tf.tables.columns import ColumnNames, Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import Data, Rows, as_records, as_source
from albert_tf.tasks import TASKS, tasks_that_take
from albert_tf.tasks.features import Example, Prediction


def load(model: StrPath, task: str | None = None, *, pair: bool = False, abstain: bool = False) -> "Predictor":
    """Opens a model folder, a hub id or an export for prediction. `pair` and `abstain` are `predict`'s flags.

    >>> load("model.tflite").predict("great film")["label"]
    """
    if not isinstance(model, str | os.PathLike):
        raise AlbertError(f"the model must be a path or a hub id, not {model!r:.60}")
    if task is not None:
        require_choice("--task", task, tuple(TASKS))
    if path := find_export(Path(model)):
        engine = open_engine(path)
        description, tokenizer = read_packed(path, engine)
        card, exported = Card.from_json(description, path).with_flags(pair, abstain), description["export"]
        if task not in (None, exported["task"]):
            raise AlbertError(f"{model} was exported for {exported['task']}; export again with --task {task}")
        definition = TASKS[exported["task"]](tokenizer, card, exported["length"])
        trained_rows = functools.partial(rows_of_export, path.absolute())
        if not exported.get("max_bytes"):
            return Predictor(definition, engine, str(model), trained_rows)
        if card != Card.from_json(description, path):
            raise AlbertError(f"{model} decodes by itself, so --pair and --abstain are flags of its export")
        return Predictor(definition, TextFile(definition, engine, exported["max_bytes"]), str(model), trained_rows)
    folder = ModelFolder.open(model).with_flags(pair, abstain)
    definition = folder.choose_task(task)(folder.tokenizer(), folder.card)
    from albert_tf.modeling.weights import load_keras
    from albert_tf.runtime.keras_engine import KerasEngine

    require_unforked()
    return Predictor(definition, KerasEngine(load_keras(folder), definition), str(model), folder.trained_rows)


class Predictor(Runner):
    """Made by `albert_tf.load`. Public: `task`, `min_score`, `predict`, `predict_many`, `predict_file`, `evaluate`."""

    def predict(
        self,
        text: str,
        text_b: str | None = None,
        choices: Sequence[str] = (),
        *,
        top: int | None = None,
        min_score: float | None = None,
    ) -> PredictResult:
        """Answers one input with the task's JSON keys. `top` and `min_score` act as `predict`'s flags do."""
        return next(self.predict_many([(text, text_b, choices)], top=top, min_score=min_score))

    def predict_many(
        self,
        texts: Iterable[Any],
        columns: ColumnNames | None = None,
        *,
        top: int | None = None,
        min_score: float | None = None,
    ) -> Iterator[PredictResult]:
        """Answers texts, tuples of `predict`'s arguments, dicts or a DataFrame's rows, in order and in flat memory."""
        return map(self.limiter(top, min_score), self.run(self._examples(as_records(texts), columns)))

    def predict_file(
        self,
        path: StrPath,
        columns: ColumnNames | None = None,
        *,
        top: int | None = None,
        min_score: float | None = None,
    ) -> Iterator[PredictResult]:
        """Answers each row of a table, or each line of a text file."""
        examples = self.definition.reader.read_inputs(as_source(path), self.columns(columns))
        return map(self.limiter(top, min_score), self.run(examples))

    def evaluate(
        self,
        data: Data,
        columns: ColumnNames | None = None,
        max_examples: int | None = None,
        report: StrPath | None = None,
        *,
        against: "StrPath | Predictor | None" = None,
        out: StrPath | None = None,
    ) -> EvaluateResult:
        """Scores a labelled file, a list of rows or a DataFrame, or a seeded sample of `max_examples` rows of it.

        A pre-trained model is scored on a file of raw text. `report` is an HTML file to write.
        `against` is an older model to compare with, and `out` a file for the rows whose answer changed.
        """
        asked = Evaluation(as_sources(data), self.columns(columns), max_examples, report)
        return self.evaluate_as(asked, against, out)

    def evaluate_as(
        self, asked: Evaluation, against: "StrPath | Predictor | None", out: StrPath | None
    ) -> EvaluateResult:
        require_positive(max_examples=asked.most)
        if against is None:
            if out:
                raise AlbertError("--out writes the rows that changed, so it needs --against; predict writes answers")
            return cast(EvaluateResult, evaluate(self, asked))
        old = against if isinstance(against, Predictor) else load(against, self.task)
        return cast(EvaluateResult, evaluate_against(self, old, asked, out))

    def limiter(self, top: int | None, min_score: float | None) -> Callable[[Prediction], Any]:
        """Checks `top` and `min_score`, and returns a function that applies them to a prediction."""
        require_positive(top=top)
        if min_score is not None and not (isinstance(min_score, int | float | np.floating) and 0 <= min_score <= 1):
            raise AlbertError(f"--min-score must be from 0 to 1, not {min_score}")
        for name, value in {"top": top, "min_score": min_score}.items():
            if value is not None and name not in self.definition.options:
                raise AlbertError(f"--{name.replace('_', '-')} is for {tasks_that_take(name)}, not for {self.task}")
        return lambda prediction: self.definition.limit(prediction, top and int(top), min_score or 0.0)

    def _examples(self, items: Iterable[Any], columns: ColumnNames | None) -> Iterator[Example]:
        """Turns the items into examples. If the first item is a mapping, all are read as the rows of a table."""
        stream = iter(items)
        first = list(itertools.islice(stream, 1))
        stream = itertools.chain(first, stream)
        if first and isinstance(first[0], Mapping):
            yield from self.definition.reader.read_inputs(Rows(stream), self.columns(columns))
        else:
            yield from (_example(item, number) for number, item in enumerate(stream, 1))

    def columns(self, given: ColumnNames | None) -> Columns:
        return Columns.of(given, self.definition.card)


def _example(item: Any, number: int) -> Example:
    """Makes an example from a text, or from a tuple of `predict`'s arguments."""
    is_tuple = isinstance(item, Iterable) and not isinstance(item, str | Mapping)
    match tuple(item) if is_tuple else (item,):
        case (str(text),):
            return Example(text)
        case (str(text), str() | None as text_b):
            return Example(text, text_b)
        case (str(text), str() | None as text_b, choices) if isinstance(choices, Iterable):
            listed = tuple(choices)
            if not isinstance(choices, str) and all(isinstance(choice, str) for choice in listed):
                return Example(text, text_b, choices=listed)
    raise AlbertError(f"input {number} must be a text or a tuple of texts, not {item!r:.60}")
