"""The rows that a model was trained on, as short hashes, so that no later score counts them as new."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from albert_tf.core.disk import json_bytes, read_json_object
from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import FORMAT_VERSION, check_version
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import label_key
from albert_tf.tasks.scoring.repeats import identities
from albert_tf.text.languages import alphabets_of, is_multilingual

TRAINED_ROWS = "trained_rows.json"
HASH = np.dtype("<u8")


@dataclass(frozen=True, eq=False)
class TrainedRows:
    """The training rows of a model, and of the models that it started from.

    `complete` is false if one of those models kept no record.
    """

    complete: bool = True
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, HASH))
    alphabets: frozenset[str] = frozenset()  # the alphabets of the rows, if the vocabulary is multilingual

    def plus(self, task: Task, examples: list[Example]) -> "TrainedRows":
        hashes = np.union1d(self.hashes, _hashes(_identities(task, examples)))
        return TrainedRows(self.complete, hashes, self.alphabets | _alphabets(task, examples))

    def unseen(self, task: Task, examples: list[Example]) -> list[bool]:
        if not len(self.hashes):
            return [True] * len(examples)
        # A text may have been read without its label, and earlier releases stored its bare form alone.
        own = zip(_identities(task, examples), examples, strict=True)
        asked = [(*found, ("labelled", example.key, ()), example.bare_texts) for found, example in own]
        return [not any(found) for found in np.isin(_hashes(asked), self.hashes)]

    def had_labels(self, task: Task, texts: list[Example]) -> list[bool]:
        """Returns whether each text was trained on with one of the task's labels, rather than as unlabelled text."""
        found, labels = [not is_new for is_new in self.unseen(task, texts)], list(map(label_key, task.card.labels))
        known = set(self.hashes.tolist())
        for place in np.flatnonzero(found):
            key = texts[place].key
            found[place] = not known.isdisjoint(_hashes([tuple(("labelled", key, (x,)) for x in labels)])[0].tolist())
        return found

    def to_json(self) -> bytes:
        hashes = base64.b64encode(self.hashes.astype(HASH).tobytes()).decode()
        values = {"format_version": FORMAT_VERSION, "complete": self.complete, "hashes": hashes}
        return json_bytes(values | ({"alphabets": sorted(self.alphabets)} if self.alphabets else {}))

    @classmethod
    def read(cls, path: Path) -> "TrainedRows":
        values = read_json_object(path)
        check_version(values, path)
        try:
            hashes = np.frombuffer(base64.b64decode(values["hashes"]), HASH)
            alphabets = values.get("alphabets") or alphabets_of(values.get("tokens", ()))  # release 0.2.0 listed tokens
            return cls(bool(values["complete"]), hashes, frozenset(map(str, alphabets)))
        except (KeyError, TypeError, ValueError):
            raise AlbertError(f"{path}: damaged; without this file the model opens, but forgets its rows") from None


def _alphabets(task: Task, examples: list[Example]) -> set[str]:
    tokenizer = task.tokenizer
    if not is_multilingual(tokenizer):
        return set()
    used = {id_ for example in examples for row in _token_ids(task, example) for id_ in row}
    return alphabets_of(tokenizer.tokens(list(used - set(tokenizer.special))))


def _token_ids(task: Task, example: Example) -> list[list[int]]:
    return [row.ids for part in task.scored_inputs(example) for row in task.rows(part)]


def _identities(task: Task, examples: list[Example]) -> list[tuple[object, ...]]:
    """Returns each example's identities: the two from `tasks.scoring.repeats`, and its token ids.

    The ids are all that the model reads of a row. Ids that include an unknown token are not used, since all texts that
    the vocabulary cannot read look alike.
    """
    found: list[tuple[object, ...]] = []
    for example, own in zip(examples, identities(task, examples), strict=True):
        ids = _token_ids(task, example)
        found.append((*own, own[0] if any(task.tokenizer.special.unk in row for row in ids) else ids))
    return found


def _hashes(rows: Sequence[tuple[object, ...]]) -> np.ndarray:
    """Returns the hash of each identity, as [rows, identities]."""
    digests = (hashlib.blake2b(ascii(each).encode(), digest_size=8).digest() for row in rows for each in row)
    return np.frombuffer(b"".join(digests), HASH).reshape(len(rows), len(rows[0]) if rows else 0)
