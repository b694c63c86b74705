"""Entities that are marked inside a text, as Rasa and MASSIVE write them."""

import re
from collections.abc import Iterable

from albert_tf.core.errors import AlbertError

Spans = list[list[int | str]]  # the start, the end and the type of each

ROLE_MARK = "::"  # between an entity's type and its role, which are learnt as one type

_LINK = r"\((?:\w+://|mailto:|www\.|[/#.])"  # Markdown's, which is plain text
# [words](type), [words](type:value), [words]{"entity": "type", ...}, or a list of such objects
_RASA = re.compile(
    rf"\[([^][]+)\](?:(?!{_LINK})\(([^:()]+)[^()]*\)"
    r'|\[?\{[^{}]*"entity" *: *"([^"]+)"(?:[^][]*\}\]|[^{}]*\}))'
)
_ROLE = re.compile(r'\]\[?\{[^{}]*"role" *: *"([^"]+)"')
# What is left of a mark with a fault: a wrong or nested one, one with a space in it, or one that is not closed.
_BROKEN = re.compile(rf"\](?!{_LINK})[({{]|\[[^][]+\] +(?:\([^\W\d][\w:-]*\)|\{{)|\[[^][()]+\([\w:-]+\)(?![^][]*\])")
_MASSIVE = re.compile(r"\[([^][:]+):([^][]+)\]")  # [type : words]


def _unmarked(marked: str, marks: Iterable[tuple[re.Match[str], str, str]]) -> tuple[str, Spans]:
    """Each mark comes with its words and its type."""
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
    """In Chinese, Japanese and Thai the marks bring spaces of their own, so the spans are moved to the `typed` text."""
    text, spans = _unmarked(marked, ((mark, mark[2].strip(), mark[1].strip()) for mark in _MASSIVE.finditer(marked)))
    if typed is None or "".join(typed.split()) != "".join(text.split()):
        return text, spans
    ours, theirs = ([place for place, each in enumerate(one) if not each.isspace()] for one in (text, typed))
    moved = dict(zip(ours, theirs, strict=True))
    if any(start == end for start, end, _ in spans):  # which the reader refuses
        return text, spans
    return typed, [[moved[int(start)], moved[int(end) - 1] + 1, kind] for start, end, kind in spans]
