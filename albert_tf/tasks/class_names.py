"""The ways in which a column of classes is not what it seems."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence

from albert_tf.core.errors import AlbertError, note
from albert_tf.tasks.features import Example

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(\.0+)?")
_JOINER = re.compile(r"\s*[,;|]\s*")


def tidy_classes(examples: list[Example], known: Sequence[str]) -> list[Example]:
    """`known` are the labels of a trained model, if there is one."""
    counts = Counter(example.target for example in examples)
    first = {example.target: example.where for example in reversed(examples)}
    numbers = {label: found[1] for label in (*counts, *known) if (found := _WHOLE_NUMBER.fullmatch(label))}
    # "nan" is also the code of a language, so it is a missing value only among numbers.
    for missing in ["NaN", "nan"] if counts.keys() - numbers.keys() == {"nan"} else ["NaN"]:
        if missing in counts and missing not in known:
            raise AlbertError(f"{first[missing]}: the label is empty ({missing})")
    if not known:
        _point_out(counts, first)

    known_labels = set(known)
    spelling: dict[str, str] = {}  # of each number: the model's, or else the shortest
    for label in sorted(numbers, key=lambda label: (label not in known_labels, len(label))):
        spelling.setdefault(numbers[label], label)
    kept = {*known, *spelling.values()}
    changes = {label: spelling[number] for label, number in numbers.items() if label not in kept}
    return [dataclasses.replace(e, target=changes[e.target]) if e.target in changes else e for e in examples]


def _point_out(counts: Counter[str], first: dict[str, str]) -> None:
    if {"-1", "0", "1"} <= counts.keys():
        note(
            f"Warning: {first['-1']}: -1 is learnt as a class, from {counts['-1']:,} rows; "
            "if it means that a row has no label, as in Hugging Face's data sets, remove those rows"
        )
    parts = {label: [part.strip("[]'\" ") for part in _JOINER.split(label)] for label in counts}
    uses = Counter(part for own in parts.values() for part in set(own))
    joined = [
        label
        for label, own in parts.items()
        if len(own) > 1 and (all(uses[part] > 1 for part in own) or any(part in counts for part in own))
    ]
    if joined:
        note(
            f"Warning: {first[joined[0]]}: {joined[0]!r} looks like several labels, and each of {len(joined):,} such "
            "combinations is learnt as a class of its own; use --task multilabel"
        )
