"""A run's folder: its settings, its checkpoint and, at the end, its result."""

import contextlib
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

from albert_tf.core.disk import PARTIAL, StrPath, json_bytes, read_json, replacing, same_fingerprint, write_whole
from albert_tf.core.errors import AlbertError, ResumableError, note
from albert_tf.schema.card import CARD, FORMAT_VERSION, check_version
from albert_tf.storage.hub import CONFIG, WEIGHTS
from albert_tf.training.execution import Devices
from albert_tf.training.remote import WORK, Mirror
from albert_tf.training.run_files import (
    CHECKPOINT,
    LOCK,
    LOG_FILES,
    LOGS,
    RECORD,
    clear_work,
    has_record,
    require_own_files,
)

FINGERPRINTS = ("data", "corpus", "start", "model")  # among the settings
RECIPE = 2  # of the defaults of `finetune` and `compress`; runs with the first have no such setting


class Run:
    """Use in `with`. Only the chief worker writes here; the others get a temporary `path`."""

    def __init__(self, out: StrPath, settings: dict[str, Any], devices: Devices, inputs: Iterable[object]) -> None:
        self.inputs = list(inputs)
        self.name, self.devices, self.chief = str(out), devices, devices.chief
        self.vocabulary = ""  # its hash, where the run makes one: a checkpoint fits no other
        self.settings = json.loads(json.dumps(settings))
        self.stored: dict[str, Any] = {}  # the settings that the folder had already
        self.mirror = Mirror(out)
        self.path = self.mirror.path
        self.result: dict[str, Any] | None = None

    def __enter__(self) -> "Run":
        if self.chief:
            try:
                self._claim()
            except (AlbertError, OSError) as error:
                self.devices.json_from_chief({"refusal": str(error)})  # or the others would wait for ever
                raise
        said = self.devices.json_from_chief({"stored": self.stored, "finished": self.result is not None})
        if "refusal" in said:
            raise AlbertError(f"the chief worker stopped: {said['refusal']}")
        if not self.chief:
            self.path, self.stored = Path(tempfile.mkdtemp()), said["stored"]
            self.result = {"out": self.name, "finished": True} if said["finished"] else None
        return self

    @property
    def has_first_recipe(self) -> bool:
        return bool(self.stored) and "recipe" not in self.stored

    def add_settings(self, settings: dict[str, Any]) -> None:
        """For those that are known only once the run is open. They too must be as they were."""
        settings = json.loads(json.dumps(settings))
        self._compare(settings)
        is_open = self.chief and self.result is None and not self.has_first_recipe
        if is_open and not settings.keys() <= self.settings.keys():
            self.settings = settings | self.settings
            self._record({})

    def _compare(self, settings: dict[str, Any]) -> None:
        for key, before in self.stored.items():
            now = settings.get(key, before)
            if not (same_fingerprint(before, now) if key in FINGERPRINTS else before == now):
                raise AlbertError(
                    f"{self.name}: this run has another {key.replace('_', ' ')} ({_short(before)}, now "
                    f"{_short(settings[key])}); choose another --out, or start again with --force"
                )

    @property
    def work(self) -> Path:
        """For what can be made again; it goes when the run is finished."""
        return self.path / WORK

    def _claim(self) -> None:
        if self.path.is_file():
            raise AlbertError(f"{self.name}: this is a file; --out must be a folder")
        if any(isinstance(each, Path) and each.resolve() == self.path.resolve() for each in self.inputs):
            raise AlbertError(f"{self.name}: this is an input, or the model to start from; choose another --out")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self._lock.acquire()
            self.mirror.pull()
            self._open()
        except filelock.Timeout:
            raise AlbertError(f"{self.name}: another process is training in this folder") from None
        except BaseException:
            self._unlock()
            raise

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self.chief:
            shutil.rmtree(self.path, ignore_errors=True)
            return
        is_users_fault = isinstance(error, AlbertError) and not isinstance(error, ResumableError)
        if is_users_fault and not self.stored and not (self.path / CHECKPOINT).exists():
            self._clear()  # nothing was learnt, so the corrected command needs no --force
        if error is None and self.result is not None:
            note(f"{self.name} is finished already.")
        self._unlock()

    def _unlock(self) -> None:
        with contextlib.suppress(OSError):  # Windows refuses while it is held, and there the release removes it
            (self.path / LOCK).unlink()
        self._lock.release()

    def _open(self) -> None:
        require_own_files(self.path, self.inputs)
        if self.devices.execution.force:
            self._clear()
        elif has_record(self.path):
            record = read_json(self.path / RECORD)
            check_version(record, self.path / RECORD)
            self.stored = record["settings"]
            self._compare(self.settings)
            self.settings = dict(self.stored)
            self.result = record.get("result")
            if self.result and not all((self.path / name).is_file() for name in (WEIGHTS, CONFIG)):
                raise AlbertError(
                    f"{self.name}: the run was finished, but its model is gone; train it again with --force"
                )
            return
        elif any(path.name != LOCK and path.suffix != PARTIAL for path in self.path.iterdir()):
            raise AlbertError(
                f"{self.name}: the folder is not empty; choose another --out, or add --force to write beside its files"
            )
        self._record({})

    def _clear(self) -> None:
        """Forgets the run. An earlier model stays until the new one replaces it."""
        clear_work(self.work)
        logs = list(self.path.glob(LOG_FILES))
        for path in (*logs, self.path / CHECKPOINT, self.path / RECORD):  # the record last: it shows whose the rest are
            self.mirror.remove(path)
        if logs and not any((self.path / LOGS).iterdir()):
            (self.path / LOGS).rmdir()
        if not (self.path / CARD).exists():
            self.mirror.remove(self.path / "loss.png")

    def _record(self, extra: dict[str, Any]) -> None:
        record = {"format_version": FORMAT_VERSION, "settings": self.settings, **extra}
        write_whole(self.path / RECORD, json_bytes(record))
        self.mirror.push()

    def save_checkpoint(self, arrays: dict[str, np.ndarray], state: dict[str, Any]) -> None:
        if self.chief:
            metadata = {"state": json.dumps({"format_version": FORMAT_VERSION, "vocabulary": self.vocabulary, **state})}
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
                if state["vocabulary"] != self.vocabulary:
                    raise AlbertError(f"{path}: made with another vocabulary; start again with --force")
                return {name: file.get_tensor(name) for name in file.keys()}, state  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise AlbertError(f"{path}: cut off or damaged ({error}); start again with --force") from None

    def close(self, result: dict[str, Any]) -> dict[str, Any]:
        """Records the result. A run that stopped early keeps its checkpoint, to resume from."""
        result = {"out": self.name, **result}
        if self.chief and result["finished"]:
            self._record({"result": result})
            self.mirror.remove(self.path / CHECKPOINT)
            clear_work(self.work)
        elif self.chief:
            self.mirror.push()
            note(f"Stopped at step {result['steps']:,}. The model is usable; the same command resumes it.")
        return result


def _short(value: Any) -> str:
    return json.dumps(value)[:60]
