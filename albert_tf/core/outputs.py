"""What a command may remove or replace: only what it can show that it wrote, and never one of its inputs."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from albert_tf.core.errors import AlbertError


def require_replaceable(path: Path, is_ours: bool, inputs: Iterable[object], writer: str, flag: str = "--out") -> None:
    """Refuses to replace an input, or a file that `writer` did not write, even with --force.

    Items of `inputs` that are neither paths nor lists of paths are ignored.
    """
    if not os.path.lexists(path):
        return
    flat = (each for given in inputs for each in (given if isinstance(given, list | tuple) else [given]))
    for given in (Path(each) for each in flat if isinstance(each, str | os.PathLike) and os.path.exists(each)):
        if path.exists() and (given.samefile(path) or path.resolve() in given.resolve().parents):
            raise AlbertError(f"{path}: this is the input, or holds it; choose another {flag}")
    if not is_ours:
        raise AlbertError(f"{path}: {writer} did not write this file, or it was edited since; choose another {flag}")


@dataclass(frozen=True)
class OutputFile:
    """One file that a command writes. Its path is checked before the work starts, and again at the end."""

    path: Path
    writer: str
    recognises: Callable[[Path], bool]  # whether an existing file is one that `writer` wrote
    inputs: tuple[object, ...]
    force: bool
    flag: str = "--out"

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        path = self.path
        is_ours = path.is_file() and (path.stat().st_size == 0 or self.recognises(path))
        require_replaceable(path, is_ours, self.inputs, self.writer, self.flag)
        if path.exists() and not self.force:
            raise self._exists()

    def _exists(self) -> AlbertError:
        return AlbertError(f"{self.path} exists; choose another {self.flag}, or add --force")

    def publish(self, written: Path) -> Path:
        """Moves a finished file, from the same file system, into place."""
        self.check()
        if not self.force:
            try:  # if two commands want the same new name, only the first gets it
                self.path.touch(exist_ok=False)
            except FileExistsError:
                raise self._exists() from None
        return written.replace(self.path)
