"""For those who train with their own `compile` and `fit`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, require_choice, require_positive
from albert_tf.data.dataset import ENDLESS, Batch, step_dataset
from albert_tf.data.prepare import too_little_text
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import MANIFEST, Corpus
from albert_tf.export.text_graph import padded_rows, prefixed
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.pretraining.command import initialise
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.foreign import prefixes_of
from albert_tf.storage.hub import locate
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import INPUTS
from albert_tf.text.loading import open_tokenizer
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.inputs import checked_length
from albert_tf.training.remote import open_corpus_path


def pretraining_dataset(
    corpus: StrPath, batch_size: int = 32, length: int = 64, *, seed: int = 0, mask_cap: int | None = None
) -> tf.data.Dataset:
    """Endless (inputs, labels, weights) from a prepared corpus, for the outputs `mlm` and `sop` of `new_pretrainer`."""
    require_positive(batch_size=batch_size, mask_cap=mask_cap)
    _require_length(length)
    text = _open_corpus(corpus)
    batches = PretrainingBatches(text.train, text.tokenizer, batch_size, length, seed, mask_cap)

    def for_fit(batch: Batch) -> tuple[Batch, Batch, Batch]:
        # Keras divides by the number of slots. With these weights, that gives the mean over the used ones.
        words = tf.math.divide_no_nan(batch["word_weights"], tf.reduce_mean(batch["word_weights"]))
        inputs = {name: batch[name] for name in (*INPUTS, "positions")}
        return inputs, {"mlm": batch["words"], "sop": batch["swapped"]}, {"mlm": words, "sop": batch["weight"]}

    return step_dataset(batches, 0, ENDLESS, range(1), 1).map(for_fit)


def new_pretrainer(corpus: StrPath, config: AlbertConfig | None = None) -> TaskModel:
    """An untrained model with the corpus's vocabulary, started as `pretrain` starts one. The default is `tiny`."""
    text = _open_corpus(corpus)
    config = dataclasses.replace(config or AlbertConfig.preset("tiny"), vocab_size=len(text.tokenizer))
    model = AlbertPretrainer(config, Card(length=config.max_position_embeddings, heads=("mlm", "sop")))
    initialise(model, None, text)
    return model


def new_task_model(
    start: StrPath, task: str = "classify", labels: Sequence[str] = (), *, length: int | None = None, pair: bool = False
) -> TaskModel:
    """The encoder of a model folder or hub id, with an untrained head that returns logits."""
    require_choice("task", task, tuple(FINETUNING_TASKS))
    kind, source = TASKS[task], ModelFolder.open(start)
    names = tuple(map(str, labels))
    if isinstance(labels, str) or (len(set(names)) < max(len(names), 2) if kind.has_labels else names):
        raise AlbertError(f"{task} takes {'a list of two or more different' if kind.has_labels else 'no'} labels")
    length = checked_length(length, kind.default_length, source.config.max_position_embeddings)
    pair = pair if kind.pair is None else kind.pair
    card = dataclasses.replace(source.card.for_new_task(task, length), labels=names, pair=pair)
    model = new_model(source.config, card)
    load_into(model.backbone, source)
    return model


def save_keras(model: TaskModel, out: StrPath, vocabulary: StrPath) -> None:
    """Writes a new model folder. `vocabulary` is the model or prepared corpus whose ids the model reads."""
    if not isinstance(model, TaskModel):
        raise AlbertError("save_keras takes a model from new_task_model, new_pretrainer or load_keras")
    path, tokenizer = Path(out), _open_vocabulary(vocabulary)
    if len(tokenizer) != model.config.vocab_size:
        raise AlbertError(f"{vocabulary}: {len(tokenizer):,} tokens, but the model has {model.config.vocab_size:,}")
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise AlbertError(f"{out}: this exists already; choose a new folder")
    save_folder(model, tokenizer, path)


class TextEncoder(keras.layers.Layer):
    """Strings [batch], and for pairs a second such tensor, to `ids`, `mask` and `segment_ids`.

    Rows are cut to `length` and padded to the batch's longest. It runs on the CPU, so put it in the tf.data pipeline.
    """

    def __init__(self, vocabulary: StrPath, length: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _require_length(length)
        self.vocabulary, self.length, tokenizer = str(vocabulary), length, _open_vocabulary(vocabulary)
        card = Card(prefixes=prefixes_of(_folder_of(vocabulary)))
        self.task, self.tokenizer = Classify(tokenizer, card, length), tokenizer.in_graph(with_offsets=False)
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True  # so that it takes lists
        self.built = True

    def call(self, text: Any, text_b: Any = None) -> Batch:
        first = self.tokenizer.tokenize(prefixed(self.task.card, tf.convert_to_tensor(text, tf.string)))
        second = None if text_b is None else self.tokenizer.tokenize(tf.convert_to_tensor(text_b, tf.string))
        return padded_rows(self.task, first, second)[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self.vocabulary, "length": self.length}


def _require_length(length: int) -> None:
    if length < MIN_LENGTH:
        raise AlbertError(f"length must be at least {MIN_LENGTH}, not {length}")


def _open_corpus(corpus: StrPath) -> Corpus:
    folder, url = open_corpus_path(corpus)
    if not (folder / MANIFEST).is_file():
        raise AlbertError(f"{corpus}: not a prepared corpus; make one with albert_tf.prepare")
    text = Corpus(folder, url)
    if not len(text.train):
        raise too_little_text([corpus])
    return text


def _open_vocabulary(source: StrPath) -> Tokenizer:
    folder, url = open_corpus_path(source)
    if (folder / MANIFEST).is_file():
        return Corpus(folder, url).tokenizer
    return open_tokenizer(_folder_of(source))


def _folder_of(source: StrPath) -> Path:
    folder = open_corpus_path(source)[0]
    return locate(folder if folder.is_dir() else source, weights=False)
