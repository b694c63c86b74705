"""The rows that a model was trained on, as short hashes, so that no later score counts them as new."""

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from albert_tf.core.disk import json_bytes, read_json_object
from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import FORMAT_VERSION, check_version
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import is_multilingual

TRAINED_ROWS = "trained_rows.json"
HASH = np.dtype("<u8")


@dataclass(frozen=True, eq=False)
class TrainedRows:
    """Its own, and those of the models that it started from. `complete` is false if one of them kept no record."""

    complete: bool = True
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, HASH))
    tokens: frozenset[str] = frozenset()  # of a multilingual vocabulary: those that several of the rows have

    def plus(self, task: Task, examples: list[Example]) -> "TrainedRows":
        hashes = np.union1d(self.hashes, _hashes(task, examples))
        return TrainedRows(self.complete, hashes, self.tokens | _repeated_tokens(task, examples))

    def unseen(self, task: Task, examples: list[Example]) -> list[bool]:
        if not len(self.hashes):
            return [True] * len(examples)
        return [not any(found) for found in np.isin(_hashes(task, examples), self.hashes)]

    def to_json(self) -> bytes:
        hashes = base64.b64encode(self.hashes.astype(HASH).tobytes()).decode()
        values = {"format_version": FORMAT_VERSION, "complete": self.complete, "hashes": hashes}
        return json_bytes(values | ({"tokens": sorted(self.tokens)} if self.tokens else {}))

    @classmethod
    def read(cls, path: Path) -> "TrainedRows":
        values = read_json_object(path)
        check_version(values, path)
        try:
            hashes = np.frombuffer(base64.b64decode(values["hashes"]), HASH)
            return cls(bool(values["complete"]), hashes, frozenset(map(str, values.get("tokens", ()))))
        except (KeyError, TypeError, ValueError):
            raise AlbertError(f"{path}: damaged; without this file the model opens, but forgets its rows") from None


def _repeated_tokens(task: Task, examples: list[Example]) -> set[str]:
    """A token of a single row is left out. It could give that row away, and without it the rows test as new ones do."""
    if not is_multilingual(task.tokenizer):
        return set()
    counts = Counter[int]()
    for example in {example.key: example for example in examples}.values():
        counts.update({id_ for part in task.scored_inputs(example) for row in task.rows(part) for id_ in row.ids})
    return set(task.tokenizer.tokens([id_ for id_, count in counts.items() if count > 1]))


def _hashes(task: Task, examples: list[Example]) -> np.ndarray:
    """[examples, 2]: of the token ids, which the model reads, and of the key, which outlasts a new vocabulary."""
    digests = []
    for example in examples:
        ids = [row.ids for part in task.scored_inputs(example) for row in task.rows(part)]
        digests += [hashlib.blake2b(ascii(each).encode(), digest_size=8).digest() for each in (ids, example.key)]
    return np.frombuffer(b"".join(digests), HASH).reshape(-1, 2)
