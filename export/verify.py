"""An export, in its real runtime, against the Keras model that it came from."""

import itertools
import statistics
import time
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import Predictor, run_with_progress
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, pad_rows

# Of the relative error of the outputs. For hidden states, 0.2 is a cosine of 0.98.
MAX_DRIFT = {"none": 0.002, "float16": 0.03, "int8": 0.2, "int4": 0.2}
TIMED_ROWS = 30
NO_RECORD = "that cannot be shown to be new, as it has no whole record of its training rows"
MILDER = "a milder --quantize or --data"


def latency_ms(engine: Engine, rows: list[Row]) -> float:
    """The median time of one row."""
    times = []
    for row in rows[:1] + rows[:TIMED_ROWS]:
        inputs, began = pad_rows([row], engine.length), time.perf_counter()
        engine(inputs)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times[1:])


class Reference:
    """What Keras answers for the examples: on the export's rows, and at the length that it was trained with."""

    def __init__(
        self, task: Task, engine: Engine, examples: list[Example], labelled: bool, trained: TrainedRows
    ) -> None:
        self.task, self.examples, self.labelled, self.trained = task, examples, labelled, trained
        self.trained_task = type(task)(task.tokenizer, task.card)
        self.inputs = [part for e in examples for part in (task.scored_inputs(e) if labelled else [e])]
        self.groups = [task.rows(example) for example in self.inputs]
        self.rows = [row for rows in self.groups for row in rows]
        self.outputs = run_with_progress(engine, self.rows, "Running the model")
        self.predictions = self._decode(self.outputs, "the model")
        self.truncated = sum(any(row.truncated for row in rows) for rows in self.groups)
        if task.length < task.card.length:
            note(
                f"--length {task.length} cuts {self.truncated:,} of the {len(self.inputs):,} rows that are checked; "
                f"the model reads {task.card.length} tokens"
            )
        self.as_trained = self.predictions
        if labelled and task.length != task.card.length:
            self.as_trained = Predictor(self.trained_task, engine).run_with_progress(self.inputs)

    def _decode(self, outputs: list[Arrays], who: str) -> list[Prediction]:
        if not all(np.isfinite(array).all() for output in outputs for array in output.values()):
            raise AlbertError(f"{who} gives NaN or infinity, so nothing was written")
        stream, pairs = iter(outputs), zip(self.inputs, self.groups, strict=True)
        decoded = (self.task.decode(e, rows, list(itertools.islice(stream, len(rows)))) for e, rows in pairs)
        return list(map(self.task.scorer.for_scoring, decoded))

    def compare(self, engine: Engine, max_drift: float, max_drop: float, min_agreement: float) -> dict[str, Any]:
        task, outputs = self.task, run_with_progress(engine, self.rows, "Running the export")
        predictions, errors = self._decode(outputs, "the export"), []
        for row, ours, theirs in zip(self.rows, self.outputs, outputs, strict=True):
            expected, found = task.scorer.compared_outputs(row, ours), task.scorer.compared_outputs(row, theirs)
            errors.append(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1.0))
        report: dict[str, Any] = {
            "examples": len(self.examples),
            "truncated": self.truncated,
            "latency_ms": round(latency_ms(engine, self.rows), 2),
            "agreement": float(np.mean(list(map(task.scorer.agree, self.predictions, predictions)))),
            "drift": float(np.mean(errors)),
        }
        said = f"agreement {report['agreement']:.1%}"
        if self.labelled:
            before, after = (task.scorer.score(self.examples, answers) for answers in (self.as_trained, predictions))
            metric = task.scorer.metric_for(self.examples)
            report |= self._scores(predictions, metric)
            said += f", {metric} from {before[metric]:.4f} to {after[metric]:.4f}"
            by_chance = 2 / len(self.examples)  # two examples may flip
            if before[metric] - after[metric] > max_drop / 100 + by_chance:
                remedy = "a longer --length" if task.length < task.card.length else MILDER
                raise _refusal(f"loses over {max_drop:g} points ({said})", remedy, "--max-drop")
        if report["drift"] > max_drift:
            what = f"drifts from Keras by {report['drift']:.3g}, past {max_drift:g} ({said})"
            raise _refusal(what, MILDER, "--max-drift")
        self._check_clear_answers(predictions, min_agreement)
        return report

    def _scores(self, predictions: list[Prediction], metric: str) -> dict[str, Any]:
        """Before and after, on the rows that the model was not trained on, if there are any."""
        unseen = self.trained.unseen(self.trained_task, self.examples)
        new, old = unseen.count(True), unseen.count(False)
        examples = list(itertools.compress(self.examples, unseen)) or self.examples
        is_scored = np.repeat(unseen, len(self.inputs) // len(self.examples)) | (not new)
        before, after = (
            self.task.scorer.score(examples, list(itertools.compress(answers, is_scored)))[metric]
            for answers in (self.as_trained, predictions)
        )
        said = f"{new:,} rows that it was not trained on" if self.trained.complete else f"{new:,} rows {NO_RECORD}"
        said += f"; {old:,} that it was trained on are left out" if old else ""
        scored_on = said if new else f"{old:,} rows, all of which it was trained on"
        return {f"{metric}_before": before, f"{metric}_after": after, "scored_on": scored_on}

    def _check_clear_answers(self, predictions: list[Prediction], min_agreement: float) -> None:
        """Near ties flip freely, and rows with no answer agree with a file that answers nothing."""
        task, pairs = self.task, zip(self.predictions, predictions, strict=True)
        agreements = [
            task.scorer.agree(ours, theirs)
            for ours, theirs in pairs
            if task.scorer.is_clear(ours) or task.scorer.is_clear(theirs)
        ]
        if len(agreements) < 2:
            advice = "" if self.labelled else "; give texts like yours as --data"
            note(f"Warning: the model has next to no clear answer on these texts, so little is checked{advice}")
        elif min_agreement and (sum(agreements) + 1) / len(agreements) < min_agreement:  # one may flip
            what = f"keeps only {np.mean(agreements):.0%} of the model's {len(agreements):,} clear answers"
            raise AlbertError(f"the export {what}, so nothing was written; try {MILDER}, or lower --min-agreement")


def _refusal(what: str, remedy: str, flag: str) -> AlbertError:
    return AlbertError(f"the export {what}, so nothing was written; try {remedy}, or raise {flag}")
