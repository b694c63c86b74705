"""For those who train with their own `compile` and `fit`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from albert_tf.core.disk import StrPath
from albert_tf.core.errors import AlbertError, require_choice, require_positive
from albert_tf.data.dataset import ENDLESS, Batch, step_dataset
from albert_tf.data.prepare import too_little_text
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.text_encoder import require_length
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.options.shared import HELD_OUT_PAIRS
from albert_tf.pretraining.command import initialise
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.corpus_files import MANIFEST
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.remote import open_corpus_path
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from albert_tf.tasks.features import INPUTS
from albert_tf.training import run_files
from albert_tf.training.inputs import checked_length


def pretraining_dataset(
    corpus: StrPath,
    batch_size: int = 32,
    length: int = 64,
    *,
    seed: int = 0,
    mask_cap: int | None = None,
    held_out: bool = False,
) -> tf.data.Dataset:
    """Returns endless (inputs, labels, weights) from a prepared corpus, for the outputs of `new_pretrainer`.

    With `held_out`, they come from the documents that are never trained on. That dataset ends, and has the same masks
    each time, so it can be `validation_data`.
    """
    require_positive(batch_size=batch_size, mask_cap=mask_cap)
    require_length(length)
    text = _open_corpus(corpus)
    stream, steps = text.train, ENDLESS
    if held_out:
        stream = text.held_out
        steps = -(-min(len(stream) // length, HELD_OUT_PAIRS) // batch_size)
        if not steps:
            raise too_little_text([corpus])
    batches = PretrainingBatches(stream, text.tokenizer, batch_size, length, seed, mask_cap)

    def for_fit(batch: Batch) -> tuple[Batch, Batch, Batch]:
        # Keras divides by the number of slots. With these weights, that gives the mean over the used ones.
        words = tf.math.divide_no_nan(batch["word_weights"], tf.reduce_mean(batch["word_weights"]))
        inputs = {name: batch[name] for name in (*INPUTS, "positions")}
        return inputs, {"mlm": batch["words"], "sop": batch["swapped"]}, {"mlm": words, "sop": batch["weight"]}

    dataset = step_dataset(batches, 0, steps, range(1), 1).map(for_fit)
    # Keras warns when a dataset of unknown length ends.
    return dataset.apply(tf.data.experimental.assert_cardinality(steps)) if held_out else dataset


def new_pretrainer(corpus: StrPath, config: AlbertConfig | None = None) -> TaskModel:
    """Returns an untrained model for the corpus, started as `pretrain` starts one. The default is `tiny`."""
    text = _open_corpus(corpus)
    config = dataclasses.replace(config or AlbertConfig.preset("tiny"), vocab_size=len(text.tokenizer))
    model = AlbertPretrainer(config, Card(length=config.max_position_embeddings, heads=("mlm", "sop")))
    initialise(model, None, text)
    model.backbone.vocabulary = Vocabulary(text.tokenizer)
    return model


def new_task_model(
    start: StrPath,
    task: str = "classify",
    labels: Sequence[str] = (),
    *,
    length: int | None = None,
    pair: bool = False,
    dtype: str = "float32",
) -> TaskModel:
    """Returns the encoder of `mini`, a model folder or a hub id, with an untrained head that returns logits."""
    require_choice("task", task, tuple(FINETUNING_TASKS))
    kind, source = TASKS[task], ModelFolder.open(start)
    names = tuple(map(str, labels))
    if isinstance(labels, str) or (len(set(names)) < max(len(names), 2) if kind.has_labels else names):
        raise AlbertError(f"{task} takes {'a list of two or more different' if kind.has_labels else 'no'} labels")
    length = checked_length(length, kind.default_length, source.config.max_position_embeddings)
    pair = pair if kind.pair is None else kind.pair
    card = dataclasses.replace(source.card.for_new_task(task, length), labels=names, pair=pair)
    if kind.has_head and "pooling" in kind.options and source.card.is_sentence_encoder:
        card = dataclasses.replace(card, head_pooling="mean")
    model = new_model(source.config, card, dtype)
    load_into(model.backbone, source)
    model.backbone.vocabulary = Vocabulary(source.tokenizer(), card.prefixes if kind.takes_prefix else ())
    return model


def save_keras(model: TaskModel, out: StrPath, vocabulary: StrPath | None = None, *, force: bool = False) -> None:
    """Writes a model folder. `force` replaces an earlier model there, but never a file of your own.

    `vocabulary` is the model or prepared corpus whose ids the model reads. A model from this package knows its own.
    """
    if not isinstance(model, TaskModel):
        raise AlbertError(
            "save_keras takes a model from new_task_model, new_pretrainer or load_keras; "
            "any other goes to model.save, or straight to export_model"
        )
    path, known = Path(out), Vocabulary.open(vocabulary) if vocabulary else model.backbone.vocabulary
    if known is None:
        raise AlbertError("this model does not know its vocabulary; give the model or corpus as vocabulary=")
    if len(known.tokenizer) != model.config.vocab_size:
        raise AlbertError(
            f"{vocabulary}: {len(known.tokenizer):,} tokens, but the model has {model.config.vocab_size:,}"
        )
    if path.is_file() or (path.exists() and any(path.iterdir()) and not force):
        raise AlbertError(
            f"{out}: this exists already; choose a new folder{'' if path.is_file() else ', or force=True'}"
        )
    run_files.require_own_files(path, ())
    save_folder(model, known.tokenizer, path)
    for name in (run_files.CHECKPOINT, run_files.PLAN, run_files.RECORD):  # they tell of the model that was there
        (path / name).unlink(missing_ok=True)


def _open_corpus(corpus: StrPath) -> Corpus:
    folder, url = open_corpus_path(corpus)
    if not (folder / MANIFEST).is_file():
        raise AlbertError(f"{corpus}: not a prepared corpus; make one with albert_tf.prepare")
    text = Corpus(folder, url)
    if not len(text.train):
        raise too_little_text([corpus])
    return text
