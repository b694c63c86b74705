"""The layer that turns strings into a backbone's inputs."""

from typing import Any

import keras

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.tasks.features import INPUTS


@keras.saving.register_keras_serializable("albert_tf")
class TextEncoder(keras.layers.Layer):
    """Turns strings [batch], and for pairs a second such tensor, into `ids`, `mask` and `segment_ids`.

    Rows are cut to `length`, and padded to the batch's longest. The vocabulary is saved inside the `.keras` file.

    >>> inputs = TextEncoder("mini")(["a great film", "dull"])
    """

    def __init__(self, vocabulary: StrPath | dict[str, Any], length: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_length(length)
        self.length = length
        self.vocabulary = (
            Vocabulary.from_config(vocabulary) if isinstance(vocabulary, dict) else Vocabulary.open(vocabulary)
        )
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True  # so that it takes lists
        self.supports_jit = False
        self.built = True

    def call(self, text: Any, text_b: Any = None) -> Tensors:
        return self.vocabulary.encode(text, text_b, self.length)

    def compute_output_spec(self, text: Any, text_b: Any = None) -> Tensors:
        return {name: keras.KerasTensor((text.shape[0], None), "int32") for name in INPUTS}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self.vocabulary.get_config(), "length": self.length}


def require_length(length: int) -> None:
    if length < MIN_LENGTH:
        raise AlbertError(f"length must be at least {MIN_LENGTH}, not {length}")
