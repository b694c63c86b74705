"""TensorFlow and LiteRT log from C++, straight to descriptor 2. That goes to a file, which a crash names.

Set TF_CPP_MIN_LOG_LEVEL to 0 to see those lines as they come.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from albert_tf.core.errors import AlbertError, note

LEVEL = "TF_CPP_MIN_LOG_LEVEL"

# A process that crashes can print nothing, so this one waits beside it for a word that all is well.
_WATCHER = """\
import sys
if not sys.stdin.read():
    print("Error: albert-tf crashed or was killed; its native messages are in", sys.argv[1], file=sys.stderr)
    print(*open(sys.argv[1], errors="replace").readlines()[-5:], sep="", end="", file=sys.stderr)
"""


class _Redirection:
    """There is one for the process, however many calls and threads are inside it."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.log: Path | None = None
        self.is_kept = False
        self.terminal: TextIO | None = None  # never closed, as libraries' log handlers hold on to it

    def start(self) -> None:
        descriptor, name = tempfile.mkstemp(prefix="albert-tf-", suffix=".log")
        self.log, self.is_kept, self.before = Path(name), False, sys.stderr
        command = [sys.executable, "-I", "-S", "-c", _WATCHER, name]
        self.watcher = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        if self.terminal is None:
            encoding = getattr(sys.__stderr__, "encoding", None)
            self.terminal = open(os.dup(2), "w", buffering=1, encoding=encoding, errors="backslashreplace")  # noqa: SIM115
        os.dup2(2, self.terminal.fileno(), inheritable=False)
        os.dup2(descriptor, 2)
        os.close(descriptor)
        if sys.stderr is sys.__stderr__:
            sys.stderr = self.terminal

    def stop(self) -> None:
        assert self.terminal and self.log
        os.dup2(self.terminal.fileno(), 2)
        if sys.stderr is self.terminal:
            sys.stderr = self.before
        self.watcher.communicate(b"done")
        if not self.is_kept:
            with contextlib.suppress(OSError):
                self.log.unlink()
        self.log = None


_REDIRECTION = _Redirection()


def kept_log() -> Path | None:
    """The log, if there is one. It is then not removed at the end."""
    _REDIRECTION.is_kept = True
    return _REDIRECTION.log


@contextlib.contextmanager
def native_logs_kept_aside() -> Iterator[None]:
    # Warnings are logged too, as they say why a GPU was not found.
    if os.environ.setdefault(LEVEL, "1") == "0" or not sys.executable or sys.__stderr__ is None:
        yield
        return
    with _REDIRECTION.lock:
        if not _REDIRECTION.users:
            _REDIRECTION.start()
        _REDIRECTION.users += 1
    try:
        yield
    except (AlbertError, OSError, ImportError):
        raise
    except Exception:
        log = _REDIRECTION.log
        if log and log.stat().st_size and not _REDIRECTION.is_kept:
            note(f"The native messages are in {kept_log()}")
        raise
    finally:
        with _REDIRECTION.lock:
            _REDIRECTION.users -= 1
            if not _REDIRECTION.users:
                _REDIRECTION.stop()
