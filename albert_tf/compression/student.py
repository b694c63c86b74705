"""A student as its distillation begins, and the thresholds that it gets at the end."""

import dataclasses
from typing import cast

import numpy as np

from albert_tf.compression.augmentation import augment
from albert_tf.compression.exits import start_exits
from albert_tf.compression.factorizing import factorize
from albert_tf.compression.plan import AIM, CompressPlan, Given, labelled_samples
from albert_tf.compression.pruning import copy_pruned, is_narrower
from albert_tf.compression.teacher import TeacherBatches, measure_usage
from albert_tf.core.errors import note
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batches
from albert_tf.fitting import off_topic
from albert_tf.fitting.frozen import FrozenEncoder, States
from albert_tf.fitting.splits import probe_sample
from albert_tf.modeling.exits import NEVER
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import PooledModel, TaskModel
from albert_tf.modeling.objectives import Finetuning, Objective
from albert_tf.modeling.weights import load_keras
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import is_multilingual, tokens_in_alphabets
from albert_tf.training.execution import Devices
from albert_tf.training.run import Run
from albert_tf.training.seeding import seeded_weights


def new_student(
    given: Given, run: Run[CompressPlan], devices: Devices, trained: list[Example]
) -> tuple[Task, Objective, Batches]:
    """The student's task, with its trimmed vocabulary; the student as distillation begins; and its batches."""
    options, source, plan = given.options, given.source, run.plan
    method = given.method(plan.pruning or options.speedup or AIM)
    task, old_ids = _with_trimmed_vocabulary(given.task, given.inputs(trained), plan.vocab_size)
    with devices.strategy.scope():
        teacher = load_keras(source, devices.policy(source.config))
    samples = given.samples(task, trained)
    if not options.no_teacher:
        words = teacher.backbone.embeddings.words.numpy()[old_ids]
        samples += augment(samples, words, task.tokenizer.special, plan.variations, options.seed)
    batches = LengthBatches(samples, plan.recipe.batch_size, options.seed, devices.shapes)

    config = dataclasses.replace(method.shape(teacher.head_positions() is None), vocab_size=len(old_ids))
    if options.embedding_size:
        config = dataclasses.replace(config, embedding_size=options.embedding_size, embedding_projection=True)
    note(
        f"The student has {config.num_hidden_layers} layers, {config.num_attention_heads} heads, "
        f"{config.intermediate_size:,} feed-forward units and {config.vocab_size:,} tokens"
    )
    longest = max(batches.longest, source.card.longest or 0)
    card = dataclasses.replace(
        source.card.for_training(),
        head_pooling=method.pooling,
        longest=longest,
        exit_threshold=NEVER if plan.exits else None,
    )
    with devices.strategy.scope(), seeded_weights(options.seed):
        student = new_model(config, card, teacher.dtype_policy.name)
    usages = []
    if is_narrower(config, source.config):
        usages = measure_usage(
            teacher, labelled_samples(given.task, trained), options.seed, len(student.backbone.blocks)
        )
    copy_pruned(teacher, student, usages, old_ids)
    if options.embedding_size:
        factorize(teacher.backbone, student.backbone, old_ids, samples, options.seed)

    if options.no_teacher:
        return task, Finetuning(student), batches
    taught = TeacherBatches(batches, teacher, old_ids, run.work / f"teacher-{len(old_ids)}-{len(samples)}")
    if plan.exits:
        start_exits(cast(PooledModel, student), teacher, taught)
    return task, method.objective(student, teacher, taught), taught


def with_own_thresholds(
    student: TaskModel, teacher: Card, task: Task, trained: list[Example], unseen: list[Example]
) -> TaskModel:
    """Its states are not the teacher's, so its gate and its `min_score` are set anew."""
    if teacher.off_topic:
        student = off_topic.with_gate(student)
        own = type(task)(task.tokenizer, student.card)
        encoder = FrozenEncoder(States(student, own), "the student")
        real = [sample for example in probe_sample(own, trained, 0) for sample in own.samples(example)]
        off_topic.fit_gate(encoder, real, off_topic.background(encoder, real))
        off_topic.shift_gate(student, off_topic.gate_shift(off_topic.gate_logits(encoder, unseen)))
    predictions = Predictor(task, KerasEngine(student, task)).run_scored(unseen)
    student.card = dataclasses.replace(student.card, min_score=off_topic.min_score(predictions))
    return student


def _with_trimmed_vocabulary(task: Task, inputs: list[Example], size: int) -> tuple[Task, np.ndarray]:
    """Also gives the teacher's id of each token that stays."""
    used = np.zeros(len(task.tokenizer), np.int64)
    for row in (row for example in inputs for row in task.rows(example)):
        used[row.ids] += 1
    if is_multilingual(task.tokenizer):  # the rest of its language comes before the other languages
        used *= 2
        used[tokens_in_alphabets(task.tokenizer, TrainedRows().plus(task, inputs).alphabets)] += 1
    tokenizer, old_ids = task.tokenizer.trimmed(used, size)
    return type(task)(tokenizer, task.card), old_ids
