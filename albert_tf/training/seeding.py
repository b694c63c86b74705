"""Seeded first weights that leave the caller's own random numbers as they were."""

import contextlib
import random
from collections.abc import Iterator


@contextlib.contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Keras's initializers take their seeds from Python's `random`, so no other generator needs one."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
