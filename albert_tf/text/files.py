"""Users' text files: UTF-8, with or without a BOM, any line ending, gzipped or not."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from albert_tf.errors import AlbertError

MAX_LINE = 1 << 24  # characters in a line that must be read whole

# Bytes that are not UTF-8 are read as these surrogates, so that their line can be named.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


def suffix(path: Path) -> str:
    """The lower-case suffix under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path, split_at: int | None = None) -> Iterator[str]:
    """Yields lines with their "\\n"; one longer than `split_at` comes in parts."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while line := file.readline(split_at or MAX_LINE + 1):
                if "\x00" in line or (not line.isascii() and _NOT_TEXT.search(line)):
                    raise AlbertError(f"{path}:{number}: not UTF-8 text (binary, or another encoding)")
                if len(line) > MAX_LINE:
                    raise AlbertError(f"{path}:{number}: the line is over {MAX_LINE:,} characters")
                yield line
                number += line[-1] == "\n"
    except (OSError, EOFError, zlib.error) as error:
        raise AlbertError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def head(path: Path, characters: int = 1 << 16) -> str:
    """The start of a file, from which its layout is told."""
    parts, size = [], 0
    for line in read_lines(path, split_at=characters):
        parts.append(line)
        size += len(line)
        if size >= characters:
            break
    return "".join(parts)


def parse_json(text: str, path: Path, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line += min(error.lineno, text.rstrip().count("\n") + 1) - 1
        raise AlbertError(f"{path}:{line}: not valid JSON: {error.msg}") from None


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            record = parse_json(line, path, number)
            if not isinstance(record, dict):
                raise AlbertError(f"{path}:{number}: each line must be a JSON object")
            yield number, record


def json_document(path: Path) -> Any:
    return parse_json("".join(read_lines(path, split_at=1 << 20)), path)


def is_json_lines(path: Path) -> bool:
    """Whether the first line is a whole JSON object, or the name says so."""
    if suffix(path) in (".jsonl", ".ndjson"):
        return True
    first = next((line.strip() for line in read_lines(path, 1 << 20) if line.strip()), "")
    return bool(re.match(r'\{\s*"', first)) and (first.endswith("}") or len(first) >= 1 << 19)


def lower_keys(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}


def files_under(folder: Path) -> Iterable[Path]:
    """Every file below a folder, in a fixed order, without hidden ones."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts):
            yield path
