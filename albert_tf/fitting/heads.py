"""Fits a model's output layers on its frozen encoder: as a probe before tuning, and again after tuning."""

import dataclasses

import numpy as np

from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.linear import TARGETS, Affine, Target, ridge
from albert_tf.modeling.backbone import POOLER_ACTIVATIONS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import IGNORED, Sample

PROBE_GAIN = 0.5  # scales the probe's logits down, which leaves the encoder something to learn
MOST_TOKENS = 30_000  # the most tokens that a per-token head is fitted on
POOLER_GAIN = 0.3  # keeps states of unit variance in the nearly linear part of the pooler's tanh
# The margin is in logits. The ridge penalty is a share of the features' sum of squares.
NEW_LABEL_MARGIN, NEW_LABEL_PENALTY = 2.0, 0.1


def fit_heads(encoder: FrozenEncoder, samples: list[Sample], gain: float = 1.0) -> None:
    """Fits each output layer of the encoder's model. A `gain` under 1 makes the layers less confident."""
    for layer, task in encoder.task.head_tasks().items():
        target, standardising = linear_problem(encoder, task, samples)
        if task.per_token:
            head = standardising.then(target.softened(target.fit(), gain))
        else:  # the pooler is overwritten to standardise the states, so that the architecture stays standard
            activate = POOLER_ACTIVATIONS[encoder.model.config.pooler_act]
            target.features = np.asarray(activate(POOLER_GAIN * target.features)) / POOLER_GAIN
            head = without_background(target.softened(target.fit(), gain), task)
            head = Affine(head.kernel / POOLER_GAIN, head.bias)
            pooler = standardising.times(POOLER_GAIN)
            encoder.model.backbone.pooler.set_weights([pooler.kernel, pooler.bias])
        getattr(encoder.model, layer).set_weights([head.kernel, head.bias])


def linear_problem(encoder: FrozenEncoder, task: Task, samples: list[Sample]) -> tuple[Target, Affine]:
    """Returns the samples' standardised states with their targets, and the map that standardises them."""
    states, targets, weights = _table(encoder, task, samples)
    standardising = standardiser(states, weights)
    width = len(task.card.labels) or 1
    if task.picks_one_label:
        width = max(width, targets.max() + 1)  # the background class comes after the last label
    features = states * np.diagonal(standardising.kernel) + standardising.bias
    return TARGETS[task.probe_target](features, targets, weights, width), standardising


def standardiser(states: np.ndarray, weights: np.ndarray) -> Affine:
    """Returns the map that centres each feature and scales it to unit variance.

    A feature with almost no variance is scaled up only to a limit.
    """
    mean = np.average(states, 0, weights).astype(np.float32)
    scale = 1 / np.maximum(states.std(0), 1e-2 * states.std() + 1e-9)
    return Affine(np.diag(scale), -mean * scale)


def without_background(head: Affine, task: Task) -> Affine:
    """Removes the head's background output, if it has one.

    That output is subtracted from the others, so the background's logit is an implicit 0.
    """
    if len(head.bias) <= max(len(task.card.labels), 1):
        return head
    return Affine(head.kernel[:, :-1] - head.kernel[:, -1:], head.bias[:-1] - head.bias[-1])


def _table(encoder: FrozenEncoder, task: Task, samples: list[Sample]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns states, targets and weights, with one entry for each text or for each token that has a target."""
    name = task.probe_target or ""
    if task.per_token:
        tagged = [sample for sample in samples if sample.targets[name]]
        order = np.random.default_rng(0).permutation(len(tagged))
        fits = np.cumsum([len(tagged[index].rows[0].ids) for index in order]) <= MOST_TOKENS
        tagged = [tagged[index] for index in np.sort(order[fits])]
        tags = np.concatenate([sample.targets[name] for sample in tagged])
        known = tags != IGNORED
        return encoder.tokens(tagged)[known], tags[known], np.ones(known.sum())
    targets = np.array([sample.targets[name] for sample in samples])
    if not task.has_labels:
        targets = (targets - task.card.value_mean) / task.card.value_scale
    return encoder.pooled(samples), targets, np.array([sample.targets.get("weight", 1.0) for sample in samples])


def with_new_labels(encoder: FrozenEncoder, samples: list[Sample], head: Affine) -> Affine:
    """Adds an output for each new label to a trained head. Each is fitted to have the top logit on its own examples."""
    task = encoder.task
    states, targets, _ = _table(encoder, task, samples)
    features = states if task.per_token else np.asarray(encoder.model.backbone.through_pooler(states), np.float32)
    added, logits = np.arange(len(head.bias), len(task.card.labels)), head(features)
    is_right = targets[:, added] > 0 if targets.ndim == 2 else targets[:, None] == added
    lead = logits.max(1, keepdims=True).clip(0) + NEW_LABEL_MARGIN
    wanted = np.where(is_right, lead, logits.mean(1, keepdims=True) - NEW_LABEL_MARGIN)
    fitted = ridge(features, wanted, NEW_LABEL_PENALTY)
    return Affine(np.hstack([head.kernel, fitted.kernel]), np.append(head.bias, fitted.bias))


def reweighted(samples: list[Sample], weights: np.ndarray) -> list[Sample]:
    pairs = zip(samples, np.broadcast_to(weights, len(samples)).tolist(), strict=True)
    return [dataclasses.replace(sample, targets=sample.targets | {"weight": weight}) for sample, weight in pairs]
