"""Decides which examples are trained on, and which are held out for scoring."""

import math
from collections import Counter

import numpy as np

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

HELD_OUT_MOST = 1000
FOLDS = 5
SAMPLE_TOKENS, SAMPLE_FEWEST = 20_000, 200  # a probe gets about this many tokens, and at least this many examples


def held_out_size(count: int) -> int:
    """Returns how many examples to hold out: a tenth, but at most `HELD_OUT_MOST`.

    A small file holds out up to a fifth, to reach 50 examples.
    """
    return min(max(min(count // 5, 50), count // 10, 1), HELD_OUT_MOST)


def _group(task: Task, example: Example) -> tuple[str, ...]:
    return ("--group-column", example.group) if example.group else task.scorer.group_key(example)


def split(
    task: Task, examples: list[Example], is_new: list[bool], wanted: int, most: int | None, seed: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns the indices of at most `most` examples to train on, and of about `wanted` examples to hold out.

    Only examples that `is_new` marks are held out. Each group stays on one side. Each label keeps an example to train
    on, and no class gives more than its share of the held-out examples.
    """
    groups: dict[tuple[str, ...], list[int]] = {}
    for index, example in enumerate(examples):
        groups.setdefault(_group(task, example), []).append(index)
    classes = [task.scorer.class_of(example) for example in examples]
    labels = [[own, *task.scorer.label_counts([example])] for own, example in zip(classes, examples, strict=True)]
    left, rng, held_out = Counter(x for own in labels for x in set(own)), np.random.default_rng(seed), list[int]()
    shares = Counter({name: math.ceil(count * wanted / len(examples)) for name, count in Counter(classes).items()})
    candidates = [group for group in groups.values() if all(is_new[index] for index in group)]
    for group in (candidates[index] for index in rng.permutation(len(candidates))):
        taken = Counter(label for index in group for label in set(labels[index]))
        has_share = all(shares[classes[index]] > 0 for index in group)
        if len(held_out) < wanted and has_share and all(left[label] > count for label, count in taken.items()):
            left.subtract(taken)
            shares.subtract(classes[index] for index in group)
            held_out += group
    trained = np.setdiff1d(np.arange(len(examples)), np.array(held_out, int))
    return tuple(np.sort(rng.permutation(trained)[:most]).tolist()), tuple(sorted(held_out))


def assign_folds(task: Task, examples: list[Example], seed: int, count: int = FOLDS) -> np.ndarray:
    """Returns each example's fold. Groups are dealt out class by class, so every fold gets its share of each class.

    scikit-learn's StratifiedGroupKFold refuses a file in which every class has fewer rows than there are folds.
    """
    groups = [_group(task, example) for example in examples]
    classes = {key: task.scorer.class_of(example) or "" for key, example in zip(groups, examples, strict=True)}
    keys = list(classes)
    shuffled = [keys[index] for index in np.random.default_rng(seed).permutation(len(keys))]
    fold_of = {key: place % count for place, key in enumerate(sorted(shuffled, key=classes.__getitem__))}
    return np.array([fold_of[key] for key in groups])


def probe_sample(task: Task, examples: list[Example], seed: int) -> list[Example]:
    """Returns a random subset that is large enough to fit a probe on, with a few examples of every class."""
    chosen, tokens, counts = list[int](), 0, Counter[str | None]()
    for index in np.random.default_rng(seed).permutation(len(examples)):
        label = task.scorer.class_of(examples[index])
        if tokens < SAMPLE_TOKENS or len(chosen) < SAMPLE_FEWEST or counts[label] < FOLDS:
            chosen.append(index)
            counts[label] += 1
            tokens += sum(len(row.ids) for row in task.rows(examples[index]))
    return [examples[index] for index in sorted(chosen)]
