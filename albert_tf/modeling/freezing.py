"""Which layers of a model are frozen, for its `.keras` file."""

from collections.abc import Iterator
from typing import Any


def _named_layers(layer: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each before those inside it."""
    yield name, layer
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        yield from _named_layers(inner, f"{name}/{inner.name}")


def frozen_layers(model: Any) -> list[str]:
    return [name for name, layer in _named_layers(model) if not layer.trainable]


def freeze(model: Any, names: list[str]) -> None:
    for name, layer in _named_layers(model) if names else ():
        layer.trainable = name not in names
