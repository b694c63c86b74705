"""A user's Keras callbacks, in a run of `finetune` or `pretrain`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from albert_tf.modeling.heads.base import TaskModel

EPOCHS = 10  # the number of epochs that callbacks see in a run with no validation


class UserCallbacks:
    """Calls the user's callbacks.

    A run counts steps, not epochs. For a callback, an epoch ends at each validation. In a run with no validation, it
    ends after each tenth of the steps.
    """

    def __init__(self, callbacks: Sequence[Any], model: TaskModel, start: int, steps: int, every: int | None) -> None:
        self.model, self.start, self.steps, self.every = model, start, steps, every or max(-(-steps // EPOCHS), 1)
        epochs = -(-steps // self.every)
        self.callbacks = keras.callbacks.CallbackList(list(callbacks), model=model, epochs=epochs, steps=self.every)
        self.losses: list[float] = []
        self.logs: dict[str, float] = {}

    def begin(self) -> None:
        self.model.stop_training = False
        self.callbacks.on_train_begin()

    def after_step(self, step: int, logs: dict[str, float], scores: dict[str, Any]) -> None:
        """Reports a step, counted from 1. `scores` come from the validation at this step, if there was one."""
        epoch, batch = divmod(step - 1, self.every)
        if batch == 0 or step == self.start + 1:
            self.callbacks.on_epoch_begin(epoch)
        self.callbacks.on_train_batch_begin(batch)
        self.callbacks.on_train_batch_end(batch, {name: x for name, x in logs.items() if name.endswith("loss")})
        self.losses.append(logs["loss"])
        if batch == self.every - 1 or step == self.steps:
            held_out = {f"val_{name}": x for name, x in scores.items() if isinstance(x, float)}
            self.logs, self.losses = {"loss": float(np.mean(self.losses)), **held_out}, []
            self.callbacks.on_epoch_end(epoch, self.logs)

    def end(self) -> None:
        self.callbacks.on_train_end(self.logs)
