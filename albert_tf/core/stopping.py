"""How a command stops: SIGTERM and Ctrl-C unwind the stack, which stops workers and removes scratch files."""

import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

_DEFAULTS: dict[int, Any] = {signal.SIGTERM: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}
_DEFERRED: list[threading.Event] = []


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Yields an event that the first signal sets, so that the work can stop at a safe point.

    A second signal unwinds the stack as usual.
    """
    _DEFERRED.append(asked := threading.Event())
    try:
        yield asked
    finally:
        _DEFERRED.remove(asked)


@contextlib.contextmanager
def unwind_on_signals() -> Iterator[None]:
    """Makes SIGTERM and Ctrl-C unwind the stack.

    Only the command line calls this. A signal that the shell has set to be ignored stays ignored.
    """
    taken = [number for number, usual in _DEFAULTS.items() if signal.getsignal(number) == usual]
    for number in taken:
        signal.signal(number, _unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, _DEFAULTS[number])


def _unwind(number: int, frame: FrameType | None) -> None:
    """Handles a signal by raising an exception.

    TensorFlow's C++ crashes if Python code that it calls raises. So the first signal waits until TensorFlow returns.
    """
    if _DEFERRED and not _DEFERRED[-1].is_set():
        _DEFERRED[-1].set()
        return

    def stop(*_: object) -> NoReturn:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    stack = [each for each, _ in traceback.walk_stack(frame)]
    callers = [each.f_back for each in stack if each.f_globals.get("__name__", "").startswith("tensorflow.")]
    caller = callers[-1] if callers else None
    if caller is None or caller.f_trace is not None:
        stop()
    caller.f_trace = stop  # runs before the caller's next line
    sys.settrace(lambda *_: None)
