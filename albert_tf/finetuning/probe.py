"""A head fitted on a frozen encoder: a start for tuning, and a score for which no row is given up."""

from dataclasses import dataclass

import numpy as np
from keras import ops
from threadpoolctl import threadpool_limits

from albert_tf.core.errors import AlbertError
from albert_tf.finetuning import linear
from albert_tf.finetuning.multilabel import LabelSets
from albert_tf.finetuning.splits import assign_folds
from albert_tf.finetuning.targets import Classes, Target, Values
from albert_tf.modeling.backbone import POOLER_ACTIVATIONS
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel, pool_states
from albert_tf.modeling.layers import Function, Tensor, Tensors
from albert_tf.modeling.weights import load_into
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_with_progress
from albert_tf.schema.card import POOLINGS
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction, Row

MOST_LABELS = 300  # with more, fitting takes longer than it saves
POOLER_GAIN = 0.3  # keeps states of unit variance in the nearly linear part of the pooler's tanh
HELPS_BELOW = 0.97  # of the loss of a constant answer
# By `Task.probe_target`.
TARGETS: dict[str | None, Target] = {"label": Classes(), "labels": LabelSets(), "tags": Classes(), "value": Values()}


def can_probe(task: Task) -> bool:
    return task.probe_target is not None and len(task.card.labels) <= MOST_LABELS


@dataclass(frozen=True)
class Probe:
    examples: list[Example]
    predictions: list[Prediction]  # cross-validated
    loss: float  # cross-validated, as a share of the loss of a constant answer
    fitted_outputs: list[np.ndarray]  # for each example, the logits [positions, labels] of the head that saw it
    pooler: linear.Affine | None
    pooler_act: Function
    head: linear.Affine
    lean: linear.Affine | None  # towards rare classes: `predictions` have it, and the tuned head must get it
    target: Target
    thresholds: tuple[float, ...]  # that `predictions` have

    @property
    def helps(self) -> bool:
        return self.loss < HELPS_BELOW

    def logits(self, states: Tensor) -> Tensor:
        """What it answers at the start of tuning, for pooled states [batch, H]."""

        def apply(layer: linear.Affine, x: Tensor) -> Tensor:
            return ops.matmul(x, layer.kernel.astype("float32")) + layer.bias.astype("float32")

        pooled = self.pooler_act(apply(self.pooler, states)) if self.pooler else states
        return apply(self.target.softened(self.head), pooled)

    def start(self, model: TaskModel) -> None:
        """Writes itself into the model's own layers, so that the architecture stays standard."""
        head = self.target.softened(self.head)
        for layer, fitted in ((model.backbone.pooler, self.pooler), (model.classifier, head)):
            if fitted:
                layer.kernel.assign(fitted.kernel)
                layer.bias.assign(fitted.bias)


class FrozenEncoder(KerasEngine):
    """Gives the states that a task's head reads. Each row is run once, however often it is asked for."""

    def __init__(self, source: ModelFolder, task: Task, dtype: str) -> None:
        super().__init__(new_model(source.config, task.card, dtype), task)
        load_into(self.model.backbone, source)
        self.source, self.definition = source, task
        self._states: dict[tuple[int, ...], np.ndarray] = {}

    def outputs(self, inputs: Tensors) -> Tensors:
        hidden = self.model.backbone.encode(inputs)
        if self.definition.per_token:
            return {"states": hidden}
        return {"states": ops.stack([pool_states(hidden, inputs["mask"], pooling) for pooling in POOLINGS], axis=1)}

    def states(self, rows: list[Row]) -> list[np.ndarray]:
        """For each row, [tokens, H] or [poolings, H]."""
        new = list({tuple(row.ids): row for row in rows if tuple(row.ids) not in self._states}.values())
        for row, output in zip(new, run_with_progress(self, new, f"Reading with {self.source.name}"), strict=True):
            if not np.isfinite(output["states"][: len(row.ids)]).all():
                raise AlbertError(f"{self.source.name} gives NaN or infinity; try --precision float32")
            self._states[tuple(row.ids)] = output["states"][: len(row.ids)]
        return [self._states[tuple(row.ids)] for row in rows]

    def probe(
        self,
        examples: list[Example],
        seed: int,
        balanced: bool = False,
        pooling: str | None = None,
        leans: bool = False,
    ) -> Probe:
        task, card, target = self.definition, self.definition.card, TARGETS[self.definition.probe_target]
        groups = [task.samples(example) for example in examples]
        samples = [sample for group in groups for sample in group]
        states = self.states([sample.rows[0] for sample in samples])
        if not task.per_token:
            states = [pooled[[POOLINGS.index(pooling or card.head_pooling)]] for pooled in states]
        # From here on, arrays have a row for each position: one for a text, or one for each token.
        sample_sizes = [len(state) for state in states]
        owners = np.repeat(np.repeat(range(len(examples)), list(map(len, groups))), sample_sizes)
        sample_targets = [sample.targets[task.probe_target or ""] for sample in samples]
        targets = np.concatenate(sample_targets) if task.per_token else np.array(sample_targets)
        folds = assign_folds(task, examples, seed)[owners]

        stacked = np.concatenate(states)
        mean, scale = stacked.mean(0), 1 / np.maximum(stacked.std(0), 1e-2 * stacked.std())
        features = (stacked - mean) * scale
        activate = POOLER_ACTIVATIONS[self.source.config.pooler_act]
        if not task.per_token:
            features = np.asarray(activate(POOLER_GAIN * features)) / POOLER_GAIN
        with threadpool_limits(1):  # on matrices this small, threads spend their time waiting
            fitted = target.fit(features, targets, folds, card, balanced)

        kernel, bias = fitted.head.kernel, fitted.head.bias
        if task.per_token:
            pooler, head = None, linear.Affine(kernel * scale[:, None], bias - (mean * scale) @ kernel)
        else:
            pooler = linear.Affine(np.diag(scale), -mean * scale).times(POOLER_GAIN)
            head = linear.Affine(kernel / POOLER_GAIN, bias)
        lean = linear.lean_to_rare(fitted.outputs, targets) if leans else None
        outputs = (lean(fitted.outputs) if lean else fitted.outputs) * card.value_scale + card.value_mean
        predictions = self._decode(task, examples, outputs, sample_sizes)
        if thresholds := task.scorer.best_thresholds(examples, predictions):
            predictions = self._decode(task.with_thresholds(thresholds), examples, outputs, sample_sizes)
        fitted_outputs = np.split(fitted.head(features), np.flatnonzero(np.diff(owners)) + 1)
        return Probe(
            examples, predictions, fitted.loss, fitted_outputs, pooler, activate, head, lean, target, thresholds
        )

    def _decode(self, task: Task, examples: list[Example], logits: np.ndarray, sizes: list[int]) -> list[Prediction]:
        ((name, values),) = self.model.name_outputs(logits).items()
        parts = iter(np.split(np.asarray(values), np.cumsum(sizes)[:-1]))
        predictions = []
        for example in examples:
            rows = task.rows(example)
            outputs = [{name: next(parts) if task.per_token else next(parts)[0]} for _ in rows]
            predictions.append(task.decode(example, rows, outputs))
        return predictions
