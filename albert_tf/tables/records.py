"""Sources whose rows name their own values: JSON, Parquet, rows in Python, and the files of chatbots."""

import re
from collections.abc import Iterator
from typing import Any

from albert_tf.tables import binary, chatbots
from albert_tf.tables.annotations import accepted
from albert_tf.tables.columns import Wanted
from albert_tf.tables.kinds import Kind, kind_of
from albert_tf.tables.rows import Records, Rows
from albert_tf.text.files import Opened

_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")


def read_records(file: Opened | Rows, wanted: Wanted) -> Records | None:
    """Returns the file's records, or None for a kind of file that has none."""
    kind = kind_of(file)
    if isinstance(file, Rows):
        return accepted(file, read_items(file, wanted), wanted)
    if kind is Kind.PARQUET:
        return read_items(file, wanted)
    if kind.is_chatbots:
        return chatbots.read_intents(file)
    if kind is Kind.JSON:
        return accepted(file, file.json_records(), wanted)
    return _fasttext(file) if kind is Kind.FASTTEXT else None


def read_items(file: Opened | Rows, wanted: Wanted | None = None) -> Iterator[tuple[int, Any]]:
    """Returns the numbered items of rows given in Python, of a Parquet file, or of JSON of any shape."""
    if isinstance(file, Rows):
        return file.records([(*wanted.needed, "label")[:2], ("text", "text_b", "label")] if wanted else ())
    if kind_of(file) is Kind.PARQUET:
        return enumerate(binary.parquet_records(file, wanted or Wanted(numeric=True)), 1)
    return file.json_items()


def _fasttext(file: Opened) -> Records:
    for number, line in enumerate(file.lines(), 1):
        if line.startswith('"__label__'):  # doccano writes the file as CSV, so a line with a comma is quoted
            line = line.strip()[1:].removesuffix('"').replace('""', '"')
        if line := line.partition("__comment__")[0].strip():
            yield number, {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": _FASTTEXT_LABEL.findall(line)}
