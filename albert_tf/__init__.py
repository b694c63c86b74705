"""ALBERT in TensorFlow/Keras, from raw text to a phone.

The names in `__all__` are the public API. Each is imported on first use, so that
`import albert_tf` does not load TensorFlow.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AlbertError": "errors",
    "AlbertConfig": "config",
    "AlbertBackbone": "modeling.backbone",
    "TransformerEncoder": "modeling.layers",
    "load_keras": "modeling.weights",
    "from_keras_nlp": "modeling.keras_nlp_bridge",
    "to_keras_nlp": "modeling.keras_nlp_bridge",
    "load": "runtime.predictor",
    "prepare": "training.prepare",
    "pretrain": "training.pretrain",
    "finetune": "training.finetune",
    "compress": "training.compress",
    "export_model": "export.command",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'albert_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"albert_tf.{_HOMES[name]}"), name)
