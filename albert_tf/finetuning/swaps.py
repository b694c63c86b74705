"""Data augmentation for entities: copies of an example in which values are swapped for others of the same type."""

import dataclasses
from collections import defaultdict

import numpy as np

from albert_tf.tasks.features import Example
from albert_tf.tasks.tag import label_and_role
from albert_tf.text.tokenizer import Span

SWAPPED = 0.5  # the probability that a value is swapped
Value = tuple[str, list[Span]]  # the value's text, and the spans of its words if the file gives them


def with_swapped_values(examples: list[Example], copies: int, seed: int) -> list[Example]:
    """Returns the examples, followed by `copies` altered copies of each example that has an entity.

    The copies teach the model to use a value's context, and not only the value. They also make rare entities more
    frequent.
    """
    values = defaultdict[str, list[Value]](list)
    for example in examples:
        for kind, start, end in example.target:
            values[label_and_role(kind)["label"]].append(_part(example, start, end))
    rng = np.random.default_rng(seed)
    return examples + [_swapped(example, values, rng) for _ in range(copies) for example in examples if example.target]


def _part(example: Example, start: int, end: int) -> Value:
    words = [(max(a, start) - start, min(b, end) - start) for a, b in example.words if a < end and b > start]
    return example.text[start:end], words


def _swapped(example: Example, values: dict[str, list[Value]], rng: np.random.Generator) -> Example:
    parts: list[tuple[str | None, Value]] = []
    done = 0
    for kind, start, end in sorted(example.target, key=lambda entity: entity[1]):
        # The new value may come from any role, so that only the context tells the model the role.
        alike = values[label_and_role(kind)["label"]]
        other = alike[rng.integers(len(alike))]
        parts += [
            (None, _part(example, done, start)),
            (kind, other if rng.random() < SWAPPED else _part(example, start, end)),
        ]
        done = end
    text, words, entities = "", list[Span](), []
    for of_kind, (piece, own_words) in [*parts, (None, _part(example, done, len(example.text)))]:
        words += [(len(text) + a, len(text) + b) for a, b in own_words]
        if of_kind is not None:
            entities.append((of_kind, len(text), len(text) + len(piece)))
        text += piece
    return dataclasses.replace(example, text=text, words=tuple(words), target=entities)
