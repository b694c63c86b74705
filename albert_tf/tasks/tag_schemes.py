"""Tags and entities, in IO, IOB1, IOB2, IOE, BILOU, BIOES and BMES alike."""

import re
from collections.abc import Sequence
from typing import NamedTuple

Entity = tuple[str, int, int]  # its type, its first word or character, and one past its last

TAG = re.compile(r"(?i)O|[BILUESM]-.+")
TAG_FORMS = "O, or a letter of BILUESM, a hyphen and the type"


class TagParts(NamedTuple):
    kind: str  # empty for O
    opens: bool  # no entity goes on into it
    closes: bool  # no entity goes on after it


def tag_parts(tag: str) -> TagParts:
    """A tag with no prefix is its own type."""
    if tag == "O" or not TAG.fullmatch(tag):
        return TagParts("" if tag == "O" else tag, False, False)
    return TagParts(tag[2:], tag[0].upper() in "BUS", tag[0].upper() in "LEUS")


def runs(tags: Sequence[str]) -> list[Entity]:
    """The entities, by their words."""
    found: list[Entity] = []
    before = TagParts("", False, False)
    for index, parts in enumerate(map(tag_parts, tags)):
        if parts.kind and parts.kind == before.kind and not (parts.opens or before.closes):
            found[-1] = (parts.kind, found[-1][1], index + 1)
        elif parts.kind:
            found.append((parts.kind, index, index + 1))
        before = parts
    return found
