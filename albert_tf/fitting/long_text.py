"""Long texts: whether a model reads them in windows, and the excerpts that it is tuned on."""

import dataclasses

import numpy as np

from albert_tf.core.errors import note
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

MOST_TOKENS = 4096  # the most tokens of a text that are read in windows
LONG_SHARE = 0.1  # texts are read in windows if at least this share of them would be truncated
LOOKED_AT = 2000  # the most examples from which that share is measured
WINDOWS_IN_EXCERPT = 2
SPARE_TOKENS = 4  # for [CLS] and [SEP], and because a text that is cut inside a word may get more tokens


def reading_in_windows(task: Task, examples: list[Example]) -> Task:
    """Returns the task, changed to read in windows if many examples are longer than its length."""
    if not task.pools_windows or task.takes_pair or task.card.window:
        return task
    share = truncated_share(task, examples)
    if share < LONG_SHARE:
        return task
    note(f"{share:.0%} of the texts have over {task.length} tokens, so each is read in windows, up to {MOST_TOKENS:,}")
    return task.with_card(length=MOST_TOKENS, window=task.length, head_pooling="mean")


def truncated_share(task: Task, examples: list[Example]) -> float:
    sample = examples[:: len(examples) // LOOKED_AT + 1]
    return float(np.mean([task.rows(example)[0].truncated for example in sample]))


def parts(task: Task, example: Example) -> list[Example]:
    """Splits the example's text into parts that each fit into one window."""
    if not task.card.window:
        return [example]
    starts = [start for start, _ in task.offsets(example.text)] + [len(example.text)]
    room, read = task.card.window - SPARE_TOKENS, min(len(starts) - 1, task.length)
    cuts = [0, *starts[room:read:room], starts[read]]
    return [dataclasses.replace(example, text=example.text[a:b]) for a, b in zip(cuts, cuts[1:], strict=False)]


def excerpts(task: Task, examples: list[Example], seed: int, copies: int = 1) -> list[Example]:
    """Returns `copies` excerpts of each example. An excerpt is a few windows of the text, drawn at random.

    So a training step costs the same however long the texts are. A task without windows gets its examples unchanged.
    """
    if not task.card.window:
        return examples
    rng, found = np.random.default_rng(seed), []
    for example in examples:
        texts = [part.text for part in parts(task, example)]
        for _ in range(copies):
            drawn = np.sort(rng.permutation(len(texts))[:WINDOWS_IN_EXCERPT])
            found.append(dataclasses.replace(example, text=" ".join(texts[index] for index in drawn)))
    return found
