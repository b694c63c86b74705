"""What a user asks of a run, and what the run decides, once, from that."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from albert_tf.options.shared import Execution, Trains
from albert_tf.storage.fingerprints import Sources, fingerprint
from albert_tf.tables.rows import each_of
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

FREE_OPTIONS = {
    *Execution.__dataclass_fields__,
    "out",
    "max_drop",
    "held_out_pairs",
    "data_service",
    "float16",
    "callbacks",
}
# The settings hold what these come to: a fingerprint, or an architecture.
INDIRECT_OPTIONS = {
    "train",
    "eval",
    "unlabelled",
    "labels",
    "corpus",
    "preset",
    "architecture",
    "cased",
    "keep_accents",
}


@dataclass(frozen=True)
class Request:
    command: str
    options: Trains
    out: Any  # a path, or a remote address
    inputs: Mapping[str, Sources]
    found: dict[str, Any]  # what reading showed, such as the columns
    task: Task | None = None
    examples: list[Example] = field(default_factory=list)

    def settings(self) -> dict[str, Any]:
        """All that must be the same for a run to resume."""
        names = [each.name for each in dataclasses.fields(self.options)]
        given = {name: getattr(self.options, name) for name in names if name not in FREE_OPTIONS | INDIRECT_OPTIONS}
        contents = {name: fingerprint(sources) if sources else None for name, sources in self.inputs.items()}
        return json.loads(json.dumps({"command": self.command, **given, **self.found, **contents}, default=float))

    def paths(self) -> dict[str, str | list[str] | None]:
        """Where the labelled files lie, so that `export` can check on them."""
        found: dict[str, str | list[str] | None] = {}
        for name, source in zip(("train", "eval"), self.inputs.get("data", ()), strict=False):
            paths = [str(path.resolve()) for path in each_of([source]) if isinstance(path, Path)]
            found[name] = paths if len(paths) > 1 else next(iter(paths), None)
        return found

    def rows(self, indices: Sequence[int]) -> list[Example]:
        return [self.examples[index] for index in indices]


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    warmup_steps: int
    optimizer: str = "adamw"
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Stored in the run's folder, and read back on a resume and by other workers. Each command adds its fields."""

    recipe: Recipe


@dataclass(frozen=True, kw_only=True)
class RowsPlan(Plan):
    trained: tuple[int, ...]  # places among the rows of --train
    held_out: tuple[int, ...]  # likewise
    uses_eval: bool  # whether the rows of --eval are scored, in place of held-out ones
