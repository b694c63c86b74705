"""Decides when two labels, or two entity types, are the same."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from albert_tf.core.errors import note
from albert_tf.schema.card import Card
from albert_tf.tasks.reading.tag_schemes import tag_parts

_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(\.0+)?")


def label_key(label: str) -> str:
    """Returns a key that is equal for all spellings of one label."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    number = WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text.removesuffix(".")


def spellings(labels: Iterable[str], known: Sequence[str], where: str) -> dict[str, str]:
    """Maps each variant spelling of a label to the spelling to use.

    That is the model's spelling, if it has one. Otherwise it is the commonest spelling or, for a number, the shortest.
    """
    counts, own = Counter(labels), set(known)
    chosen: dict[str, str] = {}
    for label in [*known, *sorted(counts, key=lambda x: (len(x) if WHOLE_NUMBER.fullmatch(x) else -counts[x], x))]:
        chosen.setdefault(label_key(label), label)
    changes = {label: new for label in counts if label not in own and (new := chosen[label_key(label)]) != label}
    if changes:
        shown = ", ".join(f"{old!r} as {new!r}" for old, new in list(changes.items())[:5])
        note(f"{where}: reading the label {shown}{', ...' if len(changes) > 5 else ''}")
    return changes


def respelt(card: Card, changes: dict[str, str], labels_are_tags: bool) -> Card:
    """Returns the card with its labels and entity types respelt by `changes`."""

    def names(own: Iterable[str]) -> tuple[str, ...]:
        return tuple(changes.get(name, name) for name in own)

    def tags(own: Iterable[str]) -> tuple[str, ...]:
        kinds = ((tag, tag_parts(tag).kind) for tag in own)
        return tuple(tag.removesuffix(kind) + changes.get(kind, kind) for tag, kind in kinds)

    slots = {changes.get(label, label): names(kinds) for label, kinds in card.slots.items()}
    labels = tags(card.labels) if labels_are_tags else names(card.labels)
    return dataclasses.replace(card, labels=labels, tags=tags(card.tags), slots=slots, apart=names(card.apart))


def in_words(labels: Sequence[str]) -> dict[str, str]:
    """Returns each label that is named in words, as plain text: "card arrival" for card_arrival or CardArrival.

    Labels that differ only in a number, such as LABEL_0 and LABEL_1, say nothing and are left out.
    """
    parts = {label: list(filter(None, _BETWEEN_WORDS.split(label))) for label in labels}
    words = {label: " ".join(filter(str.isalpha, own)).casefold() for label, own in parts.items()}
    uses = Counter(words.values())
    return {label: " ".join(parts[label]) for label, own in words.items() if len(own) > 1 and uses[own] == 1}
