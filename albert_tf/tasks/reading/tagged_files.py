"""Tagged text as tools write it: CoNLL columns, `tokens` with tags, or a text with character spans."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import TEXTS, Columns, Names, Wanted, key, match
from albert_tf.tables.markup import from_massive, with_role
from albert_tf.tables.reading import read_table
from albert_tf.tables.records import read_records
from albert_tf.tables.rows import Record, Records, Rows, Source, as_text, open_source
from albert_tf.tables.shapes import TAG_KEYS, WORD_TABLE, Shape, conll_cells, shape_of
from albert_tf.tasks.features import MAX_TEXT, Example
from albert_tf.tasks.reading.tag_schemes import TAG, TAG_FORMS, Entity, runs
from albert_tf.text import files
from albert_tf.text.tokenizer import UNSPACED

MAX_WORDS = 200_000  # in one sentence
CONLL_SAMPLE = 1000  # lines
TOKEN_KEYS = ("tokens", "words")
SPAN_KEYS = ("spans", "entities", "slots", "label", "labels", "ner")
TOKENS_AND_TAGS = Wanted(("tokens", "tags"))
NEEDS = "needs `tokens` and `tags`, two lists; or a `text` and its `spans`"

_SENTENCE_COLUMN = re.compile(r"(sentence|sent)(#|id|idx|index|no|num|number)?")
_COMMENT = re.compile(r"#\s*(\w+)\s*[=:]\s*(.*\S)")
_CLOSING = frozenset([*".,;:!?)", "'s"])
_WIDE_MARK = re.compile("[\u3001-\u303f\uff01-\uff65]")  # punctuation that brings its own space


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    text: str | None  # the span's own text, if the file gives it


class Tagged(NamedTuple):
    example: Example  # its target is None where a row has a text, and says nothing of entities
    about: Record  # what else the file says of it


def read_tagged(source: Source, columns: Columns) -> Iterator[Example]:
    file = open_source(source)
    for example, about in tagged_rows(file, shape_of(file, TOKENS_AND_TAGS, {}, columns.given), columns):
        if example.target is None:
            raise AlbertError(f"{example.where}: {NEEDS}")
        yield dataclasses.replace(example, group=columns.group_of(example.where, about))


def tagged_rows(
    file: files.Opened | Rows, shape: Shape, columns: Columns, with_intents: bool = False
) -> Iterator[Tagged]:
    """Returns the tagged sentences of a file of the given shape.

    With `with_intents`, a last line of one word in a CoNLL sentence is its `intent`. --label-column then names the
    column of intents, and not that of tags.
    """
    if with_intents:
        columns = Columns(without_label(columns.given))
    if shape is Shape.CONLL and isinstance(file, files.Opened):
        return _from_conll(file, columns, with_intents)
    if (records := read_records(file, TOKENS_AND_TAGS)) is None:
        return _from_words(file, columns)
    first = list(itertools.islice(records, 1))
    values = list(first[0][1].values()) if first else []
    roles = match(list(first[0][1]), columns.given, WORD_TABLE) if first else {}
    if len(roles) == 2 and isinstance(values[roles["label"]], str) and not _has_entities(first[0][1]):
        return _from_words(file, columns)
    return _from_records(file, itertools.chain(first, records), columns)


def without_label(given: Names) -> dict[str, str]:
    return {role: name for role, name in given.items() if role != "label"}


def _has_entities(record: Record) -> bool:
    return any(isinstance(value, list | tuple) and key(name) in TAG_KEYS + SPAN_KEYS for name, value in record.items())


def _gap(before: str, word: str, by_character: bool) -> str:
    """Returns the space, if any, to put between two words.

    Words are joined as people type them, since an extra space would give other tokens than `predict` will see.
    """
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
    """Removes and returns the record's value of type `kind` under `given`, or else under the first `usual` name."""
    names = [given.strip().lower()] if given else usual
    return next((record.pop(name) for name in names if isinstance(record.get(name), kind)), None)


def _from_records(file: object, records: Records, columns: Columns) -> Iterator[Tagged]:
    unlabelled = 0
    for line, record in records:
        if found := from_record(f"{file}:{line}", record, columns.given):
            yield found
        else:
            unlabelled += 1
    if unlabelled:
        note(f"{file}: a tag of -1 stands for no label; {unlabelled:,} such rows are left out")


def from_record(where: str, record: Record, given: Names) -> Tagged | None:
    """Returns the tagged example in one record, or None if its tags are -1."""
    text_key, label_key, rest = given.get("text"), given.get("label"), files.lower_keys(record)
    words = _first_of(rest, text_key, TOKEN_KEYS, list | tuple)
    tags = _first_of(rest, label_key, TAG_KEYS, list | tuple)
    if words and tags is not None and all(isinstance(word, str) for word in words):
        return None if -1 in tags else Tagged(_from_tokens(where, list(words), list(tags)), rest)
    rest = files.lower_keys(record)
    marked, text = _first_of(rest, None, ["annot_utt"], str), _first_of(rest, text_key, [*TEXTS, "data"], str)
    if marked:
        text, spans = from_massive(marked, text)
    else:
        spans = _first_of(rest, label_key, SPAN_KEYS, list | tuple)
    if text is None:
        raise AlbertError(f"{where}: {NEEDS}")
    # Prodigy and Label Studio's JSON-MIN leave out empty spans.
    is_stated = spans is not None or "_task_hash" in rest or "annotation_id" in rest
    return Tagged(Example(text, target=_entities(where, text, spans or ()) if is_stated else None, where=where), rest)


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


def _span(where: str, span: Any) -> Span:
    """Parses a span in doccano's, Prodigy's, spaCy's or Label Studio's form."""
    parts, text = span, None
    if isinstance(span, dict):
        keys = (("start", "start_offset"), ("end", "end_offset"), ("label", "labels", "type", "entity_group", "entity"))
        parts, text = [next((span[name] for name in names if name in span), None) for names in keys], span.get("text")
    match parts:
        case (int(start), int(end), str(kind) | [str(kind)]) if kind.strip():
            role = span.get("role") if isinstance(span, dict) else None
            return Span(start, end, with_role(kind.strip(), role), None if text is None else str(text))
    raise AlbertError(f"{where}: {span!r:.60} is not a span: a start, an end and a type")


def _is_quoted(covered: str, said: str) -> bool:
    """Returns whether the text that a span covers is the text that the file quotes for it.

    Label Studio writes a span's line break as a backslash and n.
    """
    return covered.strip() in (said.strip(), said.replace("\\n", "\n").strip())


def _in_characters(where: str, text: str, spans: list[Span]) -> list[Span]:
    """Returns the spans with their offsets counted in characters.

    Tools that run in a browser count an emoji as two. The spans' own texts, or else the edges of words, show which way
    the file counts.
    """
    if not spans or max(text, default="") <= "\uffff":
        return spans
    units = [0, *itertools.accumulate(1 + (character > "\uffff") for character in text)]
    other = [Span(bisect.bisect_left(units, s.start), bisect.bisect_left(units, s.end), s.kind, s.text) for s in spans]

    def faults(span: Span) -> int:
        covered = text[span.start : span.end]
        if span.text is not None:
            return not _is_quoted(covered, span.text)
        edges = (text[max(place - 1, 0) : place + 1] for place in (span.start, span.end) if 0 < place < len(text))
        inside_words = sum(edge.isalnum() and not UNSPACED.search(edge) for edge in edges)
        return 2 * inside_words + (covered != covered.strip()) + 4 * (span.end > len(text))

    ours, theirs = sum(map(faults, spans)), sum(map(faults, other))
    if other == spans or ours < theirs or any(span.start not in units or span.end not in units for span in spans):
        return spans
    if ours == theirs:
        raise AlbertError(
            f"{where}: the offsets may count an emoji as one or as two, and the words do not tell which; "
            'write its spans as {"start": ..., "end": ..., "label": ..., "text": ...}'
        )
    return other


def _entities(where: str, text: str, spans: Any) -> list[Entity]:
    found = set()
    for start, end, kind, said in _in_characters(where, text, [_span(where, span) for span in spans]):
        covered = text[start:end]
        if not 0 <= start < end <= len(text) or not covered.strip():
            raise AlbertError(
                f"{where}: the span {start}-{end} is empty, or outside the text of {len(text):,} characters"
            )
        if said is not None and not _is_quoted(covered, said):
            raise AlbertError(f"{where}: the span {said!r:.60} is not at {start}-{end}, which has {covered!r:.60}")
        found.add((kind.strip(), end - len(covered.lstrip()), start + len(covered.rstrip())))
    entities = sorted(found, key=lambda entity: (entity[1], entity))
    for one, other in itertools.pairwise(entities):
        if other[1] < one[2]:
            raise AlbertError(
                f"{where}: the spans {one[1]}-{one[2]} and {other[1]}-{other[2]} overlap; a word can have one tag"
            )
    return entities


# A word on each line: CoNLL columns, or a table with a header


class _Line(NamedTuple):
    where: str
    word: str
    tag: str
    starts: bool  # whether the word starts a sentence
    about: Record  # what else the file says of that sentence


def _sentences(lines: Iterable[_Line]) -> Iterator[Tagged]:
    first, words, tags, size, said = "", list[str](), list[str](), 0, Record()
    for where, word, tag, starts, about in lines:
        if starts and words:
            yield Tagged(_from_tokens(first, words, tags), said)
            words, tags, size, said = [], [], 0, {}
        said = about | {name: value for name, value in said.items() if value not in (None, "")}
        if not TAG.fullmatch(tag):
            raise AlbertError(f"{where}: expected a word and then a tag ({TAG_FORMS}), not {f'{word} {tag}'[:60]!r}")
        first, size = first if words else where, size + len(word)
        words.append(word)
        tags.append(tag)
        if len(words) > MAX_WORDS or size > MAX_TEXT:
            raise AlbertError(
                f"{first}: the sentence is over the limit of {MAX_WORDS:,} words or {MAX_TEXT:,} characters; "
                "an empty line ends each"
            )
    if words:
        yield Tagged(_from_tokens(first, words, tags), said)


def _from_words(file: Source, columns: Columns) -> Iterator[Tagged]:
    """Reads a table that has one word in each row.

    A sentence starts at a new value in the sentence column or, where there is no such value, after an empty row.
    """

    def lines() -> Iterator[_Line]:
        sentence, expected, own_columns = "", 0, Columns(columns.given)
        for where, cells, record in read_table(file, own_columns, WORD_TABLE):
            of_sentences = [name for name in record if _SENTENCE_COLUMN.fullmatch(key(name))]
            names = of_sentences or ["id"] * ("id" in record)  # which may also number documents
            own, line = as_text(record[names[0]]) if names else "", int(where.rpartition(":")[2])
            if cells["text"].strip() or cells["label"].strip():
                starts = own not in ("", sentence) or (line != expected and not (own and of_sentences))
                rest = {name: value for name, value in record.items() if name.strip() not in own_columns.found.values()}
                yield _Line(where, cells["text"].strip(), cells["label"].strip(), starts, rest)
                sentence, expected = own or sentence, line + 1

    return _sentences(lines())


def _conll_lines(file: files.Opened, with_intents: bool) -> Iterator[tuple[int, list[str], bool, Record]]:
    """Yields each word's line number, its cells, whether an empty line is above it, and its sentence's comments."""
    after_gap, about = True, Record()
    lines = ((number, line, conll_cells(line, file.suffix)) for number, line in enumerate(file.lines(), 1))
    ahead = itertools.pairwise(itertools.chain(lines, [(0, "", []), (0, "", [])]))
    for ((number, line, cells), (_, _, below)), (_, (_, _, further)) in itertools.pairwise(ahead):
        if not cells:
            after_gap, about = True, {}
        elif after_gap and line.startswith("#") and not any(map(TAG.fullmatch, cells[1:][-1:])):
            about = about | ({said[1]: said[2]} if (said := _COMMENT.match(line)) else {})
        elif not (with_intents and len(cells) == 1 and not below and not after_gap):
            has_intent_below = with_intents and len(below) == 1 and not further
            yield number, cells, after_gap, about | ({"intent": below[0]} if has_intent_below else {})
            after_gap = False


def _tag_column(sample: list[list[str]]) -> int:
    """Returns the index of the column of entity tags, counted from the end, so that -1 is the last.

    Of an outer and an inner column, it takes the outer, which has more entities. Chunk tags, such as B-NP, do not count
    as entities.
    """
    places = range(-1, -min(map(len, sample)), -1)
    tags = {place: [cells[place].upper() for cells in sample if TAG.fullmatch(cells[place])] for place in places}
    tagged = [place for place in places if 2 * len(tags[place]) > len(sample)]
    entities = [place for place in tagged if "O" in tags[place] and not {"B-NP", "I-NP"} & set(tags[place])]
    is_last_among = not tagged or tagged[0] in entities
    return min(entities if is_last_among else (), key=lambda place: tags[place].count("O"), default=[*tagged, -1][0])


def _from_conll(file: files.Opened, columns: Columns, with_intents: bool) -> Iterator[Tagged]:
    stream = _conll_lines(file, with_intents)
    top = list(itertools.islice(stream, CONLL_SAMPLE))
    if not top:
        return iter(())
    sample = [cells for _, cells, _, _ in top]
    firsts = [cells[0] if len(cells) > 2 else None for cells in sample]
    # A first column may number the sentences, and so repeat, or else the words of each.
    repeats = sum(now is not None and now in ("", before) for before, now in itertools.pairwise(firsts))
    by_sentence = 2 * repeats > len(sample)
    is_numbered = 2 * sum(bool(first and first.isdecimal()) for first in firsts) > len(sample)
    places = {"text": int(by_sentence or is_numbered), "label": _tag_column(sample)}
    for role, number in columns.given.items():
        if not re.fullmatch(r"[1-9]\d?", number, re.ASCII):
            raise AlbertError(
                f"{file}: no header has {number!r}; CoNLL's columns take numbers, "
                f"as in --{role.replace('_', '-')}-column 2"
            )
        places[role] = int(number) - 1
    word, tag = places["text"], places["label"]
    note(f"{file}: words from column {word + 1}, tags from column {tag % len(sample[0]) + 1} of {len(sample[0])}")

    def lines() -> Iterator[_Line]:
        before = ""
        for number, cells, after_gap, about in itertools.chain(top, stream):
            restarts = is_numbered and cells[0] in ("0", "1") and (cells[0], before) != ("1", "0")
            starts = after_gap or (cells[0] not in ("", before) if by_sentence else restarts)
            is_whole = len(cells) > max(word, tag, -tag)
            tagged = (cells[word], cells[tag]) if is_whole else (" ".join(cells), "")
            numbered = {str(column): cell for column, cell in enumerate(cells, 1)} if with_intents and starts else {}
            yield _Line(f"{file}:{number}", *tagged, starts, about | numbered)
            before = cells[0] or before

    return _sentences(lines())
