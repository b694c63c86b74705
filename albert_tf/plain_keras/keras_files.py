"""Lets `keras.saving.load_model` find our classes after nothing but `import albert_tf`, in either order of imports."""

import importlib
from typing import Any

PACKAGE = "albert_tf"
_HEADS = "Answerer Chooser Classifier Embedder MultilabelClassifier Pretrainer Regressor Tagger".split()
CLASSES = ("AlbertBackbone", "TransformerEncoder", *(f"Albert{head}" for head in _HEADS))


def register_with_keras() -> None:
    """Now, or whenever Keras is imported. This does not import it."""
    try:
        import wrapt
    except ImportError:  # the light install, which has no Keras either
        return
    wrapt.register_post_import_hook(_add_stand_ins, "keras")


def _add_stand_ins(keras: Any) -> None:
    """The classes themselves cannot be imported here: it may be their own module that is importing Keras."""
    known = keras.saving.get_custom_objects()

    def stand_in(name: str) -> type:
        def from_config(config: dict[str, Any]) -> Any:
            importlib.import_module(f"{PACKAGE}.modeling.heads")  # which registers all of them, in place of these
            return known[f"{PACKAGE}>{name}"].from_config(config)

        return type(name, (), {"from_config": staticmethod(from_config)})

    for name in CLASSES:
        known.setdefault(f"{PACKAGE}>{name}", stand_in(name))
