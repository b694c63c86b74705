"""Writing a safetensors file."""

from pathlib import Path

import numpy as np

from albert_tf.core.disk import replacing
from albert_tf.core.errors import AlbertError, first_line


def stage_tensors(path: Path, scratch: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> Path:
    """Writes what is to become `path` into `scratch`, and returns it. As bytes, it would be in memory twice more."""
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
