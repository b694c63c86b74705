"""A run's folder: its settings, its plan, its checkpoint and, at the end, its result."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
import msgspec
import numpy as np
import safetensors

from albert_tf.core.disk import PARTIAL, json_bytes, read_json, remove_scratch_folders, write_whole
from albert_tf.core.errors import AlbertError, ResumableError, note
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import read_weights
from albert_tf.schema.card import CARD, FORMAT_VERSION, check_version
from albert_tf.storage import migrate
from albert_tf.storage.folder import write_folder
from albert_tf.storage.hub import CONFIG, WEIGHTS
from albert_tf.storage.remote import WORK, Mirror
from albert_tf.storage.tensor_file import stage_tensors
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tables.rows import each_of
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training import run_files
from albert_tf.training.execution import Devices
from albert_tf.training.plan import Plan, Request
from albert_tf.training.run_files import CHECKPOINT, IGNORE_FILE, LOCK, LOG_FILES, LOGS, PLAN, RECORD

RUN_VERSION = 2
STAGING = f".checkpoint{PARTIAL}"  # the name is fixed, so that the leftovers of a killed run can be found
OwnPlan = TypeVar("OwnPlan", bound=Plan)


@contextlib.contextmanager
def open_run(
    request: Request, devices: Devices, kind: type[OwnPlan], decide: Callable[[], OwnPlan]
) -> Iterator["Run[OwnPlan]"]:
    """Opens the run's folder on the chief, and yields the run on every worker.

    A finished run has its `result`. Any other run has its `plan`, which is the stored plan or one that the chief
    decides.
    """
    run = Run[OwnPlan](request, devices.chief)
    with contextlib.ExitStack() as stack:
        said: dict[str, Any] = {}
        try:
            if devices.chief:
                stack.enter_context(run.claimed())
                said = {"result": run.result} if run.result else {"plan": run.stored_plan(decide)}
        except (AlbertError, OSError) as error:
            devices.json_from_chief({"refusal": str(error)})  # or the other workers would wait for ever
            raise
        said = devices.json_from_chief(said)
        if "refusal" in said:
            raise AlbertError(f"the chief worker stopped: {said['refusal']}")
        if not devices.chief:
            run.path, run.result = Path(tempfile.mkdtemp()), said.get("result")
            stack.callback(shutil.rmtree, run.path, ignore_errors=True)
        if run.result:
            note(f"{run.name} is finished already.")
        else:
            try:
                run.plan = msgspec.convert(said["plan"], kind)
            except msgspec.ValidationError as error:
                raise AlbertError(f"{run.path / PLAN}: damaged ({error}); start again with --force") from None
        yield run


class Run(Generic[OwnPlan]):
    """A run's folder. Only the chief worker writes to it, and the other workers get a temporary `path`."""

    plan: OwnPlan

    def __init__(self, request: Request, chief: bool) -> None:
        self.request, self.name, self.chief = request, str(request.out), chief
        self.settings, self.mirror = request.settings(), Mirror(request.out)
        self.path = self.mirror.path
        self.vocabulary = ""  # the hash of the vocabulary, if the run makes one; a checkpoint fits only that vocabulary
        self.result: dict[str, Any] | None = None
        self.is_new = self.replaces_run = False

    @property
    def work(self) -> Path:
        """The folder for files that can be made again. They are removed when the run finishes."""
        return self.path / WORK

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        inputs = [
            source
            for sources in self.request.inputs.values()
            for source in each_of(sources)
            if isinstance(source, Path)
        ]
        if self.path.is_file():
            raise AlbertError(f"{self.name}: this is a file; --out must be a folder")
        if self.path.resolve() in {
            (each.parent if each.suffix == ".safetensors" else each).resolve() for each in inputs
        }:
            raise AlbertError(f"{self.name}: this is an input, or the model to start from; choose another --out")
        is_made_here = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise AlbertError(f"{self.name}: another process is training in this folder") from None
        try:
            self.mirror.pull()
            run_files.require_own_files(self.path, inputs)
            self.is_new = self._open()
            remove_scratch_folders(self.path)
            yield
        except AlbertError as error:
            if self.is_new and not isinstance(error, ResumableError) and not (self.path / CHECKPOINT).exists():
                self._clear()  # nothing was learnt, so the corrected command needs no --force
            raise
        finally:
            shutil.rmtree(self.path / STAGING, ignore_errors=True)
            # Windows cannot remove a lock file that is held. There, releasing the lock removes the file.
            with contextlib.suppress(OSError):
                (self.path / LOCK).unlink()
            lock.release()
            if is_made_here and not any(self.path.iterdir()):  # the run was refused
                self.path.rmdir()

    def _open(self) -> bool:
        """Returns whether the run is a new one."""
        if self.request.options.force and run_files.has_record(self.path):
            # The old run is cleared only when the new plan is made, since the new run may be refused until then.
            self.replaces_run = True
            return False
        if self.request.options.force:
            self._clear()
        elif run_files.has_record(self.path):
            self._resume(read_json(self.path / RECORD))
            return False
        elif any(path.name not in (LOCK, IGNORE_FILE) and path.suffix != PARTIAL for path in self.path.iterdir()):
            raise AlbertError(
                f"{self.name}: the folder is not empty; choose another --out, or add --force to write beside its files"
            )
        self._record({})
        return True

    def _resume(self, record: dict[str, Any]) -> None:
        request, stored, converted = self.request, record["settings"], None
        if migrate.is_earlier(record):
            stored, converted = migrate.run(stored, self.settings, request.inputs, request.task, request.examples)
        elif record["format_version"] != RUN_VERSION:
            raise AlbertError(f"{self.path / RECORD}: its format version is not known, so upgrade albert-tf")
        for key, now in sorted(self.settings.items(), key=lambda item: item[0] not in request.inputs):
            if stored.get(key) != now:
                change = _change(key, stored.get(key), now, key in request.inputs)
                raise AlbertError(f"{self.name}: {change}; choose another --out, or start again with --force")
        self.result = record.get("result") and {"out": self.name} | migrate.stored_result(record["result"])
        if self.result and not all((self.path / name).is_file() for name in (WEIGHTS, CONFIG)):
            raise AlbertError(f"{self.name}: the run was finished, but its model is gone; train it again with --force")
        if converted and not self.result:
            write_whole(self.path / PLAN, msgspec.json.encode(converted))
            self._record({})

    def stored_plan(self, decide: Callable[[], OwnPlan]) -> Any:
        if self.replaces_run or not (self.path / PLAN).exists():
            plan = msgspec.json.encode(decide())
            if self.replaces_run:
                self._clear()
                self._record({})
                self.is_new = True
            write_whole(self.path / PLAN, plan)
            self.mirror.push()
        return migrate.stored_plan(read_json(self.path / PLAN))

    def start_again(self, plan: OwnPlan) -> None:
        """Starts the run again with another plan. If this call is cut off half way, the earlier plan runs again."""
        self.plan = plan
        if self.chief:
            self.mirror.remove(self.path / CHECKPOINT)
            write_whole(self.path / PLAN, msgspec.json.encode(plan))
            self.mirror.push()

    def _clear(self) -> None:
        """Removes the run's record, plan, checkpoint, logs and work files. An earlier model stays until replaced."""
        run_files.clear_work(self.work)
        logs = list(self.path.glob(LOG_FILES))
        for path in (*logs, *(self.path / name for name in (CHECKPOINT, PLAN, RECORD))):
            self.mirror.remove(path)  # the record goes last, since it shows that the other files are a run's
        if logs and not any((self.path / LOGS).iterdir()):
            (self.path / LOGS).rmdir()
        if not (self.path / CARD).exists():
            self.mirror.remove(self.path / "loss.png")

    def _record(self, extra: dict[str, Any]) -> None:
        inputs = {name: _seen_from(self.path, paths) for name, paths in self.request.paths().items()}
        record = {"format_version": RUN_VERSION, "settings": self.settings, "inputs": inputs, **extra}
        write_whole(self.path / RECORD, json_bytes(record))
        self.mirror.push()

    def save_checkpoint(self, arrays: dict[str, np.ndarray], state: dict[str, Any]) -> None:
        if self.chief:
            metadata = {"state": json.dumps({"format_version": FORMAT_VERSION, "vocabulary": self.vocabulary, **state})}
            stage_tensors(self.path / CHECKPOINT, self.path / STAGING, arrays, metadata).replace(self.path / CHECKPOINT)
            self.mirror.push()

    def load_checkpoint(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        path = self.path / CHECKPOINT
        if not path.exists():
            return None
        try:
            with safetensors.safe_open(path, "numpy") as file:
                state = migrate.checkpoint_state(json.loads(file.metadata()["state"]))
                check_version(state, path)
                if state["vocabulary"] != self.vocabulary:
                    raise AlbertError(f"{path}: made with another vocabulary; start again with --force")
                return {name: file.get_tensor(name) for name in file.keys()}, state  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise AlbertError(f"{path}: cut off or damaged ({error}); start again with --force") from None

    def save_model(self, model: TaskModel, tokenizer: Tokenizer, rows: TrainedRows, float16: bool = False) -> None:
        weights = read_weights(model)
        if float16:
            weights = {name: value.astype(np.float16) for name, value in weights.items()}
        write_folder(self.path, model.config, model.card, weights, tokenizer, rows)
        if len(rows.hashes):
            run_files.keep_records_private(self.path)

    def close(self, result: dict[str, Any]) -> dict[str, Any]:
        """Records the result. A run that stopped early keeps its checkpoint, to resume from."""
        if self.chief and result["finished"]:
            self._record({"result": result})
            self.mirror.remove(self.path / CHECKPOINT)
            run_files.clear_work(self.work)
        elif self.chief:
            self.mirror.push()
            note(f"Stopped at step {result['steps']:,}. The model is usable; the same command resumes it.")
        return {"out": self.name, **result}


def _seen_from(folder: Path, paths: str | list[str] | None) -> Any:
    """Returns the paths relative to `folder`. They reveal nothing of the machine, and survive moving the project."""
    if isinstance(paths, list):
        return [_seen_from(folder, path) for path in paths]
    try:
        return paths and Path(os.path.relpath(paths, folder.resolve())).as_posix()
    except ValueError:  # on Windows, the path is on another drive
        return None


def _change(key: str, before: Any, now: Any, is_input: bool) -> str:
    name = key.replace("_", " ")
    if is_input and before and now:
        name = "data file" if key == "data" else name
        return f"this run has another {name}: a file has changed since it began, or another one is given"
    if (
        isinstance(before, list)
        and isinstance(now, list)
        and (differing := [x for x in before + now if (x in before) != (x in now)])
    ):
        return f"this run has another {name} (they differ in {_short(differing)})"
    return f"this run has another {name} ({_short(before)}, now {_short(now)})"


def _short(value: Any) -> str:
    return "not given" if value is None else json.dumps(value)[:60]
