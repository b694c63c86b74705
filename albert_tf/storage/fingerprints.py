"""Fingerprints that identify inputs by their content, wherever they are stored."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from albert_tf.tables.rows import Rows, Several, Source, each_of
from albert_tf.text.files import files_under

Sources = Sequence[Source | Several | None]


def files_of(sources: Sources) -> list[Path]:
    paths = [Path(source) for source in each_of(sources) if not isinstance(source, Rows)]
    return [file for path in paths for file in (files_under(path) if path.is_dir() else [path])]


def fingerprint(sources: Sources) -> str:
    digest = hashlib.sha256()
    for path in files_of(sources):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    for record in (record for rows in sources if isinstance(rows, Rows) for record in rows.plain()):
        digest.update(ascii(record).encode())
    return digest.hexdigest()[:16]
