"""`mini` as a student: when it can be one, how it starts, and how a teacher reads its tokens."""

import dataclasses
from collections.abc import Callable

import numpy as np

from albert_tf.compression.given import Given, labelled_samples
from albert_tf.compression.methods import times_mini
from albert_tf.fitting.frozen import FrozenEncoder, States
from albert_tf.fitting.heads import PROBE_GAIN, fit_heads
from albert_tf.fitting.long_text import LONG_SHARE, truncated_share
from albert_tf.fitting.splits import probe_sample
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.weights import load_into
from albert_tf.storage.folder import ModelFolder, open_mini
from albert_tf.storage.hub import MINI
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Row
from albert_tf.text.languages import is_multilingual
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.inputs import cause_of_misreading


def why_not_mini(given: Given) -> str | None:
    """Returns the reason why `mini` cannot be this teacher's student, if there is one."""
    task, options = given.task, given.options
    if not task.pools_windows or task.takes_pair:
        return f"{MINI} is a good student only for classify, multilabel and regress on single texts"
    if times_mini(given.source.config) < 1:
        return f"this model is already faster than {MINI}"
    if options.pooling or options.embedding_size:
        return "--pooling and --embedding-size shape a pruned student"
    if is_multilingual(task.tokenizer):
        return f"{MINI} would lose this model's other languages"
    own = mini_task(task)
    if own.length < task.length and truncated_share(own, given.examples) >= LONG_SHARE:
        return f"{MINI} reads only {own.length} tokens of a text"
    return cause_of_misreading(own.tokenizer, given.examples)


def mini_task(task: Task) -> Task:
    """Returns the teacher's task, as `mini` reads it."""
    mini, card = open_mini(), task.card
    longest = mini.config.max_position_embeddings
    own = {name: getattr(mini.card, name) for name in ("pooling", "normalize", "prefixes")}
    own |= {"window": min(card.window, longest)} if card.window else {"length": min(card.length, longest)}
    return type(task)(mini.tokenizer(), dataclasses.replace(card, head_pooling="mean", longest=None, **own))


def first_weights(given: Given, teacher_is_clean: bool) -> ModelFolder:
    """A teacher that is `mini` passes its weights on, unless it has seen the rows that the student is scored on."""
    mini, source = open_mini(), given.source
    is_mini = source.config == mini.config and given.task.tokenizer.digest == mini.tokenizer().digest
    return source if is_mini and teacher_is_clean else mini


def probed_mini(source: ModelFolder, task: Task, layers: int, rows: list[Example], dtype: str, seed: int) -> TaskModel:
    """Returns the encoder with so many layers, and a head that is fitted to the rows."""
    model = new_model(dataclasses.replace(source.config, num_hidden_layers=layers), task.card.for_training(), dtype)
    load_into(model.backbone, source)
    samples = labelled_samples(task, probe_sample(task, rows, seed))
    fit_heads(FrozenEncoder(States(model, task), MINI), samples, PROBE_GAIN)
    return model


def translator(student: Tokenizer, teacher: Task) -> Callable[[Row], Row]:
    """Returns a function that turns a row of the student's tokens into the teacher's row for the same text."""
    texts = np.array([" " * student.starts_word(token) + student.plain_text(token) for token in student.all_tokens])
    texts[list(student.special)] = ""
    task = type(teacher)(teacher.tokenizer, teacher.card, teacher.card.window or teacher.length)
    return lambda row: task.rows(Example("".join(texts[row.ids]).strip()))[0]
