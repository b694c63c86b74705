"""tensorflow-text, which has no Windows build and must match TensorFlow's minor version."""

import importlib.util
from typing import Any

from albert_tf.core.errors import AlbertError


def uses_text_ops(saved_model: bytes) -> bool:
    return b"Sentencepiece" in saved_model or b"Wordpiece" in saved_model


def has_text_ops() -> bool:
    return importlib.util.find_spec("tensorflow_text") is not None


def import_text_ops() -> Any:
    from importlib import metadata

    import tensorflow as tf

    minor = ".".join(tf.__version__.split(".")[:2])
    try:
        installed = metadata.version("tensorflow-text")
    except metadata.PackageNotFoundError:
        installed = "none"
    if not installed.startswith(f"{minor}."):
        raise AlbertError(
            f"text inside a SavedModel needs tensorflow-text {minor} beside TensorFlow {tf.__version__}, and "
            f"{installed} is installed: pip install 'tensorflow-text=={minor}.*', or export with --ids-only"
        )
    import tensorflow_text

    return tensorflow_text
