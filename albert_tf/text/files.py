"""Users' files: in any usual encoding, with any line ending, gzipped or not, on disk or from a pipe."""

import contextlib
import functools
import gzip
import io
import json
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError, first_line, note

MAX_LINE = 1 << 24  # characters in a line that must be read whole
MAX_DOCUMENT = 1 << 27  # characters of JSON that is one value
ENCODING_SAMPLE = 1 << 23  # bytes
STANDARD_INPUT = "-"
GZIP = b"\x1f\x8b"
ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 "
    "cp932 cp949 gb18030 big5"
).split()
# A few accents fit every Latin code page about as well, and then this one is by far the likeliest.
PRIORS = {"Windows-1252": 2.5}

# Bytes that cannot be decoded are read as these surrogates, so that their line can be named.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


def is_pipe(path: Path) -> bool:
    return str(path) == STANDARD_INPUT or path.is_fifo() or path.is_char_device() or path.is_socket()


def suffix(path: Path) -> str:
    """Returns the file's suffix in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Opened:
    """A file that is opened once, and read from its start as often as needed.

    If `encoding` is None, chardet detects it.
    """

    def __init__(self, path: Path, encoding: str | None = "utf-8-sig") -> None:
        self._shown = "the input" if str(path) == STANDARD_INPUT else str(path)
        self.suffix, self._encoding = suffix(path), encoding
        with self.explained():
            self._file: Any = self._copy(path) if is_pipe(path) else path.open("rb")
            weakref.finalize(self, self._file.close)
            self.bytes = gzip.GzipFile(fileobj=self._file, mode="rb") if self._file.peek()[:2] == GZIP else self._file
            self.magic: bytes = self.bytes.peek(8)[:8]

    def _copy(self, pipe: Path) -> Any:
        """Copies a pipe into a temporary file, since a pipe can be read only once, and only forwards."""
        copy = tempfile.NamedTemporaryFile(delete=False)  # noqa: SIM115 - Windows could not open it again otherwise
        weakref.finalize(self, os.unlink, copy.name)
        with contextlib.nullcontext(sys.stdin.buffer) if str(pipe) == STANDARD_INPUT else pipe.open("rb") as source:
            while line := source.readline(MAX_DOCUMENT + 1):
                if copy.write(line) > MAX_DOCUMENT:
                    raise AlbertError(f"{self}: a line is over the limit of {MAX_DOCUMENT:,} characters")
        copy.seek(0)
        return copy

    def __fspath__(self) -> str:
        return self._file.name

    def __str__(self) -> str:
        return self._shown

    @contextlib.contextmanager
    def explained(self, as_what: str = "") -> Iterator[None]:
        try:
            yield
        except (AlbertError, ImportError):
            raise
        except Exception as error:  # a damaged file raises errors of the gzip, zip, XML and Arrow layers alike
            cause = getattr(error, "strerror", None) or first_line(error)
            raise AlbertError(f"{self}: cannot be read{as_what}: {cause}") from None

    @functools.cached_property
    def _text(self) -> io.TextIOWrapper:
        encoding = self._encoding
        if not encoding:
            import chardet

            sample = self.bytes.read(ENCODING_SAMPLE)
            guesses = chardet.detect_all(
                sample, ignore_threshold=True, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS
            )
            found = max(guesses, key=lambda guess: guess["confidence"] * PRIORS.get(guess["encoding"] or "", 1))
            # UTF-8 may follow a sample of ASCII.
            # chardet gives None for binary data, and `lines` then reports the bad line.
            encoding = (found["encoding"] or "ascii").replace("ascii", "utf-8")
            if not (encoding.lower().startswith("utf") or sample.isascii()):
                note(f"{self}: not UTF-8, so it is read as {encoding}; if that is wrong, save it as UTF-8")
        return io.TextIOWrapper(self.bytes, encoding, "surrogateescape")

    def lines(self, split_at: int | None = None) -> Iterator[str]:
        """Yields each line with its line break. A line that is longer than `split_at` comes in parts."""
        number = 1
        with self.explained():
            self._text.seek(0)
            while line := self._text.readline(split_at or MAX_LINE + 1):
                if "\x00" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                    raise AlbertError(f"{self}:{number}: not UTF-8 text (binary, or another encoding)")
                if len(line) > MAX_LINE:
                    raise AlbertError(f"{self}:{number}: the line is over the limit of {MAX_LINE:,} characters")
                yield line
                number += line[-1] == "\n"

    def _read(self, characters: int) -> str:
        """Returns the start of the file. It reads lines until it has more than `characters` characters."""
        text = io.StringIO()
        for part in self.lines(split_at=1 << 20):
            text.write(part)
            if text.tell() > characters:
                break
        return text.getvalue()

    def whole(self, limit: int) -> str:
        if len(text := self._read(limit)) > limit:
            raise AlbertError(f"{self}: over the limit of {limit:,} characters for one document; use JSON lines")
        return text

    @functools.cached_property
    def start(self) -> str:
        """The first lines of the file, from which its layout is detected."""
        return self._read(1 << 16)

    @property
    def is_json(self) -> bool:
        # A leading comment or code fence still counts as JSON, so that the parser reports it.
        starts_so = re.match(r'\s*((//|```).*\n)?(\[\s*)?\{\s*"', self.start)
        return bool(starts_so) or self.suffix in (".json", ".jsonl", ".ndjson")

    def json_items(self) -> Iterator[tuple[int, Any]]:
        """Returns numbered JSON items: the value on each line, or else each item of the file's one value."""
        first = self.start.lstrip().partition("\n")
        if not first[0].startswith("[") and (self.suffix == ".jsonl" or (first[1] and first[0].rstrip()[-1:] == "}")):
            return ((n, parse_json(line, self, n)) for n, line in enumerate(self.lines(), 1) if line.strip())
        text = self.whole(MAX_DOCUMENT)
        value = parse_json(text, self) if text.strip() else []
        return enumerate(value if isinstance(value, list) else [value], 1)

    def json_records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, item in self.json_items():
            if not isinstance(item, dict):
                raise AlbertError(f"{self}:{number}: each line, or each item of the list, must be a JSON object")
            yield number, item


def read_lines(path: Path, split_at: int | None = None) -> Iterator[str]:
    """Returns the lines of a file that must be UTF-8."""
    return Opened(path).lines(split_at)


def parse_json(text: str, path: object, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line += min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise AlbertError(f"{path}:{line}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise AlbertError(f"{path}:{line}: the JSON is nested too deeply, or has a number that is too long") from None


def lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def files_under(folder: Path) -> Iterable[Path]:
    """Yields every file below a folder, in a fixed order. Hidden files and the folders of runs are skipped."""
    paths = sorted(folder.rglob("*"))
    runs = {path.parent for path in paths if path.name == "run.json"} - {folder}
    for path in paths:
        is_hidden = any(part[0] == "." for part in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden and runs.isdisjoint(path.parents):
            yield path
