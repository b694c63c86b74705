"""A student as its distillation begins, and the gate and thresholds that it gets at the end."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from albert_tf.compression import mini_student
from albert_tf.compression.augmentation import augment
from albert_tf.compression.exits import start_exits
from albert_tf.compression.factorizing import factorize
from albert_tf.compression.given import Given, background_samples, labelled_samples
from albert_tf.compression.methods import Method
from albert_tf.compression.plan import AIM, CompressPlan
from albert_tf.compression.pruning import copy_pruned, is_narrower
from albert_tf.compression.teacher import TeacherBatches, measure_usage
from albert_tf.core.errors import note
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batches
from albert_tf.fitting import off_topic
from albert_tf.fitting.frozen import FrozenEncoder, States
from albert_tf.fitting.splits import probe_sample
from albert_tf.modeling.distillation import Distillation
from albert_tf.modeling.exits import NEVER
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import PooledModel, TaskModel
from albert_tf.modeling.int4 import train_in_int4
from albert_tf.modeling.objectives import Finetuning, Objective
from albert_tf.modeling.weights import load_keras
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.hub import MINI
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Row, Sample
from albert_tf.text.languages import is_multilingual, tokens_in_alphabets
from albert_tf.training.execution import Devices, seeded_weights
from albert_tf.training.run import Run
from albert_tf.training.run_files import TEACHER_TARGETS


class _Origin(NamedTuple):
    """The model whose weights a student starts from: the teacher, or `mini` with a probe as its head."""

    model: TaskModel
    task: Task


def new_student(
    given: Given, run: Run[CompressPlan], devices: Devices, teacher_is_clean: bool
) -> tuple[Task, Objective, Batches]:
    """Returns the student's task, its objective and its batches.

    `teacher_is_clean` says that the teacher has seen none of the rows that the student will be scored on.
    """
    options, plan = given.options, run.plan
    method = given.method(plan.student, plan.pruning or options.speedup or AIM)
    with devices.strategy.scope(), seeded_weights(options.seed):
        teacher = load_keras(given.source, devices.policy(given.source.config))
        shape, origin = method.shape(teacher.head_positions() is None), _Origin(teacher, given.task)
        if plan.student == MINI:
            source, whole = mini_student.first_weights(given, teacher_is_clean), mini_student.mini_task(given.task)
            settings = shape.num_hidden_layers, given.rows(plan.trained), devices.policy(shape), options.seed
            origin = _Origin(mini_student.probed_mini(source, whole, *settings), whole)

    task, old_ids = _with_trimmed_vocabulary(origin.task, given.inputs(plan), plan.vocab_size)
    labelled, taught = given.samples(task, plan)
    words = origin.model.backbone.embeddings.words.numpy()[old_ids]
    variations = 0 if options.no_teacher else plan.variations
    taught += augment(labelled + taught, words, task.tokenizer.special, variations, options.seed)
    taught += background_samples(task) if plan.background else []
    batches = LengthBatches(_marked(labelled, taught), plan.recipe.batch_size, options.seed, devices.shapes)

    student = _pruned(given, plan, devices, origin, method, shape, old_ids, batches)
    if options.quantize == "int4":
        train_in_int4(student.backbone)
    if not taught:
        return task, Finetuning(student), batches
    as_teacher: Callable[[Row], Row] = lambda row: dataclasses.replace(row, ids=old_ids[row.ids].tolist())  # noqa: E731
    if plan.student == MINI:
        as_teacher = mini_student.translator(task.tokenizer, given.task)
    path = run.work / f"{TEACHER_TARGETS}-{plan.student}-{len(old_ids)}-{len(batches.samples)}"
    with_states = TeacherBatches(batches, teacher, as_teacher, path)
    objective = Distillation(student, teacher, method.match_states(student, with_states), plan.background)
    if plan.exits:
        start_exits(cast(PooledModel, student), objective, with_states)
    return task, objective, with_states


def _marked(labelled: list[Sample], taught: list[Sample]) -> list[Sample]:
    """Returns both kinds as one list. A batch needs the same targets for all, so the taught ones get unused ones."""
    if not (labelled and taught):
        return labelled + taught
    unused = labelled[0].targets | {"labelled": 0.0}
    marked = [Sample(sample.rows, sample.targets | {"labelled": 1.0}) for sample in labelled]
    return marked + [Sample(sample.rows, unused) for sample in taught]


def _pruned(
    given: Given,
    plan: CompressPlan,
    devices: Devices,
    origin: _Origin,
    method: Method,
    shape: AlbertConfig,
    old_ids: np.ndarray,
    batches: LengthBatches,
) -> TaskModel:
    """Returns a new model with as much of the origin as fits into the shape, and with the tokens `old_ids`."""
    options, model = given.options, origin.model
    config = dataclasses.replace(shape, vocab_size=len(old_ids))
    if options.embedding_size:
        config = dataclasses.replace(config, embedding_size=options.embedding_size, embedding_projection=True)
    note(
        f"The student is {plan.student}, with {config.num_hidden_layers} layers, {config.num_attention_heads} heads, "
        f"{config.intermediate_size:,} feed-forward units and {config.vocab_size:,} tokens"
    )
    card = dataclasses.replace(
        origin.task.card.for_training(),
        head_pooling=method.pooling,
        longest=max(batches.longest, model.card.longest or 0),
        exit_threshold=NEVER if plan.exits else None,
    )
    with devices.strategy.scope(), seeded_weights(options.seed):
        student = new_model(config, card, model.dtype_policy.name)
    usages = []
    if is_narrower(config, model.config):
        rows = labelled_samples(origin.task, given.rows(plan.trained))
        usages = measure_usage(model, rows, options.seed, len(student.backbone.blocks))
    copy_pruned(model, student, usages, old_ids)
    if options.embedding_size:
        factorize(model.backbone, student.backbone, old_ids, batches.samples, options.seed)
    return student


def with_own_gate(student: TaskModel, task: Task, trained: list[Example], unseen: list[Example]) -> TaskModel:
    """The student's states are not the teacher's, so its gate is fitted anew."""
    student = off_topic.with_gate(student)
    own = type(task)(task.tokenizer, student.card)
    encoder = FrozenEncoder(States(student, own), "the student")
    real = [sample for example in probe_sample(own, trained, 0) for sample in own.samples(example)]
    off_topic.fit_gate(encoder, real, off_topic.background(encoder, real))
    if unseen:
        off_topic.shift_gate(student, off_topic.gate_shift(off_topic.gate_logits(encoder, unseen)))
    return student


def _with_trimmed_vocabulary(task: Task, inputs: list[Example], size: int) -> tuple[Task, np.ndarray]:
    """Also returns the old id of each token that stays."""
    used = np.zeros(len(task.tokenizer), np.int64)
    for row in (row for example in inputs for row in task.rows(example)):
        used[row.ids] += 1
    if is_multilingual(task.tokenizer):  # the rest of its language comes before the other languages
        used *= 2
        used[tokens_in_alphabets(task.tokenizer, TrainedRows().plus(task, inputs).alphabets)] += 1
    tokenizer, old_ids = task.tokenizer.trimmed(used, size)
    return type(task)(tokenizer, task.card), old_ids
