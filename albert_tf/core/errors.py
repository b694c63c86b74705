"""What we tell the user: errors that stop a command, and notes on stderr."""

import math
import numbers
import re
import sys


class AlbertError(Exception):
    """A problem that the user can fix; the message is one line that names the cause."""


class ResumableError(AlbertError):
    """An error that the run's settings did not cause. The run's work so far is kept."""


_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def for_terminal(text: str) -> str:
    """Escapes control characters, so that users' text cannot control the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(message: str) -> None:
    print(for_terminal(message), file=sys.stderr, flush=True)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def tensorflow_cause(error: BaseException) -> str:
    """Returns the cause of a TensorFlow error, without the node names and stack traces around it."""
    known = re.search(
        r"No space left on device|File too large|Permission denied|Read less bytes than requested", str(error)
    )
    return known[0] if known else first_line(error).split("}} ")[-1][:300]


def require_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, numbers.Real) and 0 < value < math.inf):
            raise AlbertError(f"--{name.replace('_', '-')} must be above 0, not {value!r:.40}")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise AlbertError(f"{name} is {value!r}; it must be one of {', '.join(map(str, choices))}")
