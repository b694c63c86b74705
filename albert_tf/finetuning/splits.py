"""Which rows are trained on, and which are kept for scoring."""

from collections import Counter

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

HELD_OUT_MOST = 1000
HELD_OUT_FEWEST = 50  # a score on fewer says too little, so a small file gives up to a fifth of its rows
FOLDS = 5


def a_tenth(count: int) -> int:
    return min(max(round(0.1 * count), 1), HELD_OUT_MOST)


def held_out_size(count: int) -> int:
    return max(a_tenth(count), min(count // 5, HELD_OUT_FEWEST))


def split(
    task: Task, examples: list[Example], held_out_count: int, most: int | None, seed: int
) -> tuple[list[Example], list[Example]]:
    """At most `most` examples to train on, and about `held_out_count` others.

    Stored runs keep only these numbers, so the same arguments must give the same rows in every release.
    """
    rng = np.random.default_rng(abs(seed))
    held_out: list[Example] = []
    if held_out_count:
        examples, held_out = _hold_out(task, examples, held_out_count, rng)
    if most and most < len(examples):
        examples = [examples[index] for index in np.sort(rng.permutation(len(examples))[:most])]
    return examples, held_out


def _hold_out(
    task: Task, examples: list[Example], wanted: int, rng: np.random.Generator
) -> tuple[list[Example], list[Example]]:
    """Each group stays on one side, and each class keeps an example to train on."""
    groups: dict[tuple[str | None, ...], list[Example]] = {}
    for example in examples:
        groups.setdefault(task.scorer.group_key(example), []).append(example)

    def classes(group: list[Example]) -> Counter[str]:
        return Counter(label for label in map(task.scorer.class_of, group) if label is not None)

    keys, left = list(groups), classes(examples)
    held_out: list[Example] = []
    for index in rng.permutation(len(keys)):
        if len(held_out) >= wanted or len(groups) == 1:
            break
        taken = classes(groups[keys[index]])
        if all(left[label] > count for label, count in taken.items()):
            left.subtract(taken)
            held_out += groups.pop(keys[index])
    if not held_out:
        raise AlbertError(f"{examples[0].where}: too few different rows to hold any out; add rows, or give --eval")
    return [example for group in groups.values() for example in group], held_out


def assign_folds(task: Task, examples: list[Example], seed: int) -> np.ndarray:
    """Each example's fold. Groups are dealt out class by class, so that every fold gets its share of each."""
    classes = {task.scorer.group_key(example): task.scorer.class_of(example) or "" for example in examples}
    keys = list(classes)
    shuffled = [keys[index] for index in np.random.default_rng(seed).permutation(len(keys))]
    fold_of = {key: place % FOLDS for place, key in enumerate(sorted(shuffled, key=classes.__getitem__))}
    return np.array([fold_of[task.scorer.group_key(example)] for example in examples])


def unseen(examples: list[Example], trained: list[Example]) -> list[bool]:
    """For each example, whether its input is not among those that were trained on."""
    seen = {(example.text, example.text_b, example.choices) for example in trained}
    return [(example.text, example.text_b, example.choices) not in seen for example in examples]
