"""What every export format defines."""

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
    """The defaults suit one file."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    quantizations: ClassVar[tuple[str, ...]]  # its default first
    switches: ClassVar[tuple[str, ...]] = ()  # those that it takes, of the options that only some formats take
    fixes_length: ClassVar[bool] = False  # of its inputs, unless --length is dynamic
    least_epsilon: ClassVar[float] = 0.0  # of the layer norms

    def target(self, out: Path, inputs: tuple[object, ...], force: bool) -> Callable[[Path], Path]:
        """Checks that `out` may be written. Returns what moves a written export there, and gives its path."""
        return OutputFile(out, "export", is_export, inputs, force).publish

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        raise NotImplementedError

    def after_check(self, path: Path, engine: Any, reference: Reference, form: Form) -> dict[str, Any]:
        """Its own last steps, with the export open in `engine`. Returns what they add to the result."""
        return {}
