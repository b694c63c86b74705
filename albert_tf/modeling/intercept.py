"""Observes or changes the inputs of layers, for calibration and pruning."""

import contextlib
from collections.abc import Iterator, Mapping

from albert_tf.modeling.layers import Function, Linear


@contextlib.contextmanager
def intercepting(changes: Mapping[Linear, Function]) -> Iterator[None]:
    """Passes each layer's input through that layer's function in `changes`, while the context is open."""

    def changed(call: Function, change: Function) -> Function:
        return lambda x: call(change(x))

    for layer, change in changes.items():
        layer.call = changed(layer.call, change)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for layer in changes:
            del layer.call
