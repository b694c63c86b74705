"""A run's model, and the two steps around its tuning: fitting the probe before, and refitting the heads after."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from albert_tf.data.buckets import LengthBatches
from albert_tf.finetuning.given import Given
from albert_tf.finetuning.guessed_labels import guessed_samples
from albert_tf.finetuning.plan import FinetunePlan
from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.fitting import off_topic, prototypes
from albert_tf.fitting.frozen import FrozenEncoder, States
from albert_tf.fitting.heads import PROBE_GAIN, fit_heads, reweighted, with_new_labels
from albert_tf.fitting.label_names import SENTENCES, name_rows
from albert_tf.fitting.linear import Affine
from albert_tf.fitting.long_text import excerpts
from albert_tf.fitting.splits import probe_sample
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import assign_weights, load_into, read_weights
from albert_tf.storage.folder import EXITS, TOPIC_GATE
from albert_tf.storage.hub import WEIGHTS
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.execution import Devices, seeded_weights

MOST_COPIES = 30  # the most augmented copies of one example
GUESS_WEIGHT = 2.0  # in tuning, all pseudo-labels together weigh at most this many times as much as all examples
# In multilabel, a label's weight is (the commonest label's count / its own count) ** RARE_POWER, up to the limit.
RARE_POWER, MOST_RARE_WEIGHT = 0.75, 30.0


class Tuning:
    """Holds one model. Cross-validation tunes it several times, each time from its initial weights."""

    def __init__(self, given: Given, plan: FinetunePlan, devices: Devices) -> None:
        self.given, self.plan, self.devices, self.task, self.seed = given, plan, devices, given.task, plan.recipe.seed
        with devices.strategy.scope(), seeded_weights(self.seed):
            self.model: TaskModel = new_model(given.source.config, plan.card, devices.policy(given.source.config))
        self.model.backbone.embeddings.words.trainable = plan.trains_words
        if plan.card.off_topic:
            self.model.topic_gate.trainable = False
        self.engine = States(self.model, self.task)
        self.start = FrozenEncoder(self.engine, given.source.name)
        self._load_start()
        self.first_weights = self.weights() if plan.folds else []

    @functools.cached_property
    def background(self) -> list[Sample]:
        """The off-topic samples. They are first needed before tuning, so the start model finds which are off topic."""
        if not self.plan.card.off_topic:
            return []
        return off_topic.background(self.start, self._samples(self._probed(self.given.rows(self.plan.trained))))

    def weights(self) -> list[np.ndarray]:
        """Returns a copy of the weights that a run changes."""
        return [weight.numpy() for weight in self._changing_weights()]

    def set_weights(self, values: list[np.ndarray]) -> None:
        for weight, value in zip(self._changing_weights(), values, strict=True):
            weight.assign(value)

    def _changing_weights(self) -> list[Any]:
        return self.model.trainable_weights + (self.model.topic_gate.weights if self.plan.card.off_topic else [])

    def begin(self, rows: list[Example], texts: list[Example]) -> LengthBatches:
        """Fits the probe on the untuned encoder, and returns the batches to tune on. `texts` are unlabelled."""
        plan, background = self.plan, self.background[: self.plan.background]
        real = self._probe_samples(rows) if self.task.probe_target else []
        if real and not plan.keeps_head:
            share = min(len(real) / max(len(background), 1), 1.0)
            fit_heads(self.start, real + reweighted(background, np.array(share)), PROBE_GAIN)
        guessed = self._guessed(self.start, real, texts)
        weights = np.array([each.targets["weight"] for each in guessed]) * GUESS_WEIGHT * plan.passes
        others = background + reweighted(guessed, weights)
        samples = self._samples(self._copies(rows))
        # Each background or pseudo-labelled sample is seen once. So the labelled samples are repeated as often as they
        # should be seen.
        if others:
            samples *= max(round(plan.passes * len(rows) / len(samples)), 1)
        return LengthBatches(samples + others, plan.recipe.batch_size, self.seed, self.devices.shapes)

    def end(self, rows: list[Example]) -> FrozenEncoder:
        """Fits the gate on the tuned encoder, and returns that encoder."""
        tuned = FrozenEncoder(self.engine, "the tuned model")
        if self.plan.card.off_topic:
            off_topic.fit_gate(tuned, self._probe_samples(rows), self.background)
        return tuned

    def fit_last_heads(self, tuned: FrozenEncoder, rows: list[Example], texts: list[Example]) -> None:
        if self.plan.refits_head:
            real = self._samples(rows + name_rows(self.task, rows))
            fit_heads(tuned, real + self._guessed(tuned, real, texts))

    def _guessed(self, encoder: FrozenEncoder, real: list[Sample], texts: list[Example]) -> list[Sample]:
        return guessed_samples(encoder, real, excerpts(self.task, texts, self.seed)) if texts else []

    def _probed(self, rows: list[Example]) -> list[Example]:
        return probe_sample(self.task, excerpts(self.task, rows, self.seed), self.seed)

    def _probe_samples(self, rows: list[Example]) -> list[Sample]:
        return self._samples(self._probed(rows) + name_rows(self.task, rows))

    def _copies(self, rows: list[Example]) -> list[Example]:
        """Returns the examples to tune on.

        If an example can be augmented, each epoch gets a new copy of it: another excerpt, or other values for its
        entities.
        """
        passes = min(math.ceil(self.plan.passes), MOST_COPIES)
        if self.task.entity_types:
            return with_swapped_values(rows, passes - 1, self.seed)
        return excerpts(self.task, rows, self.seed + 1, passes) + name_rows(self.task, rows)

    def _samples(self, rows: list[Example]) -> list[Sample]:
        samples = list(itertools.chain.from_iterable(map(self.task.samples, rows)))
        if self.given.options.class_weights:
            return reweighted(samples, compute_sample_weight("balanced", [each.targets["label"] for each in samples]))
        if self.task.has_thresholds:
            counts = np.sum([sample.targets["labels"] for sample in samples], axis=0).clip(1)
            weights = {"label_weights": np.minimum((counts.max() / counts) ** RARE_POWER, MOST_RARE_WEIGHT)}
            return [dataclasses.replace(sample, targets=sample.targets | weights) for sample in samples]
        return reweighted(samples, np.array(1.0)) if self.task.picks_one_label else samples

    def _load_start(self) -> None:
        source, card = self.given.source, self.plan.card
        if not self.plan.keeps_head:
            load_into(self.model.backbone, source)
            return
        tensors = {name: value for name, value in source.tensors().items() if not name.startswith((TOPIC_GATE, EXITS))}
        tensors |= {name: value for name, value in read_weights(self.model).items() if name.startswith(TOPIC_GATE)}
        if len(card.labels) > len(source.card.labels):
            assign_weights(self.model.backbone, tensors, source.path / WEIGHTS)
            head = Affine(tensors["classifier.weight"].T, tensors["classifier.bias"])
            head = with_new_labels(self.start, self._probe_samples(self.given.rows(self.plan.trained)), head)
            tensors |= {"classifier.weight": head.kernel.T, "classifier.bias": head.bias}
        if new_tags := len(card.tags) - len(source.card.tags):  # new tags start as the least likely
            tensors["tagger.weight"] = np.pad(tensors["tagger.weight"], ((0, new_tags), (0, 0)))
            tensors["tagger.bias"] = np.pad(tensors["tagger.bias"], (0, new_tags), "minimum")
        assign_weights(self.model, tensors, source.path / WEIGHTS)


class ByPrototypes(Tuning):
    """A run for labels with few examples. The encoder is not tuned, and only the head and the gate are set."""

    def begin(self, rows: list[Example], texts: list[Example]) -> LengthBatches:
        samples = self._samples(rows + name_rows(self.task, rows, in_sentences=True))
        return LengthBatches(samples, self.plan.recipe.batch_size, self.seed)

    def end(self, rows: list[Example]) -> FrozenEncoder:
        return self.start

    @functools.cached_property
    def _background_vectors(self) -> np.ndarray:
        return self._vectors([Example(text) for text in off_topic.background_texts()])

    def _vectors(self, examples: list[Example]) -> np.ndarray:
        return self.start.pooled([Sample(self.task.rows(example)) for example in examples])

    def fit_last_heads(self, tuned: FrozenEncoder, rows: list[Example], texts: list[Example]) -> None:
        """Sets the head and the gate. A label's name and its sentences together weigh as much as one example."""
        names = name_rows(self.task, rows, in_sentences=True)
        labels = np.array([self.task.label_ids[each.target] for each in rows + names])
        weights = np.repeat([1.0, 1 / (1 + len(SENTENCES))], [len(rows), len(names)])
        others = self._vectors(excerpts(self.task, texts, self.seed)) if texts else self._background_vectors
        count = len(self.task.card.labels)
        kernel = prototypes.nearest_prototype(self._vectors(rows + names), labels, weights, count, others, bool(texts))
        prototypes.set_head(self.model, kernel, others)
        if self.plan.card.off_topic:
            prototypes.set_gate(self.model, kernel, self._background_vectors)
