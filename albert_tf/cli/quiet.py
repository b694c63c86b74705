"""Keeps the logs of TensorFlow, LiteRT and the converters off the terminal, unless TF_CPP_MIN_LOG_LEVEL is 0."""

import logging
import os
import sys


def discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def hide_library_logs() -> None:
    """For the rest of the process. C++ writes straight to descriptor 2, so Python's messages move to a copy of it."""
    original = sys.__stderr__
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0" or original is None or sys.stderr is not original:
        return
    logging.disable(logging.WARNING)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=original.encoding, errors="backslashreplace")
    discard(2)
