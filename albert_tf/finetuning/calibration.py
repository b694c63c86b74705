"""Temperature scaling. The temperature is folded into the head's weights, so every export has calibrated scores."""

from dataclasses import dataclass

import numpy as np

from albert_tf.data.samples import SampleTable
from albert_tf.fitting import off_topic
from albert_tf.fitting.frozen import FrozenEncoder, States
from albert_tf.fitting.linear import best_gain
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.runner import run_with_progress
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

MOST_ROWS = 500
# The loss adds this to the probability of an example's own label. Otherwise a few wrong labels would make every score
# too low.
LEAST_PROBABILITY = 0.003


@dataclass(frozen=True)
class Logits:
    """A model's logits for examples that it was not trained on, and the batch that has their targets."""

    examples: list[Example]
    values: np.ndarray
    batch: Tensors
    of_gate: np.ndarray  # the off-topic gate's logits; empty if the model has no gate


@dataclass(frozen=True)
class Calibration:
    gain: float = 1.0  # multiplies the logits; it is 1 / temperature
    gate_shift: float = 0.0

    def fold_into(self, model: TaskModel) -> None:
        if self.gain != 1:
            model.classifier.set_weights([self.gain * weights for weights in model.classifier.get_weights()])
        if self.gate_shift:
            off_topic.shift_gate(model, self.gate_shift)


class Calibrator(KerasEngine):
    task: Task

    def __init__(self, states: States) -> None:
        super().__init__(states.model, states.task)
        self.states = states

    def outputs(self, inputs: Tensors) -> Tensors:
        return {"logits": self.model.classifier_logits(inputs)}

    def logits(self, unseen: list[Example]) -> Logits:
        """Returns the logits that the model's current weights give for a random subset of the examples."""
        chosen = [unseen[index] for index in np.random.default_rng(0).permutation(len(unseen))[:MOST_ROWS]]
        samples = [sample for example in chosen for sample in self.task.samples(example)][:MOST_ROWS]
        rows_each = max(len(sample.rows) for sample in samples)
        # A question with fewer choices is padded with copies of its first row. The batch's mask hides the copies.
        rows = [row for s in samples for row in (*s.rows, *s.rows[:1] * (rows_each - len(s.rows)))]
        length = max(len(row.ids) for row in rows)
        outputs = [output["logits"] for output in run_with_progress(self, rows, "Calibrating")]
        if self.task.per_token:
            outputs = [np.pad(output, ((0, length - len(output)), (0, 0))) for output in outputs]
        batch = SampleTable(samples).batch(np.arange(len(samples), dtype=np.int32), length)
        of_gate = np.zeros(0)
        if self.model.card.off_topic:
            of_gate = off_topic.gate_logits(FrozenEncoder(self.states, "the tuned model"), chosen)
        return Logits(chosen, np.stack(outputs), batch, of_gate)

    def calibration(self, parts: list[Logits]) -> Calibration:
        """Returns the gain with the lowest loss over all the parts, and the gate's shift if there is a gate."""
        if not parts:
            return Calibration()
        gain = best_gain(lambda gain: sum(self._loss(gain, part) for part in parts))
        if not self.model.card.off_topic:
            return Calibration(gain)
        return Calibration(gain, off_topic.gate_shift(np.concatenate([part.of_gate for part in parts])))

    def _loss(self, gain: float, part: Logits) -> float:
        losses = np.asarray(self.model.classifier_loss(gain * part.values, part.batch))
        if self.task.picks_one_label:
            losses = -np.logaddexp(-losses, np.log(LEAST_PROBABILITY))
        return float(np.sum(losses * np.asarray(self.model.task_weights(part.batch))))
