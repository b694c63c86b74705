"""Reading JSON, and writing files so that they appear whole or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError

PARTIAL = ".partial"
HALF_FINGERPRINT = 16  # characters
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
    """For telling whose a file is."""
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
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to; on success the file is synced and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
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
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "albert-tf"


def fingerprint(paths: Iterable[Path]) -> str:
    """Tells inputs apart by their content, wherever they now lie. Compare two with `same_fingerprint`.

    Its first half reads only sizes, starts and ends. That is all that the first releases stored.
    """
    partial, whole = hashlib.sha256(), hashlib.sha256()
    for count, path in enumerate(paths):
        size = path.stat().st_size
        with path.open("rb") as file:
            partial.update(str(size).encode() + file.read(1 << 22 if count < 100 else 0))
            file.seek(max(size - (1 << 16), file.tell()))
            partial.update(file.read())
            file.seek(0)
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return partial.hexdigest()[:HALF_FINGERPRINT] + whole.hexdigest()[:HALF_FINGERPRINT]


def same_fingerprint(stored: object, now: object) -> bool:
    return stored == now or (isinstance(now, str) and stored == now[:HALF_FINGERPRINT])
