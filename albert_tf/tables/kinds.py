"""Detects the kind of a file from its content, once for each file. Every reader uses this module."""

import enum
import re
import weakref
from typing import TypeGuard

from albert_tf.tables import binary
from albert_tf.tables.rows import Rows
from albert_tf.text.files import Opened

_NLU = re.compile(r"^nlu:[ \t]*(#.*)?$", re.MULTILINE)


class Kind(enum.Enum):
    ROWS = enum.auto()  # given in Python
    PARQUET = enum.auto()
    WORKBOOK = enum.auto()
    RASA_JSON = enum.auto()
    RASA_YAML = enum.auto()
    RASA_MARKDOWN = enum.auto()
    INTENTS_JSON = enum.auto()
    JSON = enum.auto()
    FASTTEXT = enum.auto()
    LINES = enum.auto()  # a table, CoNLL or a text on each line; `shapes` tells which

    @property
    def is_chatbots(self) -> bool:
        return self in (Kind.RASA_JSON, Kind.RASA_YAML, Kind.RASA_MARKDOWN, Kind.INTENTS_JSON)

    @property
    def has_records(self) -> bool:
        """Whether each row names its own values, so that the file has no header."""
        return self not in (Kind.WORKBOOK, Kind.LINES)


_KNOWN: weakref.WeakKeyDictionary[Opened, Kind] = weakref.WeakKeyDictionary()


def kind_of(file: Opened | Rows) -> Kind:
    if isinstance(file, Rows):
        return Kind.ROWS
    if file not in _KNOWN:
        _KNOWN[file] = _sniff(file)
    return _KNOWN[file]


def _sniff(file: Opened) -> Kind:
    if file.magic.startswith(binary.PARQUET):
        return Kind.PARQUET
    if file.magic.startswith(binary.WORKBOOK):
        return Kind.WORKBOOK
    if re.match(r'\s*\{\s*"rasa_nlu_data"', file.start):
        return Kind.RASA_JSON
    if re.match(r'\s*\{\s*"intents"\s*:\s*\[\s*\{', file.start):
        return Kind.INTENTS_JSON
    # In a YAML file, any number of stories may come first.
    if _NLU.search(file.start) or (file.suffix in (".yml", ".yaml") and any(map(_NLU.match, file.lines()))):
        return Kind.RASA_YAML
    if re.search(r"(?m)^## *intent:", file.start):
        return Kind.RASA_MARKDOWN
    if file.is_json:
        return Kind.JSON
    return Kind.FASTTEXT if re.match(r'\s*"?__label__', file.start) else Kind.LINES


def is_text(file: Opened | Rows) -> TypeGuard[Opened]:
    return kind_of(file) not in (Kind.ROWS, Kind.PARQUET, Kind.WORKBOOK)
