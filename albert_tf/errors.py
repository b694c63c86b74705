"""What we tell the user: errors that stop a command, and notes on stderr."""

import contextlib
import logging
import sys
from collections.abc import Iterator


class AlbertError(Exception):
    """A problem that the user can fix; the message is one line that names the cause."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def quiet_logging() -> Iterator[None]:
    """Around library calls that log warnings on which the user cannot act."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < float("inf"):
            raise AlbertError(f"--{name.replace('_', '-')} must be above 0, not {value}")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise AlbertError(f"{name} is {value!r}; it must be one of {', '.join(map(str, choices))}")
