"""Trims a multilingual model's vocabulary to the alphabets that the model was trained on."""

import dataclasses

import numpy as np

from albert_tf.core.errors import note
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import assign_weights
from albert_tf.storage.folder import BY_TOKEN, ModelFolder
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.text.languages import is_multilingual, tokens_in_alphabets


def kept_tokens(task: Task, trained: TrainedRows) -> np.ndarray | None:
    """Returns the ids of the tokens to keep, or None to keep them all.

    All are kept if the model is not multilingual, or if it is not known what the model was trained on.
    """
    if not (is_multilingual(task.tokenizer) and trained.complete and trained.alphabets):
        return None
    kept = tokens_in_alphabets(task.tokenizer, trained.alphabets)
    note(
        f"Keeping {len(kept):,} of the {len(task.tokenizer):,} tokens, for the alphabets that the model was trained "
        "on; the export has ids of its own (--all-tokens keeps every language)"
    )
    return kept


def load_with_tokens(folder: ModelFolder, kept: np.ndarray) -> TaskModel:
    model, tensors = new_model(dataclasses.replace(folder.config, vocab_size=len(kept)), folder.card), folder.tensors()
    assign_weights(model, tensors | {name: tensors[name][kept] for name in BY_TOKEN if name in tensors}, folder.name)
    return model
