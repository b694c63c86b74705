"""Users' text files: with or without a BOM, any line ending, gzipped or not, on disk or from a pipe."""

import contextlib
import functools
import gzip
import itertools
import json
import os
import re
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError, note

MAX_LINE = 1 << 24  # characters in a line that must be read whole
MAX_DOCUMENT = 1 << 27  # bytes of JSON that is one value
ENCODING_SAMPLE = 200_000  # bytes
STANDARD_INPUT = "-"

# Bytes that cannot be decoded are read as these surrogates, so that their line can be named.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


class Piped:
    """What came through a pipe, kept in a temporary file: a pipe can be read only once, and only forwards."""

    def __init__(self, pipe: Path) -> None:
        self.name, self.shown = pipe.name, "the input" if str(pipe) == STANDARD_INPUT else str(pipe)
        descriptor, self.copy = tempfile.mkstemp()
        weakref.finalize(self, os.unlink, self.copy)
        opened = contextlib.nullcontext(sys.stdin.buffer) if str(pipe) == STANDARD_INPUT else pipe.open("rb")
        with open(descriptor, "wb") as target, opened as source:
            unbroken = 0  # bytes since the last line end
            while block := source.read(1 << 20):
                target.write(block)
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if unbroken > MAX_DOCUMENT:
                    raise AlbertError(f"{self}: a line is over the limit of {MAX_LINE:,} characters")

    def __fspath__(self) -> str:
        return self.copy

    def __str__(self) -> str:
        return self.shown


File = Path | Piped


def is_pipe(path: Path) -> bool:
    return str(path) == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()


def as_file(path: Path) -> File:
    return Piped(path) if is_pipe(path) else path


def suffix(path: File) -> str:
    """The lower-case suffix under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open(path: File, mode: str, **options: Any) -> Any:
    return (gzip.open if path.name.lower().endswith(".gz") else open)(os.fspath(path), mode, **options)


def read_lines(path: File, split_at: int | None = None, any_encoding: bool = False) -> Iterator[str]:
    """Yields lines with their "\\n"; one longer than `split_at` comes in parts. It is UTF-8, unless `any_encoding`."""
    number, parts, is_ascii = 1, 0, True
    with _explained(path):
        lines = _decoded(path, "utf-8-sig", split_at)
        while line := next(lines, ""):
            if "\x00" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                encoding = _encoding_of(path, os.stat(path).st_mtime_ns) if any_encoding and is_ascii else None
                if not encoding:
                    raise AlbertError(f"{path}:{number}: not UTF-8 text (binary, or another encoding)")
                lines, is_ascii = itertools.islice(_decoded(path, encoding, split_at), parts, None), False
                continue
            if len(line) > MAX_LINE:
                raise AlbertError(f"{path}:{number}: the line is over the limit of {MAX_LINE:,} characters")
            yield line
            number, parts, is_ascii = number + (line[-1] == "\n"), parts + 1, is_ascii and line.isascii()


@contextlib.contextmanager
def _explained(path: File) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise AlbertError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _decoded(path: File, encoding: str, split_at: int | None) -> Iterator[str]:
    with _open(path, "rt", encoding=encoding, errors="surrogateescape") as file:
        while line := file.readline(split_at or MAX_LINE + 1):
            yield line


@functools.lru_cache(4)
def _encoding_of(path: File, modified: int) -> str | None:
    """From the file's start and its lines that are not ASCII. It is said once, however often the file is read."""
    import chardet

    sample = b""
    with _open(path, "rb") as file:
        while len(sample) < ENCODING_SAMPLE and (line := file.readline(ENCODING_SAMPLE)):
            if len(sample) < ENCODING_SAMPLE // 10 or not line.isascii() or b"\x00" in line:
                sample += line
    if encoding := chardet.detect(sample)["encoding"]:
        note(f"{path}: not UTF-8, so it is read as {encoding}; if that is wrong, save it as UTF-8")
    return encoding


def head(path: File, characters: int = 1 << 16, any_encoding: bool = False) -> str:
    """The start of a file, from which its layout is told."""
    parts, size = [], 0
    for line in read_lines(path, characters, any_encoding):
        parts.append(line)
        size += len(line)
        if size >= characters:
            break
    return "".join(parts)


def parse_json(text: str, path: File, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line += min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise AlbertError(f"{path}:{line}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise AlbertError(f"{path}:{line}: the JSON is nested too deeply, or has a number that is too long") from None


def json_lines(path: File, any_encoding: bool = False) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_lines(path, any_encoding=any_encoding), 1):
        if line.strip():
            record = parse_json(line, path, number)
            if not isinstance(record, dict):
                raise AlbertError(f"{path}:{number}: each line must be a JSON object")
            yield number, record


def json_document(path: File) -> Any:
    with _explained(path), _open(path, "rb") as file:
        size = 0
        while block := file.read(1 << 20):
            if (size := size + len(block)) > MAX_DOCUMENT:
                raise AlbertError(
                    f"{path}: over the limit of {MAX_DOCUMENT:,} bytes for one JSON value; use JSON lines"
                )
    return parse_json("".join(read_lines(path, split_at=1 << 20, any_encoding=True)), path)


def is_json_lines(path: File, any_encoding: bool = False) -> bool:
    """Whether the first line is a whole JSON object, or the name says so."""
    first = next((line.strip() for line in read_lines(path, 1 << 20, any_encoding) if line.strip()), "")
    if suffix(path) in (".jsonl", ".ndjson"):
        return not re.match(r"\[\s*(\{|$)", first)  # or it is a list of objects, under the wrong name
    return bool(re.match(r'\{\s*"', first)) and (first.endswith("}") or len(first) >= 1 << 19)


def lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def files_under(folder: Path) -> Iterable[Path]:
    """Every file below a folder, in a fixed order, without hidden ones."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts):
            yield path
