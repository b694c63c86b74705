"""Temperature scaling, folded into the head's weights, so that every export has calibrated scores."""

import numpy as np
from keras import ops

from albert_tf.data.samples import SampleTable
from albert_tf.finetuning.linear import Affine, best_gain
from albert_tf.finetuning.probe import Probe
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.objectives import Finetuning
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_with_progress
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

MOST_ROWS = 500
MATCHED_EXAMPLES = 200


class _Logits(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        return {"logits": self.model.forward(inputs, None)}


def calibrate_on(model: TaskModel, task: Task, unseen: list[Example]) -> None:
    """To the least loss on examples that were not trained on."""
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
    objective = Finetuning(model)
    weights = objective.weights(batch)["loss"]
    _scale_head(model, best_gain(lambda gain: float(ops.sum(objective.loss(gain * logits, batch) * weights))))


def calibrate_like(model: TaskModel, task: Task, probe: Probe) -> None:
    """Where every row was trained on: until its logits on them are as large as the probe's.

    The probe was calibrated by cross-validation. Tuning widens the logits far more than it adds accuracy.
    """
    chosen = np.random.default_rng(0).permutation(len(probe.examples))[:MATCHED_EXAMPLES]
    rows = [row for index in chosen for row in task.rows(probe.examples[index])]
    outputs = run_with_progress(_Logits(model, task), rows, "Calibrating")
    tuned = [np.atleast_2d(output["logits"])[: len(row.ids)] for row, output in zip(rows, outputs, strict=True)]
    fitted = [probe.fitted_outputs[index] for index in chosen]
    fold_into_head(model, probe.target.matching(np.concatenate(tuned), np.concatenate(fitted)))


def fold_into_head(model: TaskModel, change: Affine) -> None:
    """Folds a map of the logits into the head."""
    head = model.classifier
    head.kernel.assign(head.kernel.numpy() @ change.kernel)
    head.bias.assign(change(head.bias.numpy()))


def _scale_head(model: TaskModel, gain: float) -> None:
    for weight in model.classifier.weights:
        weight.assign(weight.numpy() * gain)
