"""Answers from a TFLite file that takes text, and so tokenizes and decodes by itself."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.runtime.engines import Engine, require_finite
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction
from albert_tf.text.tokenizer import encodable

TEXTS = ("text", "text_b")
ROW_PREFIX = "row_"  # starts the names of the outputs that only the check of an export sees


@dataclass(frozen=True)
class TextFile:
    task: Task
    engine: Engine
    max_bytes: int

    def fitted(self, example: Example) -> Example:
        """Returns the example as the file reads it: with its texts cut to `max_bytes`, and without given words."""
        return dataclasses.replace(
            example, text=self._cut(example.text), text_b=example.text_b and self._cut(example.text_b), words=()
        )

    def _cut(self, text: str) -> str:
        return encodable(text).encode()[: self.max_bytes].decode(errors="ignore").rstrip("\0")

    def inputs(self, example: Example) -> list[Arrays]:
        """Returns the file's inputs for each call that is needed to answer the example."""
        if example.text_b is not None and not self.task.takes_pair:
            raise AlbertError(f"{example.where}: this file takes one text; for pairs, export again with --pair")
        return [dict(zip(TEXTS, map(self._padded, texts), strict=False)) for texts in self.task.text_inputs(example)]

    def _padded(self, text: str) -> np.ndarray:
        return np.frombuffer(self._cut(text).encode().ljust(self.max_bytes, b"\0"), np.uint8)[None]

    def outputs(self, example: Example) -> list[Arrays]:
        outputs = [self.engine(inputs) for inputs in self.inputs(example)]
        require_finite(outputs)
        return outputs

    def decode(self, example: Example, outputs: list[Arrays]) -> Prediction:
        return self.task.decode_text(example, [{name: array[0] for name, array in each.items()} for each in outputs])

    def is_cut(self, example: Example) -> bool:
        texts = (text for call in self.task.text_inputs(example) for text in call)
        return any(len(encodable(text).encode()) > self.max_bytes for text in texts)
