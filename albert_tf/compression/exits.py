"""A student's early exits: their first weights, their calibration, and the threshold from which they answer."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from keras import ops

from albert_tf.compression.teacher import TeacherBatches
from albert_tf.fitting.linear import best_gain, ridge
from albert_tf.modeling.distillation import Distillation
from albert_tf.modeling.exits import FAR, NEVER
from albert_tf.modeling.heads.base import PooledModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.losses import TEMPERATURE
from albert_tf.modeling.objectives import flat_inputs
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.runner import run_with_progress
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

MOST_SPEEDUP = 2.0  # that is asked of exits alone; pruning wins the rest
FEWEST_LAYERS = 3  # of a model that gets exits
FEWEST_MEAN_LAYERS = 2  # that is asked of them; below it, the score falls steeply
LAYER_TOKENS = 5  # a layer of a TFLite file takes as long to start as to run on so many tokens
LEAST_SPEEDUP = 1.05  # for which a model keeps its exits
PROBE_TOKENS, PENALTY = 25_000, 0.1
CANDIDATES = 200  # thresholds


def can_have_exits(task: Task, layers: int) -> bool:
    """Windows are pooled only after the last layer."""
    return task.pools_windows and not task.card.window and layers >= FEWEST_LAYERS


def expected_speedup(layers: int, tokens: float) -> float:
    """Returns what exits are to win in a student of this depth, on texts of this length."""
    return min(_speedup(min(FEWEST_MEAN_LAYERS, layers), layers, tokens), MOST_SPEEDUP)


def _speedup(run: np.ndarray | int, layers: int, tokens: np.ndarray | float) -> float:
    """For texts that run so many of the layers. A TFLite file still runs the others, on one token."""
    whole, skipped = tokens + LAYER_TOKENS, 1 + LAYER_TOKENS
    return float(np.sum(layers * whole) / np.sum(run * whole + (layers - run) * skipped))


class _Means(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        return {"means": ops.stack(self.model.encode_with_means(inputs, None)[1])}


def start_exits(student: PooledModel, objective: Distillation, batches: TeacherBatches) -> None:
    """Fits each to the teacher's logits, on the student as it is."""
    engine, means, wanted = _Means(student), [], []
    for batch in batches.first(PROBE_TOKENS):
        means.append(engine(flat_inputs(batch))["means"])
        wanted.append(np.asarray(objective.teacher_logits(batch)))
    targets = (np.concatenate(wanted) - student.card.value_mean) / student.card.value_scale
    kernels, biases = [], []
    for features in np.concatenate(means, axis=1):
        spread = features.std(0) + 1e-2 * features.std()
        head = ridge(features / spread, targets, PENALTY)
        kernels.append(head.kernel.T / spread)
        biases.append(head.bias)
    student.exits.set_weights([np.stack(kernels), np.stack(biases)])


class _EveryExit(KerasEngine):
    def outputs(self, inputs: Tensors) -> Tensors:
        hidden, means = self.model.encode_with_means(inputs, None)
        logits = [*self.model.exit_logits(means), self.model.head(hidden, inputs, None)]
        return {"logits": ops.stack(logits, axis=1)}


@dataclass(frozen=True)
class Trial:
    """What the exits make of some texts. No label is read: the last layer's answer is the one to keep."""

    certainty: np.ndarray  # [texts, exits]
    agreement: np.ndarray  # [texts, layers]
    tokens: np.ndarray  # [texts]

    @classmethod
    def of(cls, model: PooledModel, task: Task, examples: list[Example], calibrates: bool = False) -> "Trial":
        """With `calibrates`, each exit's weights are first scaled until it is as sure as the last layer."""
        rows = [task.rows(example)[0] for example in examples]
        logits = np.stack([each["logits"] for each in run_with_progress(_EveryExit(model), rows, "Trying the exits")])
        if calibrates:
            gains = np.array([_gain(model, logits[:, index], logits[:, -1]) for index in range(model.exits.count)])
            kernel, bias = model.exits.get_weights()
            model.exits.set_weights([kernel * gains[:, None, None], bias * gains[:, None]])
            logits[:, :-1] *= gains[:, None]
        before = np.concatenate([np.full_like(logits[:, :1], FAR), logits[:, :-2]], axis=1)
        certainty = np.asarray(model.certainty(logits[:, :-1], before))[..., 0]

        outputs, agreement = {name: np.asarray(x) for name, x in model.name_outputs(logits).items()}, []
        for text, (example, row) in enumerate(zip(examples, rows, strict=True)):
            by_layer = ({name: x[text, layer] for name, x in outputs.items()} for layer in range(logits.shape[1]))
            answers = [task.decode(example, [row], [each]) for each in by_layer]
            agreement.append([task.scorer.agree(answers[-1], answer) for answer in answers])
        return cls(certainty, np.array(agreement), np.array([len(row.ids) for row in rows]))

    def layers(self, threshold: float) -> np.ndarray:
        """How many each text runs."""
        return np.pad(self.certainty >= threshold, ((0, 0), (0, 1)), constant_values=True).argmax(axis=1) + 1

    def speedup(self, threshold: float) -> float:
        return _speedup(self.layers(threshold), self.agreement.shape[1], self.tokens)

    def changed(self, threshold: float) -> float:
        """The share of the last layer's answers that the exits change."""
        return float(1 - self.agreement[np.arange(len(self.tokens)), self.layers(threshold) - 1].mean())

    def threshold_for(self, speedup: float, most_changed: float) -> float:
        """The highest that gives this speed-up; but none that changes more than that share of the answers."""
        chosen = NEVER
        for threshold in np.quantile(self.certainty, np.linspace(1, 0, CANDIDATES)):
            if self.speedup(chosen) >= speedup or self.changed(threshold) > most_changed:
                break
            chosen = float(threshold)
        return chosen


def _gain(model: PooledModel, logits: np.ndarray, last: np.ndarray) -> float:
    if model.card.off_topic:
        logits, last = model.with_background_logit(logits), model.with_background_logit(last)

    def total_loss(gain: float) -> float:  # the temperature of distillation is undone
        return float(np.sum(model.distillation_loss(TEMPERATURE * gain * logits, TEMPERATURE * last, {})))

    return best_gain(total_loss)


def set_threshold(model: PooledModel, task: Task, unseen: list[Example], speedup: float, most_changed: float) -> float:
    """Returns the mean number of layers that these examples then run. Exits that save no time are removed."""
    trial = Trial.of(model, task, unseen, calibrates=task.gives_probabilities)
    threshold = trial.threshold_for(speedup, most_changed)
    is_worth_it = trial.speedup(threshold) >= LEAST_SPEEDUP
    model.card = dataclasses.replace(model.card, exit_threshold=threshold if is_worth_it else None)
    return float(trial.layers(threshold if is_worth_it else NEVER).mean())
