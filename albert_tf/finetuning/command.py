"""`finetune`: read, plan, build, fit, finish."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import cast

import keras
import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from albert_tf.core.errors import note
from albert_tf.data.buckets import LengthBatches
from albert_tf.finetuning.finish import finish, scored_rows
from albert_tf.finetuning.label_names import name_rows
from albert_tf.finetuning.linear import Affine
from albert_tf.finetuning.plan import FinetunePlan, Given, decide
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.finetuning.start import further_training
from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.finetuning.teacher import Lessons, open_teacher, prepare_lessons
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Finetuning, Objective, TaughtByEncoder, TaughtByMean
from albert_tf.modeling.weights import assign_weights, load_into
from albert_tf.options.flags import takes
from albert_tf.options.training import FinetuneOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.schema.results import FinetuneResult
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import TOPIC_GATE, ModelFolder, weight_files
from albert_tf.storage.hub import DEFAULT_MODEL, TEACHER_MODEL, WEIGHTS
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.class_names import label_key
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.inputs import check_examples_vocabulary, checked_length, make_samples
from albert_tf.training.plan import Request
from albert_tf.training.remote import local_copy
from albert_tf.training.run import open_run

SHOWN_LABELS = 100


@takes(FinetuneOptions)
def finetune(options: FinetuneOptions) -> FinetuneResult:
    """Trains on a labelled file, a list of rows or a DataFrame, writes a model folder and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["learnt"]
    """
    devices = Devices(options)
    devices.check_batch(options.batch_size or TASKS[options.task].default_batch)
    given, request = _read(options)

    @functools.cache  # planning and building use the same ones
    def frozen(name: str, rows: tuple[int, ...]) -> FrozenEncoder:
        if name == TEACHER_MODEL != given.source.name:
            return open_teacher(name, given.task, request.rows(rows), options.seed)
        source = given.source if name == given.source.name else ModelFolder.open(name)
        return FrozenEncoder.of(source, given.task, request.rows(rows), options.seed, devices.policy(source.config))

    parts = devices.replicas * options.accumulate
    with open_run(request, devices, FinetunePlan, lambda: decide(given, parts, frozen)) as run:
        if run.result:
            return cast(FinetuneResult, run.result)
        plan = run.plan
        source = given.source if options.start else ModelFolder.open(plan.start)
        given = dataclasses.replace(given, source=source, task=type(given.task)(given.task.tokenizer, plan.card))
        rows, lessons = _training_rows(given, request, plan), None
        if plan.teacher:
            encoders = frozen(plan.teacher, plan.trained), frozen(source.name, plan.trained)
            scored = {example.key for example in scored_rows(given, plan)[0]}
            unlabelled = [example for example in given.unlabelled if example.key not in scored]
            lessons = prepare_lessons(*encoders, rows, unlabelled, plan.recipe.steps * plan.recipe.batch_size)
        samples = lessons.samples if lessons else _samples(given, rows)
        batches = LengthBatches(samples, plan.recipe.batch_size, plan.recipe.seed, devices.shapes)
        model = _model(given, plan, devices, batches.longest, lambda: frozen(source.name, plan.trained))
        objective = _objective(given, plan, model, lessons, lambda: frozen(source.name, plan.trained))
        frozen.cache_clear()
        fitted = fit(run, devices, objective, batches, _validation(given, plan, objective))
        result = finish(run, given, objective.model, fitted) if run.chief else fitted.summary
        return cast(FinetuneResult, run.close(result))


def _read(options: FinetuneOptions) -> tuple[Given, Request]:
    source = ModelFolder.open(DEFAULT_MODEL if options.start is None else local_copy(options.start))
    train, eval = as_source(options.train), None if options.eval is None else as_source(options.eval)
    kind, columns = TASKS[options.task], Columns.of(options.columns)
    length = checked_length(options.length, kind.default_length, source.config.max_position_embeddings)
    blank = kind(source.tokenizer(), _new_card(kind, source, length, options.pooling))
    examples = blank.reader.read_labelled(train, columns, check=False)
    card = dataclasses.replace(blank.reader.describe(examples), columns=columns.found)
    respelt = set(map(label_key, set(card.labels) - set(source.card.labels))) & set(map(label_key, source.card.labels))
    if respelt and source.card.task == kind.name:  # a model's reader gives its own spellings
        reader = kind(blank.tokenizer, dataclasses.replace(card, labels=source.card.labels)).reader
        examples = reader.read_labelled(train, columns, check=False)
        card = dataclasses.replace(blank.reader.describe(examples), columns=card.columns)
    task = kind(blank.reader.tokenizer_for(examples), card)
    check_examples_vocabulary(task, examples, source.name)
    if counts := task.scorer.label_counts(examples):
        shown = ", ".join(f"{label!r} {count:,}" for label, count in counts.most_common(SHOWN_LABELS))
        note(f"{len(counts):,} labels: {shown}{', ...' if len(counts) > SHOWN_LABELS else ''}")
    if kept := further_training(task, source.card):
        task = kind(task.tokenizer, kept)
    eval_examples = task.reader.read_labelled(eval, columns) if eval else []
    more = as_source(options.unlabelled) if options.unlabelled is not None else None
    unlabelled = (
        [each for each in task.reader.read_inputs(more, Columns.of(None, card)) if not each.is_blank] if more else []
    )

    out = options.out or Path("runs") / Path(str(train)).name.split(".")[0]
    inputs: dict[str, Sources] = {"data": [train, eval], "start": weight_files(source.path) if options.start else []}
    inputs |= {"unlabelled_text": [more]} if more else {}
    request = Request(
        "finetune", options, out, inputs, {"labels": card.labels, "columns": card.columns}, task, examples
    )
    return Given(options, source, task, examples, eval_examples, card.labels, kept is not None, unlabelled), request


def _new_card(kind: type[Task], source: ModelFolder, length: int, pooling: str | None) -> Card:
    card = source.card.for_new_task(kind.name, length)
    if not kind.has_head:
        return dataclasses.replace(card, pooling=pooling or card.pooling)
    inherited = source.card.head_pooling if source.card.task == kind.name else card.head_pooling
    return dataclasses.replace(card, head_pooling=pooling or inherited)


def _training_rows(given: Given, request: Request, plan: FinetunePlan) -> list[Example]:
    scoring = f"{len(given.eval_examples):,} to evaluate" if plan.uses_eval else f"{len(plan.held_out):,} held out"
    note(f"{len(plan.trained):,} training examples, and {scoring}{' until they are scored' * plan.ends_on_all}")
    rows = request.rows(plan.trained) + (name_rows(given.task) if plan.names_as_rows else [])
    return with_swapped_values(rows, plan.swapped_copies, plan.recipe.seed) if plan.swapped_copies else rows


def _samples(given: Given, rows: list[Example]) -> list[Sample]:
    samples = make_samples(given.task, rows)
    if given.options.class_weights:
        weights = compute_sample_weight("balanced", [sample.targets["label"] for sample in samples])
        for sample, weight in zip(samples, weights.tolist(), strict=True):
            sample.targets["weight"] = weight
    return samples


def _model(
    given: Given, plan: FinetunePlan, devices: Devices, longest: int, frozen: Callable[[], FrozenEncoder]
) -> TaskModel:
    """As tuning begins."""
    task, source, balanced = given.task, given.source, given.options.class_weights
    probe = frozen().probe(balanced=balanced) if plan.head == "probe" else None
    tensors = None
    if plan.head == "kept":
        tensors = {name: value for name, value in source.tensors().items() if not name.startswith(TOPIC_GATE)}
    if tensors and len(task.card.labels) > len(source.card.labels):
        head = frozen().extended(Affine(tensors["classifier.weight"].T, tensors["classifier.bias"]))
        tensors |= {"classifier.weight": head.kernel.T, "classifier.bias": head.bias}
    if tensors and (new_tags := len(task.card.tags) - len(source.card.tags)):  # they start as the least likely
        tensors["tagger.weight"] = np.pad(tensors["tagger.weight"], ((0, new_tags), (0, 0)))
        tensors["tagger.bias"] = np.pad(tensors["tagger.bias"], (0, new_tags), "minimum")

    keras.utils.set_random_seed(plan.recipe.seed)
    with devices.strategy.scope():
        model = new_model(source.config, dataclasses.replace(task.card, longest=longest), devices.policy(source.config))
    if tensors:
        assign_weights(model, tensors, source.path / WEIGHTS)
    else:
        load_into(model.backbone, source)
    if probe:
        probe.write_into(model)
    for layer, part in task.head_tasks().items():
        if layer != "classifier" and not tensors:
            encoder = FrozenEncoder(model, source.name, part, frozen().examples, plan.recipe.seed)
            encoder.refit(encoder.examples, False).write_into(model, layer)
    return model


def _objective(
    given: Given, plan: FinetunePlan, model: TaskModel, lessons: Lessons | None, frozen: Callable[[], FrozenEncoder]
) -> Objective:
    if lessons:
        return TaughtByEncoder(model, to_teacher=lessons.to_teacher.in_keras, teacher_head=lessons.head.in_keras)
    settings = model, plan.label_smoothing, plan.token_dropout, given.task.tokenizer.special
    if plan.taught_by_mean:
        mean_probe = frozen().probe("mean", given.options.class_weights)
        return TaughtByMean(*settings, mean_head=mean_probe.logits, state_weight=plan.state_weight)
    return Finetuning(*settings)


def _validation(given: Given, plan: FinetunePlan, objective: Objective) -> Validation | None:
    """Only for --keep best: otherwise the rows are scored once, at the end."""
    if not plan.keeps_best or not (scored := scored_rows(given, plan)[0]):
        return None
    predictor, recipe = Predictor(given.task, KerasEngine(objective.model, given.task)), plan.recipe
    # Scoring a row takes a third of the time of training on it, so this adds about a sixth.
    affordable = recipe.steps * recipe.batch_size // (2 * len(scored))
    every = math.ceil(recipe.steps / min(max(affordable, 2), 4))
    return Validation(lambda _: predictor.score(scored), every, given.task.scorer.metric_for(scored))
