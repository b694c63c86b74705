"""Reading JSON, and writing files so that they appear whole or not at all."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError

PARTIAL = ".partial"
StrPath = str | os.PathLike[str]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise AlbertError(f"{path}: not valid JSON: {error}") from None


def read_json_object(path: Path) -> dict[str, Any]:
    values = read_json(path)
    if not isinstance(values, dict):
        raise AlbertError(f"{path}: not a JSON object")
    return values


def has_json_keys(path: Path, *keys: str) -> bool:
    """Returns whether `path` is a JSON object with all of `keys`, which shows what program wrote it."""
    try:
        return path.is_file() and path.stat().st_size < 1 << 24 and read_json_object(path).keys() >= set(keys)
    except (AlbertError, OSError):
        return False


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Adds `path` to an OSError that names no file, such as the error of a write to a full disk."""
    try:
        yield
    except OSError as error:
        if error.strerror and not error.filename:
            error.filename = str(path)
        raise


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to; on success the file is synced and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with naming(path):
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a hidden folder in `parent`, from which a rename is atomic, and removes it after."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".", suffix=PARTIAL, dir=parent))
    try:
        with naming(parent):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_scratch_folders(parent: Path) -> None:
    """Removes the scratch folders that a killed process left. No other process may be working in `parent`."""
    for folder in parent.glob(f".{'?' * 8}{PARTIAL}"):
        shutil.rmtree(folder, ignore_errors=True)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "albert-tf"
