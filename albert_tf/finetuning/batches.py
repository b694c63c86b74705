"""The batches of a fine-tuning run."""

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from albert_tf.data.buckets import LengthBatches
from albert_tf.tasks.features import Sample
from albert_tf.training.plan import Recipe


class TwoStageBatches(LengthBatches):
    """`samples` alone until the last stage. Then the `late` ones make up about half, so that they catch up."""

    def __init__(self, samples: list[Sample], late: list[Sample], recipe: Recipe, shapes: str) -> None:
        super().__init__(samples + late, recipe.batch_size, recipe.seed, shapes)
        count, self.first_stage = len(samples), recipe.first_stage
        self.places = np.r_[:count, np.tile(np.arange(count, count + len(late)), max(count // len(late), 1))]
        self.first = LengthBatches(samples, self.size, self.seed)
        self.last = LengthBatches([self.samples[place] for place in self.places], self.size, self.seed)

    def members(self, step: int) -> np.ndarray:
        if step < self.first_stage:
            return self.first.members(step)
        return self.places[self.last.members(step - self.first_stage)]


def balance_classes(samples: list[Sample]) -> None:
    weights = compute_sample_weight("balanced", [sample.targets["label"] for sample in samples])
    for sample, weight in zip(samples, weights.tolist(), strict=True):
        sample.targets["weight"] = weight
