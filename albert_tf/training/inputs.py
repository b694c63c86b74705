"""Checks, fingerprints and samples that the training commands share."""

import hashlib
from pathlib import Path

from albert_tf.disk import StrPath, fingerprint
from albert_tf.errors import AlbertError, note
from albert_tf.folder import ModelFolder
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.tasks.rows import Rows, Source
from albert_tf.text.files import files_under


def checked_length(length: int | None, default: int, limit: int) -> int:
    if length is not None and not MIN_LENGTH <= length <= limit:
        raise AlbertError(f"--length must be from {MIN_LENGTH} to {limit} for this model, not {length}")
    return length or min(default, limit)


def refuse_overwriting(source: ModelFolder, out: StrPath) -> None:
    if Path(out).resolve() == source.path.resolve():
        raise AlbertError(f"{out}: this is the model to start from; choose another --out")


def data_fingerprint(*sources: StrPath | Source | None) -> str:
    paths = [Path(source) for source in sources if source and not isinstance(source, Rows)]
    found = fingerprint(file for path in paths for file in (files_under(path) if path.is_dir() else [path]))
    for rows in (source for source in sources if isinstance(source, Rows)):
        digest = hashlib.sha256(found.encode())
        for record in rows.plain():
            digest.update(ascii(record).encode())
        found = digest.hexdigest()[:16]
    return found


def make_samples(task: Task, examples: list[Example]) -> list[Sample]:
    made = [task.samples(example) for example in examples]
    if cut := sum(any(row.truncated for sample in group for row in sample.rows) for group in made):
        note(f"{cut:,} of {len(examples):,} training examples are truncated to {task.length} pieces (--length)")
    return [sample for group in made for sample in group]
