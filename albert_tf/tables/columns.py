"""Which column holds the text, the second text and the label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card

ROLES = ("text", "text_b", "label")
PAIRS = [
    ("sentence1", "sentence2"), ("#1 string", "#2 string"), ("question1", "question2"),
    ("text_a", "text_b"), ("text", "text_b"), ("text1", "text2"), ("sentence_a", "sentence_b"),
    ("premise", "hypothesis"), ("question", "sentence"), ("anchor", "positive"),
    ("query", "passage"), ("query", "document"), ("question", "context"),
]  # fmt: skip
TEXTS = (
    "text sentence review review_text comment comment_text tweet message content body document "
    "description utterance question query headline title"
).split()
LABELS = "label gold_label labels class category sentiment target is_duplicate quality intent topic accept".split()
VALUES = "score similarity value rating stars".split()


ColumnNames = Mapping[str, str | Sequence[str]]  # as users give them, by role; only "label" may have several


@dataclass
class Columns:
    """Names or 1-based numbers for the roles "text", "text_b" and "label"."""

    given: dict[str, str] = field(default_factory=dict)  # by the user: these must exist
    found: dict[str, str] = field(default_factory=dict)  # in the last table read: tried next
    several_labels: tuple[str, ...] = ()  # given in place of one "label"

    @classmethod
    def of(cls, names: ColumnNames | None, card: Card | None = None) -> "Columns":
        columns = cls(found=dict(card.columns) if card else {})
        if not isinstance(names or {}, Mapping) or not set(names or {}) <= set(ROLES):
            raise AlbertError(f"columns must be a dict with some of the keys {', '.join(ROLES)}, not {names!r:.60}")
        for role, given in (names or {}).items():
            listed = list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]
            if len(listed) == 1:
                columns.given[role] = listed[0]
            elif role == "label" and listed:
                columns.several_labels = tuple(listed)
            else:
                raise AlbertError(f"the {role} needs one column, not {len(listed)}")
        return columns


@dataclass(frozen=True)
class Wanted:
    pair: bool | None = None  # None: as the file has it
    label: bool | None = True  # None: if the file has one
    numeric: bool = False
    every_row: bool = False  # empty ones too, so that answers line up with the file


def key(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name.lower())


KNOWN = frozenset(map(key, [*TEXTS, *LABELS, *VALUES, *(name for pair in PAIRS for name in pair), "id", "tags"]))


def match(names: Sequence[str], columns: Columns, wanted: Wanted) -> dict[str, int]:
    """The index of each role that this header fills."""
    places = {key(name): index for index, name in reversed(list(enumerate(names)))}
    roles = {role: places[key(name)] for role, name in columns.given.items() if key(name) in places}

    def take(needed: tuple[str, ...], usual: Sequence[Sequence[str]]) -> None:
        if any(role in columns.given or role in roles for role in needed):
            return
        as_before = [[columns.found[role] for role in needed]] if columns.found.keys() >= set(needed) else []
        for option in [*as_before, *usual]:
            indices = [places[key(name)] for name in option if key(name) in places]
            if len(indices) == len(needed) and not set(indices) & set(roles.values()):
                roles.update(zip(needed, indices, strict=True))
                return

    if wanted.pair is not False:
        take(("text", "text_b"), PAIRS)
    take(("text",), [[name] for name in TEXTS])
    if wanted.label is False:
        roles.pop("label", None)
    else:
        take(("label",), [[name] for name in (VALUES + LABELS if wanted.numeric else LABELS + VALUES)])
    return roles


def missing(roles: dict[str, int], columns: Columns, wanted: Wanted) -> list[str]:
    needed = {"text": True, "text_b": wanted.pair or "text_b" in columns.given}
    needed["label"] = wanted.label or (wanted.label is None and "label" in columns.given)
    return [role for role, is_needed in needed.items() if is_needed and role not in roles]


def require_roles(
    where: str, names: Sequence[str], columns: Columns, wanted: Wanted, or_number: bool
) -> dict[str, int]:
    """As `match`, but a missing or doubtful column is an error."""
    roles = match(names, columns, wanted)
    for role in missing(roles, columns, wanted):
        what = f"named {columns.given[role]!r}" if role in columns.given else f"for the {role}"
        shown = ", ".join(repr(name[:30]) for name in names[:20])
        how = "its name (or, with no header, its number)" if or_number else "its name"
        raise AlbertError(f"{where}: no column {what} among {shown}; give {how} with --{role.replace('_', '-')}-column")
    keys = list(map(key, names))
    for role, index in roles.items():
        if keys.count(keys[index]) > 1:
            raise AlbertError(f"{where}: two columns are named {names[index]!r}; which is the {role}?")
    if "label" in roles and roles["label"] in (roles["text"], roles.get("text_b")):
        raise AlbertError(f"{where}: {names[roles['label']]!r} cannot be both a text and the label")
    return roles
