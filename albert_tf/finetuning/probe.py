"""A head fitted on a frozen encoder: before tuning as its start, and on a small file after it too."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from keras import ops
from sklearn.utils.class_weight import compute_sample_weight

from albert_tf.core.errors import AlbertError
from albert_tf.finetuning.defaults import LARGE_FILE
from albert_tf.finetuning.linear import Affine, Classes, LabelSets, Target, ridge
from albert_tf.finetuning.splits import FOLDS, assign_folds
from albert_tf.modeling.backbone import POOLER_ACTIVATIONS
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.pooling import pool_states
from albert_tf.modeling.weights import load_into
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_with_progress
from albert_tf.schema.card import POOLINGS
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import IGNORED, Example, Sample
from albert_tf.tasks.tfidf import tfidf_vectors

TRIAL_TOKENS, TRIAL_FEWEST = 20_000, 200  # a sample has this many tokens, but at least this many examples
MOST_POSITIONS = 30_000  # states that a head is fitted on, where each token has one
POOLER_GAIN = 0.3  # keeps states of unit variance in the nearly linear part of the pooler's tanh
HELPS_BELOW, PERFECT_BELOW = 0.97, 0.01  # of the loss of a constant answer
NEW_LABEL_MARGIN, NEW_LABEL_PENALTY = 2.0, 0.1  # in logits; and as a share of the features' sum of squares
# By `Task.probe_target`.
TARGETS: dict[str | None, type[Target]] = {"label": Classes, "labels": LabelSets, "tags": Classes, "value": Target}


def trial_sample(task: Task, examples: list[Example], seed: int) -> list[Example]:
    """Enough to compare encoders on, with a few examples of every class."""
    chosen, tokens, counts = list[int](), 0, Counter[str | None]()
    for index in np.random.default_rng(seed).permutation(len(examples)):
        label = task.scorer.class_of(examples[index])
        if tokens < TRIAL_TOKENS or len(chosen) < TRIAL_FEWEST or counts[label] < FOLDS:
            chosen.append(index)
            counts[label] += 1
            tokens += sum(len(row.ids) for part in task.scored_inputs(examples[index]) for row in task.rows(part))
    return [examples[index] for index in sorted(chosen)]


def _unit_scale(states: np.ndarray) -> np.ndarray:
    """What gives each feature unit variance, unless it has next to none."""
    return 1 / np.maximum(states.std(0), 1e-2 * states.std() + 1e-9)


@dataclass(frozen=True)
class Probe:
    pooler: Affine | None
    head: Affine
    loss: float  # cross-validated, as a share of the loss of a constant answer
    p_value: float  # how often luck would give so low a loss

    @property
    def helps(self) -> bool:
        return self.loss < HELPS_BELOW

    @property
    def is_perfect(self) -> bool:
        """Whether it leaves next to nothing for a teacher or a longer run to add."""
        return self.loss < PERFECT_BELOW

    def write_into(self, model: TaskModel, layer_name: str = "classifier") -> None:
        """Into the model's own layers, so that the architecture stays standard."""
        for layer, fitted in ((model.backbone.pooler, self.pooler), (getattr(model, layer_name), self.head)):
            if fitted:
                layer.set_weights([fitted.kernel, fitted.bias])


class FrozenEncoder(KerasEngine):
    """Fits heads to the rows that a run trains on. Each row is run once, and each head fitted once."""

    def __init__(self, model: TaskModel, name: str, task: Task, examples: list[Example], seed: int) -> None:
        super().__init__(model, task)
        self.name, self.definition, self.seed = name, task, seed
        self.trial = trial_sample(task, examples, seed)
        self.examples = examples if len(examples) < LARGE_FILE else self.trial
        self._states: dict[tuple[int, ...], np.ndarray] = {}
        self._fit = functools.cache(self._fit_probe)

    @classmethod
    def of(cls, source: ModelFolder, task: Task, examples: list[Example], seed: int, dtype: str) -> "FrozenEncoder":
        model = new_model(source.config, task.card, dtype)
        load_into(model.backbone, source)
        return cls(model, source.name, task, examples, seed)

    def outputs(self, inputs: Tensors) -> Tensors:
        hidden = self.model.backbone.encode(inputs)
        if self.definition.per_token:
            return {"states": hidden}
        return {"states": ops.stack([pool_states(hidden, inputs["mask"], pooling) for pooling in POOLINGS], axis=1)}

    def _read(self, samples: list[Sample]) -> list[np.ndarray]:
        """For each sample, [tokens, H] or [poolings, H]."""
        rows = {tuple(sample.rows[0].ids): sample.rows[0] for sample in samples}
        new = [row for ids, row in rows.items() if ids not in self._states]
        for row, output in zip(new, run_with_progress(self, new, f"Reading with {self.name}"), strict=True):
            if not np.isfinite(output["states"][: len(row.ids)]).all():
                raise AlbertError(f"{self.name} gives NaN or infinity; try --precision float32")
            self._states[tuple(row.ids)] = output["states"][: len(row.ids)]
        return [self._states[tuple(sample.rows[0].ids)] for sample in samples]

    def _table(self, examples: list[Example], pooling: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """States, targets and folds, with a row for each text, or for each token that has a target."""
        task, folds = self.definition, assign_folds(self.definition, examples, self.seed)
        pairs = [(sample, fold) for e, fold in zip(examples, folds, strict=True) for sample in task.samples(e)]
        if task.per_token:
            order = np.random.default_rng(self.seed).permutation(len(pairs))
            fits = np.cumsum([len(pairs[index][0].rows[0].ids) for index in order]) <= MOST_POSITIONS
            pairs = [pairs[index] for index in np.sort(order[fits])]
        samples, folds = [sample for sample, _ in pairs], np.array([fold for _, fold in pairs])
        states, targets = self._read(samples), [sample.targets[task.probe_target or ""] for sample in samples]
        if not task.per_token:
            found = np.array(targets)
            if not task.has_labels:
                found = (found - task.card.value_mean) / task.card.value_scale
            return np.stack(states)[:, POOLINGS.index(pooling)], found, folds
        tags = np.concatenate(targets)
        known = tags != IGNORED
        return np.concatenate(states)[known], tags[known], np.repeat(folds, list(map(len, states)))[known]

    def probe(self, pooling: str | None = None, balanced: bool = False, on_trial: bool = False) -> Probe:
        is_sample = on_trial and len(self.trial) < len(self.examples)
        return self._fit(pooling or self.definition.card.head_pooling, balanced, is_sample)

    def _fit_probe(self, pooling: str, balanced: bool, is_sample: bool) -> Probe:
        states, targets, folds = self._table(self.trial if is_sample else self.examples, pooling)
        return self._probe_by(states, targets, balanced, lambda target: target.cross_validate(folds))

    def tfidf_loss(self) -> float:
        """That of a probe which reads the TF-IDF of the same rows, in place of their states."""
        task = self.definition
        _, targets, folds = self._table(self.examples, "mean")
        target = Classes(tfidf_vectors(self.examples), targets, np.ones(len(targets)), len(task.card.labels))
        return target.cross_validate(folds)[1]

    def pooled(self, examples: list[Example], pooling: str | None = None) -> np.ndarray:
        """[examples, H]: the state of each, or of its first window."""
        task = self.definition
        states = np.stack(self._read([Sample(task.rows(example)[:1], {}) for example in examples]))
        return states[:, POOLINGS.index(pooling or task.card.head_pooling)]

    def unseen_logits(self, examples: list[Example]) -> np.ndarray:
        """[examples, labels], each from a head on the mean state that was fitted to other rows."""
        task, states = self.definition, self.pooled(examples, "mean")
        targets = np.array([task.samples(example)[0].targets[task.probe_target or ""] for example in examples])
        features = (states - states.mean(0)) * _unit_scale(states)
        target = TARGETS[task.probe_target](features, targets, np.ones(len(targets)), len(task.card.labels))
        return target.unseen_outputs(assign_folds(task, examples, self.seed))

    def refit(self, examples: list[Example], balanced: bool) -> Probe:
        """A head for these examples, with no cross-validation."""
        states, targets, _ = self._table(examples, self.definition.card.head_pooling)
        return self._probe_by(states, targets, balanced, lambda target: (target.refit(), 1.0, 1.0))

    def head_by(self, examples: list[Example], fit: Callable[[np.ndarray], Affine]) -> Probe:
        """The head that `fit` makes of the examples' features."""
        unused = np.zeros(len(examples), int)
        return self._probe_by(self.pooled(examples), unused, False, lambda target: (fit(target.features), 1.0, 1.0))

    def _probe_by(
        self,
        states: np.ndarray,
        targets: np.ndarray,
        balanced: bool,
        fit: Callable[[Target], tuple[Affine, float, float]],
    ) -> Probe:
        task, activate = self.definition, POOLER_ACTIVATIONS[self.model.config.pooler_act]
        mean, scale = states.mean(0), _unit_scale(states)
        features = (states - mean) * scale
        if not task.per_token:
            features = np.asarray(activate(POOLER_GAIN * features)) / POOLER_GAIN
        weights = compute_sample_weight("balanced", targets) if balanced else np.ones(len(targets))
        head, loss, p_value = fit(TARGETS[task.probe_target](features, targets, weights, len(task.card.labels) or 1))
        if task.per_token:
            head = Affine(head.kernel * scale[:, None], head.bias - (mean * scale) @ head.kernel)
            return Probe(None, head, loss, p_value)
        pooler = Affine(np.diag(scale), -mean * scale).times(POOLER_GAIN)
        return Probe(pooler, Affine(head.kernel / POOLER_GAIN, head.bias), loss, p_value)

    def extended(self, head: Affine) -> Affine:
        """A trained head, with outputs for the task's further labels, each fitted to lead the rest on its rows."""
        task = self.definition
        states, targets, _ = self._table(self.examples, task.card.head_pooling)
        features = states if task.per_token else np.asarray(self.model.backbone.through_pooler(states), np.float32)
        added, logits = np.arange(len(head.bias), len(task.card.labels)), head(features)
        is_right = targets[:, added] > 0 if targets.ndim == 2 else targets[:, None] == added
        lead = logits.max(1, keepdims=True).clip(0) + NEW_LABEL_MARGIN
        wanted = np.where(is_right, lead, logits.mean(1, keepdims=True) - NEW_LABEL_MARGIN)
        fitted = ridge(features, wanted, NEW_LABEL_PENALTY)
        return Affine(np.hstack([head.kernel, fitted.kernel]), np.append(head.bias, fitted.bias))
