"""Lines of progress on stderr for work that turns out to be long."""

import time

from albert_tf.core.errors import note

FIRST_LINE_AFTER, LINE_EVERY = 5.0, 20.0  # seconds


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Meter:
    """Counts the tokens that have been run, out of `total`."""

    def __init__(self, work: str, total: int) -> None:
        self.work, self.total, self.done = work, total, 0
        self.began = time.monotonic()
        self.next_line = self.began + FIRST_LINE_AFTER

    def advance(self, tokens: int) -> None:
        self.done += tokens
        now = time.monotonic()
        if now >= self.next_line and self.done < self.total:
            left = (now - self.began) * (self.total - self.done) / self.done
            note(f"{self.work}: {self.done / self.total:.0%}, about {duration(left)} left")
            self.next_line = now + LINE_EVERY
