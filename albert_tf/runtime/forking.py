"""TensorFlow's threads do not survive a fork, so a child that uses it after its parent has would wait for ever."""

import os

from albert_tf.core.errors import AlbertError

_users: list[int] = []  # the process that first ran TensorFlow here; a child inherits the entry


def require_unforked() -> None:
    """Call it before any work in TensorFlow."""
    if not _users:
        _users.append(os.getpid())
    if _users[0] != os.getpid():
        raise AlbertError(
            "this process was forked after TensorFlow had started, and would hang; load the model in each worker "
            "and not before the fork (leave out gunicorn's --preload), or use a .tflite export, which can be shared"
        )
