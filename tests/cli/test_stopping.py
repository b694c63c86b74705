import signal

import numpy as np
import pytest
import tensorflow as tf

from albert_tf.core.stopping import unwind_on_signals


def converted_with_signals(numbers, finished):
    """The signals arrive in Python code that TensorFlow's C++ has called."""

    class Values:
        def __array__(self, *_, **__):
            while numbers:
                signal.raise_signal(numbers.pop())
            finished.append("callback")
            return np.ones(2)

    tf.constant(Values())
    finished.append("caller")


@pytest.mark.parametrize(("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
def test_a_signal_waits_for_tensorflow_to_return(number, error):
    finished, before = [], signal.getsignal(number)
    signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.default_int_handler)
    try:
        with pytest.raises(error), unwind_on_signals():
            converted_with_signals([number], finished)
    finally:
        signal.signal(number, before)
    assert set(finished) == {"callback"}
