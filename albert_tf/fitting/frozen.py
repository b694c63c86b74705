"""An encoder whose weights stay fixed while linear heads are fitted on its states."""

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.pooling import pool_states
from albert_tf.modeling.weights import load_into
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.runner import run_with_progress
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Sample


class States(KerasEngine):
    """An engine that returns each text's pooled state and, for a task with entities, the state of each token."""

    task: Task

    def outputs(self, inputs: Tensors) -> Tensors:
        hidden = self.model.backbone.encode(inputs, None, self.model.head_positions())
        pooled = pool_states(hidden, inputs["mask"], self.model.card.head_pooling)
        return {"pooled": pooled} | ({"tokens": hidden} if self.task.entity_types else {})


class FrozenEncoder:
    """Encodes each row once, and caches its states. Make a new one after the encoder's weights have changed."""

    def __init__(self, engine: States, name: str) -> None:
        self.engine, self.name = engine, name
        self.model: TaskModel = engine.model
        self.task: Task = engine.task
        self._states: dict[tuple[int, ...], Arrays] = {}

    @classmethod
    def of(cls, source: ModelFolder, task: Task) -> "FrozenEncoder":
        model = new_model(source.config, task.card)
        load_into(model.backbone, source)
        return cls(States(model, task), source.name)

    def pooled(self, samples: list[Sample]) -> np.ndarray:
        """Returns the pooled states, [samples, hidden]."""
        return np.stack([states["pooled"] for states in self._read(samples)])

    def tokens(self, samples: list[Sample]) -> np.ndarray:
        """Returns the states of all the samples' tokens, concatenated: [tokens, hidden]."""
        read = zip(samples, self._read(samples), strict=True)
        return np.concatenate([states["tokens"][: len(sample.rows[0].ids)] for sample, states in read])

    def _read(self, samples: list[Sample]) -> list[Arrays]:
        rows = {tuple(sample.rows[0].ids): sample.rows[0] for sample in samples}
        new = [row for ids, row in rows.items() if ids not in self._states]
        for row, states in zip(new, run_with_progress(self.engine, new, f"Reading with {self.name}"), strict=True):
            if not np.isfinite(states["pooled"]).all():
                raise AlbertError(f"{self.name} gives NaN or infinity; try --precision float32")
            self._states[tuple(row.ids)] = states
        return [self._states[tuple(sample.rows[0].ids)] for sample in samples]
