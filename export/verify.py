"""An export, in its real runtime, against the Keras model that it came from."""

import itertools
import statistics
import time
from typing import Any

import numpy as np

from albert_tf.errors import AlbertError
from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import run_rows
from albert_tf.tasks.base import Arrays, Example, Prediction, Row, Task, pad_rows
from albert_tf.text.tokenizer import MASK

# Of the relative error of the outputs. For hidden states, 0.2 is a cosine of 0.98.
MAX_DRIFT = {"none": 0.002, "float16": 0.03, "int8": 0.2, "int8-full": 0.2}
MAX_DROP = 2.0  # points of the task's metric, beyond the two examples that chance may flip
TIMED_ROWS = 30


def _meaningful(task: Task, row: Row, outputs: Arrays) -> np.ndarray:
    """The outputs that decoding reads, as one vector."""
    if task.name == "fill-mask":
        return outputs["scores"][: row.ids.count(MASK)].ravel()
    if task.name == "regress":
        return (outputs["value"] - task.card.value_mean) / task.card.value_scale
    count = len(row.ids) if task.name in ("tag", "answer", "embed-tokens") else None
    return np.concatenate([outputs[name][:count].ravel() for name in sorted(outputs)])


def latency_ms(engine: Engine, rows: list[Row]) -> float:
    """The median time of one row."""
    times = []
    for row in rows[:1] + rows[:TIMED_ROWS]:
        inputs, began = pad_rows([row], engine.length), time.perf_counter()
        engine(inputs)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times[1:])


class Reference:
    """What Keras answers for the examples."""

    def __init__(self, task: Task, engine: Engine, examples: list[Example], labelled: bool) -> None:
        self.task, self.examples, self.labelled = task, examples, labelled
        self.inputs = [part for e in examples for part in (task.scored_inputs(e) if labelled else [e])]
        self.groups = [task.rows(example) for example in self.inputs]
        self.rows = [row for rows in self.groups for row in rows]
        self.outputs = run_rows(engine, self.rows)
        self.predictions = self._decode(self.outputs, "the model")

    def _decode(self, outputs: list[Arrays], who: str) -> list[Prediction]:
        if not all(np.isfinite(array).all() for output in outputs for array in output.values()):
            raise AlbertError(f"{who} gives NaN or infinity, so nothing was written")
        stream, pairs = iter(outputs), zip(self.inputs, self.groups, strict=True)
        return [self.task.decode(e, rows, list(itertools.islice(stream, len(rows)))) for e, rows in pairs]

    def compare(self, engine: Engine, max_drift: float, max_drop: float) -> dict[str, Any]:
        task, outputs = self.task, run_rows(engine, self.rows)
        predictions, errors = self._decode(outputs, "the export"), []
        for row, ours, theirs in zip(self.rows, self.outputs, outputs, strict=True):
            expected, found = _meaningful(task, row, ours), _meaningful(task, row, theirs)
            errors.append(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1.0))
        report: dict[str, Any] = {
            "examples": len(self.examples),
            "latency_ms": round(latency_ms(engine, self.rows), 2),
            "agreement": float(np.mean(list(map(task.agree, self.predictions, predictions)))),
            "drift": float(np.mean(errors)),
        }
        said = f"agreement {report['agreement']:.1%}"
        if self.labelled:
            before, after = (task.score(self.examples, answers) for answers in (self.predictions, predictions))
            metric = task.metric if task.metric in before else "accuracy"
            report |= {f"{metric}_before": before[metric], f"{metric}_after": after[metric]}
            said += f", {metric} from {before[metric]:.4f} to {after[metric]:.4f}"
            if before[metric] - after[metric] > max_drop / 100 + 2 / len(self.examples):
                raise _refusal(f"loses over {max_drop:g} points ({said})", "--max-drop")
        if report["drift"] > max_drift:
            raise _refusal(f"drifts from Keras by {report['drift']:.3g}, past {max_drift:g} ({said})", "--max-drift")
        return report


def _refusal(what: str, flag: str) -> AlbertError:
    return AlbertError(f"the export {what}, so nothing was written; try a milder --quantize or --data, or raise {flag}")
