"""Decides which rows repeat each other. Every command that scores, holds out or checks rows uses this module.

Two rows are repeats if they have the same wording, whatever their labels. Rows that differ in punctuation are repeats
only if their labels agree too, since a question mark may be just what the label depends on.
"""

import unicodedata
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import label_key

if TYPE_CHECKING:
    from albert_tf.tasks.base import Task


def wording(example: Example, cased: bool) -> tuple[str, ...]:
    """Returns the example's texts without spaces. Unless `cased`, it folds letter case, which the model cannot see."""
    texts = (unicodedata.normalize("NFKC", text) for text in example.texts)
    return tuple("".join((text if cased else text.casefold()).split()) for text in texts)


def wordings(task: "Task", examples: Iterable[Example]) -> list[tuple[str, ...]]:
    cased = bool(task.tokenizer and task.tokenizer.cased)
    return [wording(example, cased) for example in examples]


def identities(task: "Task", examples: list[Example]) -> list[tuple[Hashable, Hashable]]:
    """Returns two identities for each example. Examples that share either identity are repeats."""

    def labels(example: Example) -> tuple[str, ...]:
        return () if example.target is None else tuple(sorted(map(label_key, task.scorer.label_counts([example]))))

    own = zip(wordings(task, examples), examples, strict=True)
    return [(("wording", words), ("labelled", example.key, labels(example))) for words, example in own]


def is_first_copy(task: "Task", examples: list[Example]) -> list[bool]:
    """Returns, for each example, whether it repeats no earlier example."""
    seen, found = set[Hashable](), []
    for own in identities(task, examples):
        found.append(seen.isdisjoint(own))
        seen.update(own)
    return found


def groups_of(examples: list[Example]) -> list[list[int]]:
    """Returns the row indices for each value of --group-column. A row with no value is a group by itself."""
    groups: dict[str | int, list[int]] = {}
    for place, example in enumerate(examples):
        groups.setdefault(example.group or place, []).append(place)
    return list(groups.values())
