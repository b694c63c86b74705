"""Remote folders (`gs://`, or any path of `tf.io.gfile`), through a local copy."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.disk import PARTIAL, StrPath, cache_folder, replacing
from albert_tf.core.errors import AlbertError, first_line
from albert_tf.storage.corpus_files import MANIFEST, SPLITS

WORK = ".work"  # a run's own scratch space, which is never uploaded


def is_remote(path: StrPath) -> bool:
    return "://" in str(path)


@contextlib.contextmanager
def _gfile(url: str) -> Iterator[Any]:
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.UnimplementedError:
        raise AlbertError(
            f"{url}: this TensorFlow has no file system for that scheme; see 'Remote storage' in docs/scale.md"
        ) from None
    except tf.errors.OpError as error:
        raise AlbertError(f"{url}: {first_line(error).split('}} ')[-1]}") from None


class Mirror:
    """A folder to work in. If the user's is remote, `pull` and `push` copy whole files."""

    def __init__(self, folder: StrPath) -> None:
        self.url = str(folder).rstrip("/") if is_remote(folder) else None
        self.path = Path(folder)
        if self.url:
            self.path = cache_folder() / "remote" / hashlib.sha256(self.url.encode()).hexdigest()[:16]
        self._pushed: dict[Path, int] = {}

    def pull(self, skip: tuple[str, ...] = ()) -> Path:
        """Makes the local copy equal to the remote folder. Files whose names end in `skip` are not downloaded."""
        if not self.url:
            return self.path
        self.path.mkdir(parents=True, exist_ok=True)
        with _gfile(self.url) as gfile:
            names = []
            for folder, _, found in gfile.walk(self.url) if gfile.exists(self.url) else ():
                names += [f"{folder.rstrip('/')}/{name}"[len(self.url) + 1 :] for name in found]
            names = [name for name in names if not name.endswith(PARTIAL) and not name.startswith(".")]
            for stale in set(self._files()) - {self.path / name for name in names}:
                stale.unlink()
            for name in names:
                source, copy = f"{self.url}/{name}", self.path / name
                if name.endswith(skip):
                    continue
                stat = gfile.stat(source)
                if not copy.exists() or copy.stat().st_size != stat.length or copy.stat().st_mtime_ns < stat.mtime_nsec:
                    with replacing(copy) as partial:
                        gfile.copy(source, str(partial), overwrite=True)
                self._pushed[copy] = copy.stat().st_mtime_ns
        return self.path

    def push(self) -> None:
        """Uploads the changed files, oldest first, so that a marker arrives after the files that it stands for."""
        if not self.url:
            return
        files = self._files()
        stamps = {path: path.stat().st_mtime_ns for path in files}
        with _gfile(self.url) as gfile:
            for path in sorted(files, key=lambda path: (stamps[path], path.suffix == ".json")):
                if self._pushed.get(path) != stamps[path]:
                    target = self._remote(path)
                    gfile.makedirs(target.rsplit("/", 1)[0])
                    gfile.copy(str(path), target + PARTIAL, overwrite=True)
                    gfile.rename(target + PARTIAL, target, overwrite=True)
                    self._pushed[path] = stamps[path]

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        if self.url:
            with _gfile(self.url) as gfile:
                if gfile.exists(self._remote(path)):
                    gfile.remove(self._remote(path))

    def _files(self) -> list[Path]:
        """Returns the local files that mirror remote ones. The lock and the run's scratch space are left out."""
        files = [path for path in self.path.rglob("*") if path.is_file() and path.suffix != PARTIAL]
        return [path for path in files if not path.relative_to(self.path).parts[0].startswith(".")]

    def _remote(self, path: Path) -> str:
        return f"{self.url}/{path.relative_to(self.path).as_posix()}"


def local_copy(path: StrPath) -> StrPath:
    """Returns an up-to-date local copy of a remote folder. A local path or a hub id is returned unchanged."""
    return Mirror(path).pull() if is_remote(path) else path


def open_corpus_path(path: StrPath) -> tuple[Path, str | None]:
    """Returns a corpus's local path and, if it is a remote prepared corpus, its URL.

    It works like `local_copy`, except that the shards of a prepared corpus are not downloaded.
    """
    mirror = Mirror(path)
    if mirror.url:
        with _gfile(mirror.url) as gfile:
            if gfile.exists(f"{mirror.url}/{MANIFEST}"):
                return mirror.pull(skip=tuple(f".{split}" for split in SPLITS)), mirror.url
    return mirror.pull(), None
