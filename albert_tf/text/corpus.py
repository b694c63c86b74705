"""Raw text files as a stream of documents, in bounded memory."""

import glob
import html
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, require_choice
from albert_tf.text import files
from albert_tf.text.sentences import split_sentences

LAYOUTS = ("auto", "lines", "wrapped", "paragraphs", "documents", "wikiextractor", "wikitext", "json")
# Like "auto", but lines with no sign of documents are not joined into documents.
LINES_IF_UNMARKED = "auto, or else lines"
MARKED = ("wikiextractor", "wikitext", "json")
LONGEST_TEXT = 400  # characters; with "lines", a longer line is a document of sentences
SECTION = 4096  # characters in each "document" of a text that marks no documents
PART = 1 << 16  # a longer line, paragraph or document is handled in parts
LONGEST_LICENCE = 1 << 16  # characters between two books

_BOOK_START = re.compile(r"^\*\*\* ?START OF", re.MULTILINE)
_BOOK_END = re.compile(r"\*\*\* ?END OF|End of (the )?Project Gutenberg")
_WIKITEXT_TITLE = re.compile(r"^ ?= [^=\n].* = ?$", re.MULTILINE)
_ENDS_SENTENCE = re.compile(r"[.!?。！？।…:][\"'”’)\]]*$")

Paragraphs = Iterator[str | None]  # None stands between two documents


class Document(NamedTuple):
    sentences: list[str]
    continues: bool  # whether this continues the previous document


def find_files(paths: Iterable[StrPath]) -> list[Path]:
    """Returns the files that the paths, folders and globs name, each once, in a fixed order."""
    found: dict[Path, Path] = {}
    for given in paths:
        matches = [str(given)] if Path(given).exists() else sorted(glob.glob(str(given), recursive=True))
        named = [file for m in map(Path, matches) for file in (files.files_under(m) if m.is_dir() else [m])]
        if pipe := next(filter(files.is_pipe, named), None):
            raise AlbertError(f"{pipe}: a corpus is read several times, so it must be a file and not a pipe")
        if not named:
            raise AlbertError(f"{given}: {'the folder has no files' if matches else 'no such file or folder'}")
        found.update({file.resolve(): file for file in named})
    return list(found.values())


def detect_layout(path: Path, start: str) -> str:
    if re.match(r"\s*<doc[ >]", start):
        return "wikiextractor"
    if files.Opened(path).is_json:
        return "json"
    if _WIKITEXT_TITLE.match(start.lstrip("\n ")):
        return "wikitext"
    blocks = [block.split("\n") for block in re.split(r"\n\s*\n", start.strip())]
    inner = [line.rstrip() for block in blocks for line in block[:-1]]  # lines that another follows
    if len(blocks) < 2 or len(inner) < len(blocks) / 2:
        layout = "paragraphs"
    else:
        layout = "documents"
    if inner:
        widths = sorted(map(len, inner))
        width = widths[len(widths) * 9 // 10]
        broken = sum(len(line) > 0.75 * width and not _ENDS_SENTENCE.search(line) for line in inner)
        if 40 <= width <= 130 and broken > len(inner) / 2:
            return "wrapped"
    return "wrapped" if _BOOK_START.search(start) else layout


def _chosen_layout(path: Path, start: str, asked: str) -> str:
    """Returns the layout to read a file with.

    Even with "lines", a file that marks its documents or books keeps them, so that one corpus can have both kinds of
    file.
    """
    if asked not in ("auto", "lines", LINES_IF_UNMARKED):
        require_choice("--layout", asked, LAYOUTS)
        return asked
    found = detect_layout(path, start)
    if asked == "auto" or found in MARKED or _BOOK_START.search(start):
        return found
    has_blank_lines = re.search(r"\n\s*\n", start.strip())
    return "lines" if asked == "lines" or found == "paragraphs" or not has_blank_lines else found


def read_documents(path: Path, layout: str = "auto") -> Iterator[Document]:
    start = files.Opened(path).start
    layout = _chosen_layout(path, start, layout)
    if layout == "json":
        return _gather(_json(path), PART)
    lines = _lines(path)
    if _BOOK_START.search(start):
        lines = _without_licences(lines)
    if layout == "lines":
        return (Document(split_sentences(x) if len(x) > LONGEST_TEXT else [x], False) for x in lines if x)
    if layout in ("wrapped", "paragraphs"):
        sections = _gather(_unwrap(lines) if layout == "wrapped" else filter(None, lines), SECTION)
        return (Document(section.sentences, False) for section in sections)
    readers = {"documents": _blank_separated, "wikiextractor": _wikiextractor, "wikitext": _wikitext}
    return _gather(readers[layout](lines), PART)


def documents_of_texts(texts: Iterable[str]) -> Iterator[Document]:
    return _gather((paragraph for text in texts for paragraph in (*text.splitlines(), None)), PART)


def _without_licences(lines: Iterator[str]) -> Iterator[str]:
    """Yields the lines without Project Gutenberg's licence, which stands before and after each book.

    A file may hold many books. Text outside a book is kept if it is too long to be a licence.
    """
    outside: list[str] | None = []
    size = 0
    for line in lines:
        if _BOOK_START.match(line):
            outside = None
        elif outside is None and _BOOK_END.match(line):
            outside, size = [], 0
            yield ""
        elif outside is None:
            yield line
        else:
            outside.append(line)
            size += len(line)
            if size > LONGEST_LICENCE:
                yield from outside
                outside = None


def _lines(path: Path) -> Iterator[str]:
    """Yields the file's lines, stripped. A very long line comes in parts that end at a space."""
    rest = ""
    for part in files.read_lines(path, split_at=PART):
        line, rest = rest + part, ""
        if len(part) == PART and part[-1] != "\n":
            cut = line.rfind(" ", PART // 2) + 1 or len(line)
            line, rest = line[:cut], line[cut:]
        yield line.strip()
    if rest:
        yield rest.strip()


def _gather(paragraphs: Paragraphs, size: int) -> Iterator[Document]:
    sentences: list[str] = []
    held, continues = 0, False
    for paragraph in itertools.chain(paragraphs, [None]):
        for sentence in split_sentences(paragraph) if paragraph else ():
            if held >= size:
                yield Document(sentences, continues)
                sentences, held, continues = [], 0, True
            sentences.append(sentence)
            held += len(sentence)
        if paragraph is None and sentences:
            yield Document(sentences, continues)
            sentences, held, continues = [], 0, False


def _unwrap(lines: Iterator[str]) -> Paragraphs:
    for filled, group in itertools.groupby(lines, bool):
        while filled and (part := list(itertools.islice(group, 1000))):
            yield " ".join(part)


def _blank_separated(lines: Iterator[str]) -> Paragraphs:
    return (line or None for line in lines)


def _wikiextractor(lines: Iterator[str]) -> Paragraphs:
    title = None
    for line in lines:
        if line.startswith(("<doc ", "<doc>", "</doc>")):
            found = re.search(r'title="(.*)"', line)
            title = html.unescape(found[1]) if found else None
            yield None
        elif line and line != title:
            yield html.unescape(line)


def _wikitext(lines: Iterator[str]) -> Paragraphs:
    for line in lines:
        if _WIKITEXT_TITLE.match(line):
            yield None
        elif line and not line.startswith("= ="):
            line = re.sub(r" @([-,.])@ ", r"\1", line)
            yield re.sub(r" (?=[,.;:!?)%]|'s\b)|(?<=\() ", "", line)


def _json(path: Path) -> Paragraphs:
    for number, record in files.Opened(path).json_records():
        record = files.lower_keys(record)
        text = record.get("text", record.get("content"))
        if not isinstance(text, str):
            raise AlbertError(f'{path}:{number}: the object has no "text"')
        lines = text.encode(errors="replace").decode().splitlines()
        yield from lines[1:] if lines[:1] == [record.get("title")] else lines
        yield None
