"""A run's request, which is what the user asks for, and its plan, which is decided once from the request."""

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
# The settings do not hold these options directly. They hold the result, such as a fingerprint or an architecture.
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
    found: dict[str, Any]  # facts that were found by reading the inputs, such as the columns
    task: Task | None = None
    examples: list[Example] = field(default_factory=list)

    def settings(self) -> dict[str, Any]:
        """Returns everything that must be unchanged for a run to resume."""
        names = [each.name for each in dataclasses.fields(self.options)]
        given = {name: getattr(self.options, name) for name in names if name not in FREE_OPTIONS | INDIRECT_OPTIONS}
        contents = {name: fingerprint(sources) if sources else None for name, sources in self.inputs.items()}
        return json.loads(json.dumps({"command": self.command, **given, **self.found, **contents}, default=float))

    def paths(self) -> dict[str, str | list[str] | None]:
        """Returns the paths of the labelled files, so that `export` can check a model on their examples."""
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
    """A run's decisions. Each command adds its own fields.

    The plan is stored in the run's folder. A resumed run reads it back, and the other workers get it from the chief.
    """

    recipe: Recipe


@dataclass(frozen=True, kw_only=True)
class RowsPlan(Plan):
    trained: tuple[int, ...]  # indices into the examples of --train
    held_out: tuple[int, ...]  # indices into the examples of --train
    uses_eval: bool  # whether the examples of --eval are scored, instead of held-out ones
