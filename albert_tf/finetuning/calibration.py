"""Temperature scaling, folded into the head's weights, so that every export has calibrated scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from albert_tf.core.errors import note
from albert_tf.data.samples import SampleTable
from albert_tf.finetuning.linear import best_gain
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_with_progress
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

MOST_ROWS = 500
LEAST_PROBABILITY = 0.003  # of a row's own label; or a few wrong labels would make every score too low
SKEWED_FROM, FEWEST_COUNTED = 3, 5  # times as many rows in the commonest class as in the rarest, taken as at least 5


@dataclass(frozen=True)
class Calibration:
    """The logits become `gain * logits + shift`."""

    gain: float
    shift: np.ndarray | float = 0.0

    def fold_into(self, model: TaskModel) -> None:
        kernel, bias = model.classifier.get_weights()
        model.classifier.set_weights([self.gain * kernel, self.gain * bias + self.shift])


class _Logits(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        return {"logits": self.model.classifier_logits(inputs)}


def calibrate(model: TaskModel, task: Task, unseen: list[Example], class_counts: Counter[str] | None) -> Calibration:
    """For the least loss on examples that were not trained on. With `class_counts`, rare classes are favoured."""
    chosen = [unseen[index] for index in np.random.default_rng(0).permutation(len(unseen))[:MOST_ROWS]]
    samples = [sample for example in chosen for sample in task.samples(example)][:MOST_ROWS]
    rows_each = max(len(sample.rows) for sample in samples)
    # A question with fewer choices is filled up with its first row, which the batch's mask then hides.
    rows = [row for s in samples for row in (*s.rows, *s.rows[:1] * (rows_each - len(s.rows)))]
    length = max(len(row.ids) for row in rows)
    outputs = [output["logits"] for output in run_with_progress(_Logits(model, task), rows, "Calibrating")]
    if task.per_token:
        outputs = [np.pad(output, ((0, length - len(output)), (0, 0))) for output in outputs]
    logits, batch = np.stack(outputs), SampleTable(samples).batch(np.arange(len(samples), dtype=np.int32), length)
    weights = model.task_weights(batch)

    def gain_for(logits: np.ndarray) -> float:
        def total_loss(gain: float) -> float:
            losses = np.asarray(model.classifier_loss(gain * logits, batch))
            if task.picks_one_label:
                losses = -np.logaddexp(-losses, np.log(LEAST_PROBABILITY))
            return float(np.sum(losses * np.asarray(weights)))

        return best_gain(total_loss)

    gain = gain_for(logits)
    shift = rare_class_shift([class_counts[label] for label in task.card.labels]) if class_counts else None
    if shift is None:
        return Calibration(gain)
    note("Some labels are rare, so the answers lean towards them")
    again = gain_for(gain * logits + shift)
    return Calibration(again * gain, again * shift)


def rare_class_shift(class_counts: list[int]) -> np.ndarray | None:
    """Takes half of the classes' prior out of calibrated logits; None where they are about even.

    On few rows, a rare class is otherwise almost never the best guess. This costs next to no accuracy.
    """
    counts = np.array(class_counts, np.float32).clip(FEWEST_COUNTED)
    return -0.5 * np.log(counts / counts.max()) if counts.max() >= SKEWED_FROM * counts.min() else None
