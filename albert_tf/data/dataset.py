"""The tf.data pipeline over any source whose batch is a function of the step. No Python runs in it."""

import socket
import urllib.parse
from typing import Protocol

import tensorflow as tf

from albert_tf.core.errors import AlbertError

Batch = dict[str, tf.Tensor]
ENDLESS = 1 << 40  # steps

without_autograph = tf.autograph.experimental.do_not_convert  # AutoGraph only costs time where no `if` reads a tensor


class Batches(Protocol):
    @property
    def size(self) -> int: ...

    def dataset(self, start: int, stop: int, rows: range) -> tf.data.Dataset:
        """Returns the given `rows` of each step's batch, from step `start` up to `stop`."""


def step_dataset(
    batches: Batches, start: int, stop: int, parts: range, replicas: int, service: str | None = None
) -> tf.data.Dataset:
    """Returns a data set that gives, at each step, one batch for each replica in `parts`.

    `service` is the address of a tf.data dispatcher.
    """
    size = batches.size // replicas
    data = batches.dataset(start, stop, range(parts.start * size, parts.stop * size))
    if service:
        data = data.apply(tf.data.experimental.service.distribute("distributed_epoch", service))
    if len(parts) > 1:
        data = data.rebatch(size, drop_remainder=True)
    return without_autotuning(data.prefetch(2 * len(parts)))


def without_autotuning(data: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's autotuning.

    The tuner's thread can sleep through the end of an iterator, which then waits up to a minute for it. Without the
    tuner, a map with `AUTOTUNE` runs one call for each core, up to 16.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return data.with_options(options)


def checked_service(address: str) -> str:
    """Returns the dispatcher's full address, after checking that something answers there.

    TensorFlow would wait for ever for a dispatcher that is not there.
    """
    address = address if "://" in address else f"grpc://{address}"
    try:
        parts = urllib.parse.urlsplit(address)
        if not (parts.hostname and parts.port):
            raise ValueError("give HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise AlbertError(f"--data-service {address}: no dispatcher answers there: {error}") from None
    return address
