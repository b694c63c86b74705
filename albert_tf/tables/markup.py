"""Entities that are marked inside a text, as Rasa and MASSIVE write them."""

import re
from collections.abc import Iterable

from albert_tf.core.errors import AlbertError

Spans = list[list[int | str]]  # the start, the end and the type of each

ROLE_MARK = "::"  # joins an entity's type and its role, which are learnt as one type

_LINK = r"\((?:\w+://|mailto:|www\.|[/#.])"  # a Markdown link, which is plain text and not a mark
# [words](type), [words](type:value), [words]{"entity": "type", ...}, or a list of such objects
_RASA = re.compile(
    rf"\[([^][]+)\](?:(?!{_LINK})\(([^:()]+)[^()]*\)"
    r'|\[?\{[^{}]*"entity" *: *"([^"]+)"(?:[^][]*\}\]|[^{}]*\}))'
)
_ROLE = re.compile(r'\]\[?\{[^{}]*"role" *: *"([^"]+)"')
# Matches the remains of a faulty mark: one that is wrong, nested, has a space in it, or is not closed.
_BROKEN = re.compile(rf"\](?!{_LINK})[({{]|\[[^][]+\] +(?:\([^\W\d][\w:-]*\)|\{{)|\[[^][()]+\([\w:-]+\)(?![^][]*\])")
_MASSIVE = re.compile(r"\[([^][:]+):([^][]+)\]")  # [type : words]


def _unmarked(marked: str, marks: Iterable[tuple[re.Match[str], str, str]]) -> tuple[str, Spans]:
    """Returns the text without its marks, and the entities' spans.

    Each of `marks` is a match, its words and its type.
    """
    text, spans, done = "", Spans(), 0
    for mark, words, kind in marks:
        text += marked[done : mark.start()] + words
        spans.append([len(text) - len(words), len(text), kind])
        done = mark.end()
    return text + marked[done:], spans


def with_role(kind: str, role: object) -> str:
    return f"{kind}{ROLE_MARK}{role}" if role else kind


def has_marks(text: str) -> bool:
    return bool(_RASA.search(text))


def from_rasa(marked: str, where: str) -> tuple[str, Spans]:
    def kind(mark: re.Match[str]) -> str:
        role = _ROLE.search(mark[0])
        return with_role((mark[2] or mark[3]).strip(), role and role[1])

    text, spans = _unmarked(marked, ((mark, mark[1], kind(mark)) for mark in _RASA.finditer(marked)))
    if broken := _BROKEN.search(text):
        raise AlbertError(
            f"{where}: a faulty mark of an entity in {text[max(broken.start() - 15, 0) :][:50]!r}; write it as "
            '[words](type) or [words]{"entity": "type"}, and not inside another'
        )
    return text, spans


def from_massive(marked: str, typed: str | None = None) -> tuple[str, Spans]:
    """Returns the plain text and the entity spans of a text with MASSIVE's marks.

    In Chinese, Japanese and Thai, the marks add spaces of their own. So the spans are moved onto the `typed` text, if
    it differs only in spacing.
    """
    text, spans = _unmarked(marked, ((mark, mark[2].strip(), mark[1].strip()) for mark in _MASSIVE.finditer(marked)))
    if typed is None or "".join(typed.split()) != "".join(text.split()):
        return text, spans
    ours, theirs = ([place for place, each in enumerate(one) if not each.isspace()] for one in (text, typed))
    moved = dict(zip(ours, theirs, strict=True))
    if any(start == end for start, end, _ in spans):  # the reader refuses an empty span
        return text, spans
    return typed, [[moved[int(start)], moved[int(end) - 1] + 1, kind] for start, end, kind in spans]
