"""A run's folder: its settings, its checkpoint and, at the end, its result."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any

import filelock
import numpy as np
import safetensors.numpy

from albert_tf.disk import PARTIAL, StrPath, json_bytes, read_json, replacing, write_whole
from albert_tf.errors import AlbertError, note
from albert_tf.folder import CARD, CONFIG, FORMAT_VERSION, WEIGHTS, check_version
from albert_tf.training.remote import Mirror

RECORD, CHECKPOINT, LOCK = "run.json", "checkpoint.safetensors", ".lock"
# What --force replaces. Anything else in the folder is the user's, and stays.
_OWN_FILES = (RECORD, CHECKPOINT, CONFIG, CARD, WEIGHTS)
_OWN_FOLDERS = ("logs", "work")


def fingerprint(paths: Iterable[Path]) -> str:
    """Tells inputs apart by their size, first 8 MB and last MB, wherever they now lie."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        with path.open("rb") as file:
            digest.update(str(size).encode() + file.read(1 << 23))
            file.seek(max(size - (1 << 20), file.tell()))
            digest.update(file.read())
    return digest.hexdigest()[:16]


class Run:
    """Use in `with`. Only the chief worker writes here; the others get a temporary `path`."""

    def __init__(self, out: StrPath, settings: dict[str, Any], force: bool, chief: bool = True) -> None:
        self.name, self.force, self.chief = str(out), force, chief
        self.settings = json.loads(json.dumps(settings))
        self.mirror = Mirror(out)
        self.path = self.mirror.path
        self.result: dict[str, Any] | None = None

    def __enter__(self) -> "Run":
        if not self.chief:
            self.path = Path(tempfile.mkdtemp())
            return self
        if self.path.is_file():
            raise AlbertError(f"{self.name}: this is a file; --out must be a folder")
        self.mirror.pull()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self._lock.acquire()
            self._open()
        except filelock.Timeout:
            raise AlbertError(f"{self.name}: another process is training in this folder") from None
        except BaseException:
            self._unlock()
            raise
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self.chief:
            shutil.rmtree(self.path, ignore_errors=True)
            return
        if isinstance(error, AlbertError) and self.result is None and not (self.path / CHECKPOINT).exists():
            self._clear()  # nothing was learnt, so the corrected command needs no --force
        self._unlock()

    def _unlock(self) -> None:
        (self.path / LOCK).unlink(missing_ok=True)
        self._lock.release()

    def _open(self) -> None:
        if self.force:
            self._clear()
        elif (self.path / RECORD).is_file():
            record = read_json(self.path / RECORD)
            check_version(record, self.path / RECORD)
            for key, before in record["settings"].items():
                if self.settings.get(key) != before:
                    raise AlbertError(
                        f"{self.name}: this run has another {key.replace('_', ' ')} ({_short(before)}, now "
                        f"{_short(self.settings.get(key))}); choose another --out, or start again with --force"
                    )
            self.result = record.get("result")
            if self.result is not None:
                note(f"{self.name} is finished already.")
            return
        elif any(path.name != LOCK and path.suffix != PARTIAL for path in self.path.iterdir()):
            raise AlbertError(f"{self.name}: the folder is not empty; choose another --out, or add --force")
        self._record({})

    def _clear(self) -> None:
        for name in _OWN_FILES:
            self.mirror.remove(self.path / name)
        for name in _OWN_FOLDERS:
            shutil.rmtree(self.path / name, ignore_errors=True)

    def _record(self, extra: dict[str, Any]) -> None:
        record = {"format_version": FORMAT_VERSION, "settings": self.settings, **extra}
        write_whole(self.path / RECORD, json_bytes(record))
        self.mirror.push()

    def save_checkpoint(self, arrays: dict[str, np.ndarray], state: dict[str, Any]) -> None:
        if self.chief:
            metadata = {"state": json.dumps({"format_version": FORMAT_VERSION, **state})}
            with replacing(self.path / CHECKPOINT) as partial:
                partial.write_bytes(safetensors.numpy.save(arrays, metadata))
            self.mirror.push()

    def load_checkpoint(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        path = self.path / CHECKPOINT
        if not path.exists():
            return None
        try:
            with safetensors.safe_open(path, "numpy") as file:
                state = json.loads(file.metadata()["state"])
                check_version(state, path)
                return {name: file.get_tensor(name) for name in file.keys()}, state  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise AlbertError(f"{path}: cut off or damaged ({error}); start again with --force") from None

    def close(self, result: dict[str, Any]) -> dict[str, Any]:
        """Records the result. A run that stopped early keeps its checkpoint, to go on from."""
        result = {"out": self.name, **result}
        if self.chief and result["finished"]:
            self._record({"result": result})
            self.mirror.remove(self.path / CHECKPOINT)
            shutil.rmtree(self.path / "work", ignore_errors=True)
        elif self.chief:
            self.mirror.push()
            note(f"Stopped at step {result['steps']:,}. The model is usable; the same command goes on.")
        return result


def _short(value: Any) -> str:
    return json.dumps(value)[:60]
