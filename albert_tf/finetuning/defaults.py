"""The length, batch size and learning rate of a fine-tuning run, where the user sets none."""

import math

from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.families import ALBERT
from albert_tf.tasks.base import Task

LARGE_FILE = 1500  # examples; from here on, the held-out ones are not worth training on
SMALL_BATCH = 16
EPOCHS, FEWEST_STEPS = 4, 60
WARMUP, SMALL_WARMUP = 0.1, 0.2  # of the steps; a short run needs more, or base loses what its probe knew
STATE_WEIGHT = 4.0  # with several labels, [CLS] would otherwise settle on the words of some, and never find the rest
LABEL_SMOOTHING, TOKEN_DROPOUT = 0.1, 0.1  # for a classifier of a small file, which would learn its rows by heart
SLOTS_TOKENS, SLOTS_EPOCHS, SLOTS_RATE = 95_000, 24, 3.0  # slots need longer than a label, at a multiple of its rate
MOST_COPIES, REFIT_COPIES = 30, 2  # of each row, with swapped values: for tuning, and for the last fit of the tagger


def default_batch(task: Task, examples: int, parts: int) -> int:
    """A small file needs more updates from each epoch. `parts` is how many ways the batch is split."""
    is_small = examples < LARGE_FILE and SMALL_BATCH % parts == 0
    return min(task.default_batch, SMALL_BATCH) if is_small else task.default_batch


def default_steps(samples: int, steps_per_epoch: int) -> int:
    """`EPOCHS` of up to 800 samples and fewer of more, but never under one, nor too few steps to learn in."""
    epochs = max(EPOCHS * min(800 / samples, 1) ** 0.5, 1)
    return max(math.ceil(epochs * steps_per_epoch), FEWEST_STEPS)


def steps_for_slots(tokens_per_epoch: int, steps_per_epoch: int) -> int:
    return math.ceil(min(SLOTS_TOKENS / tokens_per_epoch, SLOTS_EPOCHS) * steps_per_epoch)


def rate_for_width(config: AlbertConfig) -> float:
    """3e-5 at the width of base; narrower models take a higher rate, and wider ones a lower."""
    return 3e-5 * (768 / config.hidden_size) ** 1.5


def default_rate(config: AlbertConfig) -> float:
    """2.5e-5 for base. A shared block's update acts once in each layer, so half the layers take twice the rate."""
    layers = max(config.num_hidden_layers, 6) if config.family == ALBERT else 12
    return rate_for_width(config) * 10 / layers
