"""ALBERT in TensorFlow/Keras, from raw text to a phone.

The names in `__all__` are the public API. Each is imported on first use, so that
`import albert_tf` does not load TensorFlow.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from albert_tf.core import native_logs
from albert_tf.plain_keras import keras_files

if TYPE_CHECKING:
    from albert_tf.compression.command import compress
    from albert_tf.core.errors import AlbertError
    from albert_tf.export.command import export_model
    from albert_tf.finetuning.command import finetune
    from albert_tf.modeling.backbone import AlbertBackbone
    from albert_tf.modeling.keras_nlp_bridge import from_keras_nlp, to_keras_nlp
    from albert_tf.modeling.layers import TransformerEncoder
    from albert_tf.modeling.weights import load_keras
    from albert_tf.plain_keras.api import TextEncoder, new_pretrainer, new_task_model, pretraining_dataset, save_keras
    from albert_tf.pretraining.command import pretrain
    from albert_tf.pretraining.prepare import prepare
    from albert_tf.runtime.predictor import load
    from albert_tf.schema.config import AlbertConfig

__version__ = "0.1.0"

_HOMES = {
    "AlbertError": "core.errors",
    "AlbertConfig": "schema.config",
    "AlbertBackbone": "modeling.backbone",
    "TransformerEncoder": "modeling.layers",
    "load_keras": "modeling.weights",
    "from_keras_nlp": "modeling.keras_nlp_bridge",
    "to_keras_nlp": "modeling.keras_nlp_bridge",
    "load": "runtime.predictor",
    "prepare": "pretraining.prepare",
    "pretrain": "pretraining.command",
    "finetune": "finetuning.command",
    "compress": "compression.command",
    "export_model": "export.command",
    "TextEncoder": "plain_keras.api",
    "new_pretrainer": "plain_keras.api",
    "new_task_model": "plain_keras.api",
    "pretraining_dataset": "plain_keras.api",
    "save_keras": "plain_keras.api",
}
__all__ = [
    "AlbertBackbone", "AlbertConfig", "AlbertError", "TextEncoder", "TransformerEncoder", "compress", "export_model",
    "finetune", "from_keras_nlp", "load", "load_keras", "new_pretrainer", "new_task_model", "prepare", "pretrain",
    "pretraining_dataset", "save_keras", "to_keras_nlp",
]  # fmt: skip

if not TYPE_CHECKING:  # or mypy would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'albert_tf' has no attribute {name!r}")
        module = f"albert_tf.{_HOMES[name]}"
        if module not in sys.modules:
            with native_logs.native_logs_kept_aside():
                importlib.import_module(module)
        return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


keras_files.register_with_keras()
