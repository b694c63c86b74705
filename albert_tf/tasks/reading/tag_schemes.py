"""Tags and entities, in IO, IOB1, IOB2, IOE, BILOU, BIOES and BMES alike."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

Entity = tuple[str, int, int]  # its type, its first word or character, and one past its last

TAG = re.compile(r"(?i)O|[BILUESM]-.+")
TAG_FORMS = "O, or a letter of BILUESM, a hyphen and the type"
LEAST_SCORE = 1e-30  # so that a probability of 0 still has a logarithm


class TagParts(NamedTuple):
    kind: str  # empty for O
    opens: bool  # whether the tag always starts a new entity
    closes: bool  # whether the tag always ends its entity


def tag_parts(tag: str) -> TagParts:
    """Splits a tag into its entity type and its edges. For a tag with no prefix, the whole tag is the type."""
    if tag == "O" or not TAG.fullmatch(tag):
        return TagParts("" if tag == "O" else tag, False, False)
    return TagParts(tag[2:], tag[0].upper() in "BUS", tag[0].upper() in "LEUS")


def runs(tags: Sequence[str]) -> list[Entity]:
    """Returns the entities in a sequence of tags, with their bounds counted in words."""
    found: list[Entity] = []
    before = TagParts("", False, False)
    for index, parts in enumerate(map(tag_parts, tags)):
        if parts.kind and parts.kind == before.kind and not (parts.opens or before.closes):
            found[-1] = (parts.kind, found[-1][1], index + 1)
        elif parts.kind:
            found.append((parts.kind, index, index + 1))
        before = parts
    return found


def may_follow(labels: Sequence[str], iob2: bool, apart: Collection[str] = ()) -> np.ndarray:
    """Returns which tag (the column) may follow which (the row), as booleans of [labels + 1, labels].

    The last row says which tags may come first.
    In IOB2, I-x comes only after B-x or I-x. The labels do not show the scheme: a model that learnt IOB1 has the same
    ones, and opens its entities with I-x. Without `iob2`, and for a type that has no B-x, any order is valid.
    Two entities of a type in `apart` never touch, so that a name is not cut in two.
    """
    places, valid = {label: index for index, label in enumerate(labels)}, np.ones((len(labels) + 1, len(labels)), bool)
    for index, label in enumerate(labels):
        if iob2 and label.startswith("I-") and f"B-{label[2:]}" in places:
            valid[:, index] = False
            valid[[places[f"B-{label[2:]}"], index], index] = True
            valid[[places[f"B-{label[2:]}"], index], places[f"B-{label[2:]}"]] = label[2:] not in apart
    return valid


def tags_of_kinds(labels: Sequence[str], kinds: Collection[str]) -> np.ndarray:
    """Returns, for each label, whether it is O or a tag of one of these entity types."""
    return np.array([kind == "" or kind in kinds for kind, _, _ in map(tag_parts, labels)])


def best_tags(scores: np.ndarray, valid: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """Returns the most probable valid tag sequence [words] for probabilities [words, labels], by Viterbi decoding.

    `valid` comes from `may_follow`, and `allowed` from `tags_of_kinds`. In a tie, the earlier label wins.
    """
    never = np.float32(-np.inf)
    steps = np.where(valid if allowed is None else valid & allowed, np.float32(0), never)
    # The log probability of the best sequence that ends in each tag.
    totals = np.append(np.full(scores.shape[1], never), np.float32(0))
    came_from = np.zeros(scores.shape, int)
    for word, logs in enumerate(np.log(np.maximum(scores.astype(np.float32), LEAST_SCORE))):
        ways = totals[:, None] + steps
        came_from[word] = ways.argmax(0)
        ends = ways.max(0) + logs
        totals = np.append(ends - ends.max(), never)  # kept near 0, or a long text would use up float32's digits
    tags, tag = np.zeros(len(scores), int), totals.argmax()
    for word in reversed(range(len(scores))):
        tags[word], tag = tag, came_from[word, tag]
    return tags
