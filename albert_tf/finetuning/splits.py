"""Which rows are trained on, and which are kept for scoring."""

import math
from collections import Counter

import numpy as np

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

HELD_OUT_MOST = 1000
FOLDS = 5


def held_out_size(count: int, are_given_back: bool = False) -> int:
    """A tenth; of a small file a fifth, up to 50 rows, or up to 150 if the model's head learns from them afterwards."""
    return min(max(min(count // 5, 150 if are_given_back else 50), count // 10, 1), HELD_OUT_MOST)


def _group(task: Task, example: Example) -> tuple[str, ...]:
    return ("--group-column", example.group) if example.group else task.scorer.group_key(example)


def split(
    task: Task, examples: list[Example], is_new: list[bool], wanted: int, most: int | None, seed: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The places of at most `most` examples to train on, and of about `wanted` others, which are all new.

    Each group stays on one side. Each label keeps an example to train on, and no class gives more than its share.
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
    trained = np.setdiff1d(np.arange(len(examples)), held_out)
    return tuple(np.sort(rng.permutation(trained)[:most]).tolist()), tuple(sorted(held_out))


def assign_folds(task: Task, examples: list[Example], seed: int) -> np.ndarray:
    """Each example's fold. Groups are dealt out class by class, so that every fold gets its share of each.

    scikit-learn's StratifiedGroupKFold refuses a file in which every class has fewer rows than there are folds.
    """
    groups = [_group(task, example) for example in examples]
    classes = {key: task.scorer.class_of(example) or "" for key, example in zip(groups, examples, strict=True)}
    keys = list(classes)
    shuffled = [keys[index] for index in np.random.default_rng(seed).permutation(len(keys))]
    fold_of = {key: place % FOLDS for place, key in enumerate(sorted(shuffled, key=classes.__getitem__))}
    return np.array([fold_of[key] for key in groups])
