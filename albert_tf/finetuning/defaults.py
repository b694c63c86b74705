"""The length, batch size and learning rate of a fine-tuning run, where the user sets none."""

import math
from typing import NamedTuple

from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.families import ALBERT
from albert_tf.tasks.base import Task

LARGE_FILE = 1500  # examples; from here on, the held-out ones are not worth training on
SMALL_BATCH = 16
EPOCHS, FEWEST_STEPS = 4, 60
WARMUP, SMALL_WARMUP = 0.1, 0.2  # of the steps; a short run needs more, or base loses what its probe knew
TOPICS_FROM, MANY_TYPES = 6, 10  # labels; and types of entities
LONG_TEXT_BATCH = 4  # where the excerpts of a small file fill more than one window
RARE_POWER, MOST_RARE_WEIGHT = 0.75, 30.0  # of how many times rarer a label is than the commonest
LABEL_SMOOTHING, TOKEN_DROPOUT = 0.1, 0.1  # for a classifier of a small file, which would learn its rows by heart
MOST_COPIES, REFIT_COPIES = 30, 2  # of each row, with swapped values: for tuning, and for the last fit of the tagger


class LongerRun(NamedTuple):
    """For what takes more steps to learn than a label does. The tokens keep it to a few minutes on a laptop."""

    tokens: int  # for the small ALBERT; a slower encoder gets fewer
    most_epochs: int
    rate: float  # as a multiple of the usual one

    def steps(self, config: AlbertConfig, tokens_per_epoch: int, steps_per_epoch: int) -> int:
        tokens = self.tokens * min(SMALL_ALBERT.flops_per_token(0) / config.flops_per_token(0), 1)
        return math.ceil(min(tokens / tokens_per_epoch, self.most_epochs) * steps_per_epoch)

    def rate_for(self, config: AlbertConfig) -> float:
        """A block that is run twelve times does not bear a higher one."""
        is_deep_albert = config.family == ALBERT and config.num_hidden_layers > SMALL_ALBERT.num_hidden_layers
        return default_rate(config) * (1.0 if is_deep_albert else self.rate)


SMALL_ALBERT = AlbertConfig(num_hidden_layers=6)
ENTITIES, TOPICS, LONG_TEXTS = LongerRun(90_000, 24, 3.0), LongerRun(70_000, 8, 1.5), LongerRun(70_000, EPOCHS, 1.0)
TOPICS_IN_ANY_LANGUAGE = LongerRun(70_000, 16, 3.0)  # the multilingual encoder starts further from a good answer


def has_topics(task: Task) -> bool:
    return task.labels_one_text and len(task.card.labels) >= TOPICS_FROM


def default_batch(task: Task, examples: int, parts: int) -> int:
    """A small file needs more updates from each epoch. `parts` is how many ways the batch is split."""
    is_small = examples < LARGE_FILE and SMALL_BATCH % parts == 0
    return min(task.default_batch, SMALL_BATCH) if is_small else task.default_batch


def default_steps(samples: int, steps_per_epoch: int) -> int:
    """`EPOCHS` of up to 800 samples and fewer of more, but never under one, nor too few steps to learn in."""
    epochs = max(EPOCHS * min(800 / samples, 1) ** 0.5, 1)
    return max(math.ceil(epochs * steps_per_epoch), FEWEST_STEPS)


def rate_for_width(config: AlbertConfig) -> float:
    """3e-5 at the width of base; narrower models take a higher rate, and wider ones a lower."""
    return 3e-5 * (768 / config.hidden_size) ** 1.5


def default_rate(config: AlbertConfig) -> float:
    """2.5e-5 for base. A shared block's update acts once in each layer, so half the layers take twice the rate."""
    layers = max(config.num_hidden_layers, 6) if config.family == ALBERT else 12
    return rate_for_width(config) * 10 / layers
