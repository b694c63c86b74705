"""Writing a safetensors file."""

from pathlib import Path

import numpy as np

from albert_tf.core.disk import replacing
from albert_tf.core.errors import AlbertError, first_line


def stage_tensors(path: Path, scratch: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> Path:
    """Writes the tensors into `scratch` under the name of `path`, and returns the file that it wrote.

    It writes straight to disk, since making bytes first would hold two more copies in memory.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    staged = scratch / path.name
    with replacing(staged) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # the library leaves a file that only its owner can read
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise AlbertError(f"{path} cannot be written: {first_line(error)}") from None
        partial.chmod(mode)
    return staged
