"""Tagged text as tools write it: CoNLL columns, `tokens` with tags, or a text with character spans."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import TEXTS, Columns
from albert_tf.tables.records import Record, read_records
from albert_tf.tables.rows import Rows, Source, open_source
from albert_tf.tasks.features import MAX_TEXT, Example
from albert_tf.tasks.tag_schemes import TAG, TAG_FORMS, Entity, runs
from albert_tf.text import files
from albert_tf.text.tokenizer import UNSPACED

MAX_WORDS = 200_000  # in one sentence
TOKEN_KEYS = ("tokens", "words")
TAG_KEYS = ("tags", "ner_tags", "ner", "labels", "label")
SPAN_KEYS = ("spans", "entities", "label", "labels", "ner")

_CLOSING = frozenset([*".,;:!?)", "'s"])
_WIDE_MARK = re.compile("[\u3001-\u303f\uff01-\uff65]")  # punctuation that brings its own space

Line = tuple[int, list[str]]  # its number and its cells


def read_tagged(source: Source, columns: Columns) -> Iterator[Example]:
    source = open_source(source)
    if records := read_records(source, [("tokens", "tags")]):
        return (_from_record(f"{source}:{line}", files.lower_keys(record), columns) for line, record in records)
    assert not isinstance(source, Rows)
    return _from_conll(source, columns)


def _gap(before: str, word: str, by_character: bool) -> str:
    """Words are joined as people type them: after a space they are other tokens than `predict` will see."""
    if by_character or (word in _CLOSING and before[-1].isalpha()):
        return ""
    is_unspaced = any(UNSPACED.match(edge) or _WIDE_MARK.match(edge) for edge in (before[-1], word[0]))
    return "" if is_unspaced else " "


def _sentence(words: list[str], tags: list[str], where: str) -> Example:
    by_character = all(len(word) == 1 for word in words) and any(map(UNSPACED.match, words))
    gaps = [_gap(before, word, by_character) for before, word in itertools.pairwise(words)]
    parts = [gap + word for gap, word in zip(["", *gaps], words, strict=True)]
    ends = itertools.accumulate(map(len, parts))
    spans = tuple((end - len(word), end) for word, end in zip(words, ends, strict=True))
    found = runs(["O" if tag == "o" else tag for tag in tags])
    entities = [(kind, spans[first][0], spans[last - 1][1]) for kind, first, last in found]
    return Example("".join(parts), target=entities, words=spans, where=where)


# Rows of JSON, Parquet or Python


def _first_of(record: Record, given: str | None, usual: tuple[str, ...] | list[str], kind: Any) -> Any:
    names = [given.strip().lower()] if given else usual
    return next((record[name] for name in names if isinstance(record.get(name), kind)), None)


def _from_record(where: str, record: Record, columns: Columns) -> Example:
    text_key, label_key = columns.given.get("text"), columns.given.get("label")
    words = _first_of(record, text_key, TOKEN_KEYS, list | tuple)
    tags = _first_of(record, label_key, TAG_KEYS, list | tuple)
    if words and tags is not None and all(isinstance(word, str) for word in words):
        return _from_tokens(where, list(words), list(tags))
    text = _first_of(record, text_key, [*TEXTS, "data"], str)
    spans = _first_of(record, label_key, SPAN_KEYS, list | tuple)
    if text is not None and (spans is not None or "_task_hash" in record):  # Prodigy leaves out empty spans
        return Example(text, target=_entities(where, text, spans or ()), where=where)
    raise AlbertError(f"{where}: needs `tokens` and `tags`, two lists; or a `text` and its `spans`")


def _from_tokens(where: str, words: list[str], tags: list[Any]) -> Example:
    if len(words) != len(tags):
        raise AlbertError(f"{where}: {len(words):,} tokens, but {len(tags):,} tags")
    for tag in tags:
        if type(tag) is int:
            raise AlbertError(
                f"{where}: the tags are numbers; write their names, or save the data set as Parquet, which has them"
            )
        if not isinstance(tag, str) or not TAG.fullmatch(tag):
            raise AlbertError(f"{where}: {tag!r:.60} is not a tag ({TAG_FORMS})")
    kept = [(word, tag) for word, tag in zip(words, tags, strict=True) if word.strip()]  # spaCy makes tokens of spaces
    if not kept:
        return Example("", target=[], where=where)
    return _sentence([word for word, _ in kept], [tag for _, tag in kept], where)


def _span(span: Any) -> Any:
    """(start, end, type), from doccano's, Prodigy's, spaCy's or Label Studio's form."""
    if not isinstance(span, dict):
        return span
    keys = (("start", "start_offset"), ("end", "end_offset"), ("label", "labels", "type", "entity_group", "entity"))
    start, end, kind = (next((span[name] for name in names if name in span), None) for names in keys)
    return start, end, kind[0] if isinstance(kind, list) and len(kind) == 1 else kind


def _entities(where: str, text: str, spans: Any) -> list[Entity]:
    found = set()
    for span in spans:
        match _span(span):
            case (int(start), int(end), str(kind)) if kind.strip() and "\n" not in kind:
                covered = text[start:end]
            case _:
                raise AlbertError(f"{where}: {span!r:.60} is not a span: a start, an end and a type")
        if not 0 <= start < end <= len(text) or not covered.strip():
            raise AlbertError(
                f"{where}: the span {start}-{end} is empty, or outside the text of {len(text):,} characters"
            )
        if isinstance(span, dict) and str(span.get("text", covered)).strip() != covered.strip():
            raise AlbertError(
                f"{where}: the span {span['text']!r:.60} is not at {start}-{end}, which has {covered!r:.60}"
            )
        found.add((kind.strip(), end - len(covered.lstrip()), start + len(covered.rstrip())))
    entities = sorted(found, key=lambda entity: (entity[1], entity))
    for one, other in itertools.pairwise(entities):
        if other[1] < one[2]:
            raise AlbertError(
                f"{where}: the spans {one[1]}-{one[2]} and {other[1]}-{other[2]} overlap; a word can have one tag"
            )
    return entities


# CoNLL columns


def _cells(line: str) -> list[str]:
    if "\t" in line.strip():
        return [cell.strip() for cell in line.rstrip().split("\t")]
    if " -X- _ " in line:  # Label Studio's, in which a type may have spaces
        return [cell.strip() for cell in line.split(" -X- _ ", 1)]
    return re.findall(r"[^ \t\n\xa0]+", line) if line.strip() else []


def _sentences(path: files.Opened) -> Iterator[list[Line]]:
    lines: list[Line] = []
    size = 0
    for number, line in enumerate(path.lines(), 1):
        cells = _cells(line)
        if not cells or cells[0].startswith("-DOCSTART-"):
            if lines:
                yield lines
            lines, size = [], 0
        elif lines or not line.startswith("#") or (len(cells) > 1 and TAG.fullmatch(cells[-1])):  # or it is a comment
            lines.append((number, cells))
            size += len(cells[0])
            if len(lines) > MAX_WORDS or size > MAX_TEXT:
                raise AlbertError(
                    f"{path}:{lines[0][0]}: the sentence is over the limit of {MAX_WORDS:,} words or {MAX_TEXT:,} "
                    "characters; an empty line ends each"
                )
    if lines:
        yield lines


def _is_numbered(sentence: list[Line]) -> bool:
    firsts = [cells[0] if len(cells) > 2 else "" for _, cells in sentence]
    return any(firsts == [str(start + index) for index in range(len(firsts))] for start in (0, 1))


def _places(path: files.Opened, sample: list[list[Line]], columns: Columns) -> tuple[int, int]:
    """The index of the word and of the tag; the last cell is -1."""
    numbered = 2 * sum(map(_is_numbered, sample)) > len(sample)
    lines = [cells for sentence in sample for _, cells in sentence]
    tagged = [
        place
        for place in range(-1, -min(map(len, lines)), -1)
        if 2 * sum(bool(TAG.fullmatch(cells[place])) for cells in lines) > len(lines)
    ]
    places = {"text": int(numbered), "label": tagged[0] if tagged else -1}
    for role, number in columns.given.items():
        if not re.fullmatch(r"[1-9]\d?", number, re.ASCII):
            raise AlbertError(f"{path}: CoNLL columns have no names; give --{role.replace('_', '-')}-column a number")
        places[role] = int(number) - 1
    tag_column = places["label"] + 1 + (len(lines[0]) if places["label"] < 0 else 0)
    note(f"{path}: words from column {places['text'] + 1}, tags from column {tag_column}")
    return places["text"], places["label"]


def _from_conll(path: files.Opened, columns: Columns) -> Iterator[Example]:
    sentences = _sentences(path)
    sample: list[list[Line]] = []
    while sum(map(len, sample)) < 1000 and (sentence := next(sentences, None)):
        sample.append(sentence)
    if not sample:
        return
    word, tag = _places(path, sample, columns)
    for sentence in itertools.chain(sample, sentences):
        for number, cells in sentence:
            if len(cells) <= max(word, tag, -tag) or not TAG.fullmatch(cells[tag]):
                raise AlbertError(
                    f"{path}:{number}: expected a word and then a tag ({TAG_FORMS}), not {' '.join(cells)[:60]!r}"
                )
        words, tags = [cells[word] for _, cells in sentence], [cells[tag] for _, cells in sentence]
        yield _from_tokens(f"{path}:{sentence[0][0]}", words, tags)
