"""Which column holds the text, the second text and the label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.rows import as_text

ROLES = ("text", "text_b", "label")
PAIRS = [
    ("sentence1", "sentence2"), ("#1 string", "#2 string"), ("question1", "question2"),
    ("text_a", "text_b"), ("text", "text_b"), ("text1", "text2"), ("sentence_a", "sentence_b"),
    ("premise", "hypothesis"), ("question", "sentence"), ("anchor", "positive"),
    ("query", "passage"), ("query", "document"), ("question", "context"),
]  # fmt: skip
TEXTS = (
    "text sentence review review_text comment comment_text tweet message content body document "
    "description utterance utt question query headline title"
).split()
LABELS = "label gold_label labels class category sentiment target is_duplicate quality intent topic accept".split()
ANSWER = "answer"  # the label of a FAQ's question
VALUES = "score similarity value rating stars".split()

Names = Mapping[str, str]  # a column for each role
ColumnNames = Mapping[
    str, str | Sequence[str]
]  # keyed by role or "group", as users give them; "text" and "label" may have several columns


@dataclass
class Columns:
    """Names or 1-based numbers for the roles "text", "text_b" and "label"."""

    given: dict[str, str] = field(default_factory=dict)  # the columns that the user named, which must exist
    found: dict[str, str] = field(default_factory=dict)  # the columns of the last table read; they never affect reading
    several_labels: tuple[str, ...] = ()  # given in place of one "label"
    group: str | None = None  # rows with the same value in it stay on one side of a split

    @classmethod
    def of(cls, names: ColumnNames | None, card: Card | None = None) -> "Columns":
        columns = cls(found=dict(card.columns) if card else {})
        if not isinstance(names or {}, Mapping) or not set(names or {}) <= {*ROLES, "group"}:
            keys = ", ".join([*ROLES, "group"])
            raise AlbertError(f"columns must be a dict with some of the keys {keys}, not {names!r:.60}")
        for role, given in (names or {}).items():
            listed = list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]
            if role == "group" and len(listed) == 1:
                columns.group = listed[0]
            elif len(listed) == 1 or (role == "text" and listed):
                columns.given[role] = ",".join(listed)
            elif role == "label" and listed:
                columns.several_labels = tuple(listed)
            else:
                raise AlbertError(f"the {role} needs one column, not {len(listed)}")
        return columns

    def group_of(self, where: str, record: Mapping[str, Any]) -> str:
        """Returns the record's group. It is empty if there is no group column, or if the cell is empty."""
        if self.group is None:
            return ""
        values = {key(name): value for name, value in record.items()}
        if key(self.group) not in values:
            shown = ", ".join(repr(name[:30]) for name in list(record)[:20])
            raise AlbertError(f"{where}: no column named {self.group!r} for --group-column among {shown}")
        return as_text(values[key(self.group)]).strip()


@dataclass(frozen=True)
class Wanted:
    """The roles that a task reads."""

    needed: tuple[str, ...] = ("text",)
    optional: tuple[str, ...] = ()  # taken if the file has them
    trained: Names = field(default_factory=dict)  # the model's columns, which are tried first
    labels: Sequence[str] = ()  # the model's labels
    numeric: bool = False
    every_row: bool = False  # keep empty rows too, so that answers line up with the file
    announces: bool = True  # tell the user which columns were read
    usual: tuple[Sequence[str], Sequence[str]] = (
        TEXTS,
        [*LABELS, *VALUES, ANSWER],
    )  # the usual names of the text column and of the label column

    def roles(self, given: Names) -> list[str]:
        """Returns the roles that a table must have."""
        return [*self.needed, *(role for role in given if role == "text_b" or role in self.optional)]


def key(name: str) -> str:
    return re.sub(r'[\s_."-]+', "", name.lower())


_KNOWN = frozenset(
    map(key, [*TEXTS, *LABELS, *VALUES, ANSWER, *(name for pair in PAIRS for name in pair), "id", "tags"])
)


def count_known(names: Sequence[str]) -> int:
    return sum(key(name) in _KNOWN for name in names)


def _places(names: Sequence[str], *joined: str | None) -> dict[str, int]:
    """Maps the key of each column name to its index.

    A name in `joined`, such as "title,body", gets the index of its first part.
    """
    places = {key(name): index for index, name in reversed(list(enumerate(names)))}
    for parts in (key(name).split(",") for name in joined if name):
        if all(part in places for part in parts):
            places.setdefault(",".join(parts), places[parts[0]])
    return places


def text_columns(names: Sequence[str], first: int, given: Names, wanted: Wanted) -> list[int]:
    """Returns the indices of the columns that are joined into the text. `first` is the one that `match` found."""
    name, places = key(given.get("text") or wanted.trained.get("text") or ""), _places(names)
    parts = [places.get(part, -1) for part in name.split(",")]
    return parts if name not in places and min(parts) >= 0 and parts[0] == first else [first]


def match(names: Sequence[str], given: Names, wanted: Wanted) -> dict[str, int]:
    """Returns the column index of each role that this header fills."""
    places = _places(names, given.get("text"), wanted.trained.get("text"))
    roles = {role: places.get(key(name), -1) for role, name in given.items() if role in wanted.roles(given)}
    texts, labels = wanted.usual[0], VALUES + LABELS if wanted.numeric else wanted.usual[1]
    for group, usual in ((("text", "text_b"), PAIRS), (("text",), zip(texts)), (("label",), zip(labels))):
        if not set(group) <= {*wanted.needed, *wanted.optional} - set(roles):
            continue
        for option in ([wanted.trained.get(role) for role in group], *usual):
            indices = [places[key(name)] for name in option if name and key(name) in places]
            if len(indices) == len(group) and not set(indices) & set(roles.values()):
                roles.update(zip(group, indices, strict=True))
                break
    return {role: roles[role] for role in ROLES if roles.get(role, -1) >= 0}


def require_roles(where: str, names: Sequence[str], given: Names, wanted: Wanted, hint: str = "") -> dict[str, int]:
    """Returns what `match` does, but raises an error for a missing or ambiguous column."""
    roles, keys = match(names, given, wanted), list(map(key, names))
    for role in wanted.roles(given):
        if role not in roles:
            what = f"named {given[role]!r}" if role in given else f"for the {role}"
            shown, flag = ", ".join(repr(name[:30]) for name in names[:20]), role.replace("_", "-")
            raise AlbertError(f"{where}: no column {what} among {shown}; give its name{hint} with --{flag}-column")
    for role, index in roles.items():
        if keys.count(keys[index]) > 1:
            raise AlbertError(f"{where}: two columns are named {names[index]!r}; which is the {role}?")
    if "label" in roles and roles["label"] in (*text_columns(names, roles["text"], given, wanted), roles.get("text_b")):
        raise AlbertError(f"{where}: {names[roles['label']]!r} cannot be both a text and the label")
    return roles
