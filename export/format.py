"""The base class of the export formats."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from albert_tf.export.check.verify import Reference
from albert_tf.export.graph import Form

from albert_tf.core.outputs import OutputFile
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.engines import is_export
from albert_tf.tasks.base import Task


class Format:
    """An export format. The default methods suit a format that is a single file."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    quantizations: ClassVar[tuple[str, ...]]  # the first is the default
    switches: ClassVar[tuple[str, ...]] = ()  # the format-specific options that this format takes
    fixes_length: ClassVar[bool] = False  # whether the inputs have a fixed length, unless --length is dynamic
    least_epsilon: ClassVar[float] = 0.0  # the smallest epsilon that the layer norms may have

    def target(self, out: Path, inputs: tuple[object, ...], force: bool) -> Callable[[Path], Path]:
        """Checks that `out` may be written. Returns a function that moves an export there and returns its path."""
        return OutputFile(out, "export", is_export, inputs, force).publish

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        raise NotImplementedError

    def after_check(self, path: Path, engine: Any, reference: Reference, form: Form) -> dict[str, Any]:
        """Runs the format's own last steps, with the export open in `engine`. Returns entries for the result."""
        return {}
