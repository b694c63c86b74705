"""Sources whose rows name their own values: JSON, Parquet, rows in Python, and the files of chatbots."""

import re
from collections.abc import Iterator
from typing import Any, TypeGuard

from albert_tf.tables import binary, chatbots
from albert_tf.tables.annotations import accepted
from albert_tf.tables.columns import Wanted
from albert_tf.tables.rows import Records, Rows
from albert_tf.text.files import Opened

_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")


def is_text(file: Opened | Rows) -> TypeGuard[Opened]:
    return isinstance(file, Opened) and not file.magic.startswith((binary.PARQUET, *binary.WORKBOOK))


def read_records(file: Opened | Rows, wanted: Wanted) -> Records | None:
    """None for any other kind of file."""
    if isinstance(file, Rows):
        return accepted(file, read_items(file, wanted), wanted)
    if not is_text(file):
        return read_items(file, wanted) if file.magic.startswith(binary.PARQUET) else None
    if intents := chatbots.read_intents(file):
        return enumerate(intents, 1)
    if file.is_json:
        return accepted(file, file.json_records(), wanted)
    return _fasttext(file) if file.start.lstrip().startswith("__label__") else None


def read_items(file: Opened | Rows, wanted: Wanted | None = None) -> Iterator[tuple[int, Any]]:
    """Of rows in Python, Parquet, or else JSON of any shape."""
    if isinstance(file, Rows):
        return file.records([(*wanted.needed, "label")[:2], ("text", "text_b", "label")] if wanted else ())
    if file.magic.startswith(binary.PARQUET):
        return enumerate(binary.parquet_records(file, wanted or Wanted(numeric=True)), 1)
    return file.json_items()


def _fasttext(file: Opened) -> Records:
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            yield number, {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": _FASTTEXT_LABEL.findall(line)}
