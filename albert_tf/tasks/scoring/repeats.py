"""Which rows repeat each other. Every command that scores, holds out or checks rows asks here.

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
    """Its texts without their spacing and, for a model that cannot see it, their letter case."""
    texts = (unicodedata.normalize("NFKC", text) for text in example.texts)
    return tuple("".join((text if cased else text.casefold()).split()) for text in texts)


def wordings(task: "Task", examples: Iterable[Example]) -> list[tuple[str, ...]]:
    cased = bool(task.tokenizer and task.tokenizer.cased)
    return [wording(example, cased) for example in examples]


def identities(task: "Task", examples: list[Example]) -> list[tuple[Hashable, Hashable]]:
    """Two for each example. Examples that share one are repeats."""

    def labels(example: Example) -> tuple[str, ...]:
        return () if example.target is None else tuple(sorted(map(label_key, task.scorer.label_counts([example]))))

    own = zip(wordings(task, examples), examples, strict=True)
    return [(("wording", words), ("labelled", example.key, labels(example))) for words, example in own]


def is_first_copy(task: "Task", examples: list[Example]) -> list[bool]:
    """For each example, whether it repeats none of those before it."""
    seen, found = set[Hashable](), []
    for own in identities(task, examples):
        found.append(seen.isdisjoint(own))
        seen.update(own)
    return found


def groups_of(examples: list[Example]) -> list[list[int]]:
    """The places of the rows of each value of --group-column. A row without one is a group by itself."""
    groups: dict[str | int, list[int]] = {}
    for place, example in enumerate(examples):
        groups.setdefault(example.group or place, []).append(place)
    return list(groups.values())
