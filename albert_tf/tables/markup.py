"""Entities that are marked inside a text, as Rasa and MASSIVE write them."""

import re
from collections.abc import Iterable

Spans = list[list[int | str]]  # the start, the end and the type of each

# [words](type), [words](type:value), [words]{"entity": "type", ...}, or a list of such objects
_RASA = re.compile(r'\[([^][]+)\](?:\(([^:()]+)[^()]*\)|\[?\{[^{}]*"entity" *: *"([^"]+)"(?:[^][]*\}\]|[^{}]*\}))')
_MASSIVE = re.compile(r"\[([^][:]+):([^][]+)\]")  # [type : words]


def _unmarked(marked: str, marks: Iterable[tuple[re.Match[str], str, str]]) -> tuple[str, Spans]:
    """Each mark comes with its words and its type."""
    text, spans, done = "", Spans(), 0
    for mark, words, kind in marks:
        text += marked[done : mark.start()] + words
        spans.append([len(text) - len(words), len(text), kind])
        done = mark.end()
    return text + marked[done:], spans


def from_rasa(marked: str) -> tuple[str, Spans]:
    return _unmarked(marked, ((mark, mark[1], mark[2] or mark[3]) for mark in _RASA.finditer(marked)))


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
