"""The files in a run's folder, and the checks that a run wrote them."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from albert_tf.core.disk import PARTIAL, has_json_keys, write_whole
from albert_tf.core.outputs import require_replaceable
from albert_tf.data.fixed_corpus import EXAMPLES
from albert_tf.data.prepare import written_files
from albert_tf.schema.card import CARD
from albert_tf.storage.folder import GATE_FILE
from albert_tf.storage.hub import CONFIG, WEIGHTS
from albert_tf.storage.remote import WORK
from albert_tf.storage.trained_rows import TRAINED_ROWS
from albert_tf.text.loading import VOCABULARY, WRITTEN_FILES

RECORD, PLAN, CHECKPOINT, LOCK = "run.json", "plan.json", "checkpoint.safetensors", ".albert_tf.lock"
LOGS, LOG_FILES = "logs", "logs/events.out.tfevents.*"
MODEL_FILES = (WEIGHTS, GATE_FILE, TRAINED_ROWS, *WRITTEN_FILES, "loss.png", "tradeoff.png")
IGNORE_FILE = ".gitignore"
TEACHER_TARGETS = "teacher"
# The work folder holds these files, and also any corpus that `pretrain` prepares.
WORK_FILES = (TEACHER_TARGETS, "teacher.tflite", "student.tflite", EXAMPLES)


def has_record(folder: Path) -> bool:
    return has_json_keys(folder / RECORD, "format_version", "settings")


def require_own_files(folder: Path, inputs: Iterable[object]) -> None:
    """Refuses a folder in which a run would remove or replace a file that no run wrote."""
    is_run, is_model = has_record(folder), has_json_keys(folder / CARD, "format_version", "task")
    owned = dict.fromkeys((RECORD, PLAN, CHECKPOINT, WORK), is_run) | dict.fromkeys(MODEL_FILES, is_run or is_model)
    owned[CARD] = is_model
    owned[CONFIG] = (is_run or is_model) and has_json_keys(folder / CONFIG, "model_type", "max_position_embeddings")
    owned |= {str(path.relative_to(folder)): is_run or is_model for path in folder.glob(LOG_FILES)}
    if (folder / LOGS).is_file():
        owned[LOGS] = False
    given = list(inputs)
    for name, is_ours in owned.items():
        require_replaceable(folder / name, is_ours, given, "albert-tf")


def keep_records_private(folder: Path) -> None:
    """Writes a .gitignore, so that Git and hub uploads leave out the files that reveal the training data.

    An existing .gitignore is left unchanged.
    """
    if not (folder / IGNORE_FILE).exists():
        names = "".join(f"/{name}\n" for name in (TRAINED_ROWS, RECORD, PLAN))
        write_whole(folder / IGNORE_FILE, f"# These tell of the training rows and files.\n{names}".encode())


def clear_work(work: Path) -> None:
    """Removes a run's work files. They are removed by name, so that any other file in the folder stays."""
    own = {*written_files(work), *(work / name for name in (VOCABULARY, *WORK_FILES))}
    own.update(work.glob(f"{TEACHER_TARGETS}-*"))
    for path in own:
        for name in (path, path.with_name(path.name + PARTIAL)):
            with contextlib.suppress(OSError):  # Windows cannot remove a file that is still memory-mapped
                name.unlink()
    with contextlib.suppress(OSError):
        work.rmdir()
