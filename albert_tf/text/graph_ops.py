"""Detects and imports tensorflow-text, which is optional because it has no Windows build."""

import importlib.util
from typing import Any

from albert_tf.core.errors import AlbertError


def uses_text_ops(saved_model: bytes) -> bool:
    return b"Sentencepiece" in saved_model or b"Wordpiece" in saved_model


def has_text_ops() -> bool:
    return importlib.util.find_spec("tensorflow_text") is not None


def import_text_ops() -> Any:
    if not has_text_ops():
        raise AlbertError("text inside a SavedModel needs tensorflow-text: install it, or export with --ids-only")
    import tensorflow_text

    return tensorflow_text
