"""A teacher's outputs, computed once and kept on disk. `pretrain --teacher` and `compress` both learn from these."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.core.disk import naming
from albert_tf.core.errors import AlbertError, ResumableError, note
from albert_tf.data.samples import Extents, mapped_table
from albert_tf.runtime.progress import Meter

CHUNK = 4096  # examples whose outputs are in memory at once; a stopped run resumes after the last whole chunk


class TeacherCache:
    """A file of vectors that all have the same width. Example `i` has `sizes[i]` vectors.

    `read` runs the teacher on a slice of the examples, and returns their vectors. It is called only for the chunks that
    the file still lacks.
    """

    def __init__(
        self,
        path: Path,
        sizes: Sequence[int] | np.ndarray,
        width: int,
        dtype: type,
        read: Callable[[slice], np.ndarray],
    ) -> None:
        starts = np.cumsum([0, *sizes]) * width * np.dtype(dtype).itemsize  # each example's offset, in bytes
        stored = path.stat().st_size if path.exists() else 0
        if stored != starts[-1]:
            _require_room(path.parent, int(starts[-1]), stored)
            done = int(np.searchsorted(starts, stored, side="right") - 1) // CHUNK * CHUNK
            with Meter("The teacher", len(sizes), done).shown() as meter, naming(path), path.open("ab") as file:
                file.truncate(starts[done])
                for start in range(done, len(sizes), CHUNK):
                    file.write(read(slice(start, start + CHUNK)).astype(dtype).tobytes())
                    file.flush()
                    os.fsync(file.fileno())
                    meter.advance(min(CHUNK, len(sizes) - start))
        self.extents, self.width = Extents(sizes), width
        self.table = mapped_table(path, dtype, (int(np.sum(sizes)), width))

    def gather(self, examples: tf.Tensor, count: tf.Tensor | int) -> tf.Tensor:
        """Returns [*examples.shape, count, width] in float32, with zeros after each example's last vector."""
        places, is_real = self.extents.places(examples, count)
        return tf.where(is_real[..., None], tf.cast(tf.gather(self.table.value(), places), tf.float32), 0.0)


def require_finite(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise AlbertError("the teacher's outputs are not finite; try --precision float32")
    return outputs


def _require_room(work: Path, needed: int, stored: int) -> None:
    note(f"The teacher reads the examples once. Its outputs need {needed / 1e6:,.0f} MB in {work}, until the run ends")
    work.mkdir(exist_ok=True)
    if (free := shutil.disk_usage(work).free) < needed - stored:
        message = f"{work}: the teacher's outputs need {needed / 1e6:,.0f} MB, and only {free / 1e6:,.0f} MB are free"
        if stored:
            raise ResumableError(f"{message}; make room, and the same command resumes")
        raise AlbertError(f"{message}; make room, choose another --out, or train on less text")
