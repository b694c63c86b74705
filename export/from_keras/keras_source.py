"""Opens a Keras model, in memory or in a `.keras` file, as if it were a model folder."""

import contextlib
import dataclasses
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from albert_tf.export.check.sample import SENTENCES
from albert_tf.export.from_keras.own_model import KerasParts, OwnModel, layer_with_op, require_plain_text

from albert_tf.core.errors import AlbertError, first_line
from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.modeling.weights import copy_weights
from albert_tf.options.inference import ExportOptions
from albert_tf.runtime.text_file import ROW_PREFIX
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.features import INPUTS, Row, pad_rows
from albert_tf.tasks.outputs import BEST_LABELS, OFFSETS, Outputs
from albert_tf.text.tokenizer import Tokenizer

RESERVED = (*INPUTS, "text", "text_b", "truncated", BEST_LABELS, OFFSETS)  # names that an export itself uses
PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
# Any text cleaning would change these.
ODD_TEXTS = [SENTENCES[3], "  Crème BRÛLÉE, <b>NOW</b>!  http://a.b/c\n@you #1 🙂"]


@dataclass(frozen=True, kw_only=True)
class KerasSource(ModelFolder):
    model: TaskModel  # a copy in float32
    vocabulary: Vocabulary

    def tokenizer(self) -> Tokenizer:
        return self.vocabulary.tokenizer

    def trained_rows(self) -> TrainedRows:
        return TrainedRows(complete=False)

    def loaded(self) -> TaskModel:
        self.model.card = self.card
        return self.model

    @contextlib.contextmanager
    def naming_the_layer(self) -> Iterator[None]:
        """Adds the name of the user's layer to a converter's error, which names only the unsupported op."""
        try:
            yield
        except AlbertError as error:
            if isinstance(self.model, OwnModel) and (
                layer := layer_with_op(self.model, re.findall(r"\w+", str(error)))
            ):
                raise AlbertError(f"{layer} cannot be converted, so nothing was written: {error}") from None
            raise


def is_keras(model: object) -> bool:
    return not isinstance(model, str | os.PathLike) or (Path(model).suffix == ".keras" and not Path(model).is_dir())


def open_keras(options: ExportOptions) -> KerasSource:
    path = Path(options.model) if isinstance(options.model, str | os.PathLike) else None
    given: Any = _read(path) if path else options.model
    parts = KerasParts(given)
    vocabulary, config = _vocabulary(parts, options), parts.backbone.config
    backbone = AlbertBackbone(config, name="backbone")
    backbone.set_weights(parts.backbone.get_weights())
    if isinstance(given, TaskModel):
        if options.labels is not None:
            raise AlbertError("this model has its labels already; --labels is for a model with a head of your own")
        model = given.with_backbone(backbone)
        copy_weights(given, model)
    else:
        model = _own_model(parts, backbone, vocabulary, options)
    name = str(path or given.name)
    return KerasSource(name, path or Path(os.devnull), config, model.card, model=model, vocabulary=vocabulary)


def _read(path: Path) -> keras.Model:
    if not zipfile.is_zipfile(path):
        raise AlbertError(f"{path}: {'not a Keras file' if path.exists() else 'no such file'}")
    try:
        return keras.saving.load_model(path, compile=False)
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise AlbertError(
            f"{path}: Keras cannot load it ({first_line(error)[:150]}); if it has layers of your own, load it in "
            "Python and give the model to albert_tf.export_model"
        ) from None


def _vocabulary(parts: KerasParts, options: ExportOptions) -> Vocabulary:
    known = [each.vocabulary for each in (parts.encoder, parts.backbone) if each and each.vocabulary]
    known += [Vocabulary.open(options.vocabulary)] if options.vocabulary else []
    if not known:
        raise AlbertError(
            "this model does not know its vocabulary; name the model that it began from with --vocabulary"
        )
    size = parts.backbone.config.vocab_size
    if len({each.tokenizer.digest for each in known}) > 1 or len(known[0].tokenizer) != size:
        raise AlbertError(f"the model's backbone was made for another vocabulary, of {size:,} tokens")
    return known[0]


def _own_model(parts: KerasParts, backbone: AlbertBackbone, vocabulary: Vocabulary, options: ExportOptions) -> OwnModel:
    """Wraps and checks a model that has the user's own head.

    It runs the model on rows of two lengths, to find its outputs and to see which of them are per token.
    """
    longest = parts.backbone.config.max_position_embeddings
    length = parts.fixed_length or (parts.encoder.length if parts.encoder else parts.backbone.text_length)
    card = Card(Outputs.name, length=min(length, longest), pair=parts.texts == 2, prefixes=vocabulary.prefixes)
    model, special = OwnModel(backbone.config, card, backbone, parts), vocabulary.tokenizer.special
    sizes = (min(card.length, 7), 5)
    rows = [pad_rows([Row([special.cls, *[special.unk] * (size - 2), special.sep], size)] * 2) for size in sizes]
    if parts.texts:
        require_plain_text(parts, backbone, rows[0], ODD_TEXTS)
    if layer := layer_with_op(model, PYTHON_OPS):  # a SavedModel would pass its check, and fail in any other process
        raise AlbertError(f"{layer} calls Python, so it cannot be converted, and nothing was written")
    long, short = ({name: tuple(x.shape) for name, x in model.answer(each).items()} for each in rows)
    per_token = [name for name, shape in long.items() if shape[1:2] == (parts.fixed_length or sizes[0],)]
    per_token = [name for name in per_token if parts.fixed_length or short[name][1] == sizes[1]]
    for name, shape in long.items():
        if name in RESERVED or name.startswith(ROW_PREFIX):
            raise AlbertError(f"an export has its own use for the name {name!r}; give that output another name")
        if shape[:1] != (2,) or shape[1 + (name in per_token) :] != short[name][1 + (name in per_token) :]:
            raise AlbertError(f"the output {name!r} must have one shape for each text, or for each token, not {shape}")
    model.card = dataclasses.replace(card, outputs=_labels(long, options.labels), token_outputs=tuple(per_token))
    return model


def _labels(shapes: dict[str, tuple[int, ...]], given: Any) -> dict[str, tuple[str, ...]]:
    """Returns the labels of each output, which are empty if none were given.

    A plain list of labels goes to the output whose size it matches.
    """
    if isinstance(given, str):
        given = [label.strip() for label in given.split(",")]
    if isinstance(given, Sequence | np.ndarray):
        fitting = [name for name, shape in shapes.items() if shape[1:][-1:] == (len(given),)]
        if len(fitting) != 1 and len(shapes) > 1:
            raise AlbertError(f"give labels as a dict, with a list for some of the outputs {', '.join(shapes)}")
        given = {(fitting or list(shapes))[0]: given}
    labels: Mapping[str, Sequence[object]] = given or {}
    for name, names in labels.items():
        if name not in shapes:
            raise AlbertError(f"labels are given for {name!r}, but the outputs are {', '.join(shapes)}")
        if isinstance(names, str) or shapes[name][1:][-1:] != (len(names),):
            raise AlbertError(
                f"the output {name!r} has the shape {shapes[name][1:]}, which {len(names)} labels do not fit"
            )
        if any("\n" in str(label) for label in names):
            raise AlbertError(f"a label of {name!r} has a line break in it")
    return {name: tuple(map(str, labels.get(name, ()))) for name in shapes}
