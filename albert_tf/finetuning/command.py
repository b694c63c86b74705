"""`finetune`: read, plan, build, fit, finish."""

import dataclasses
import functools
import gc
import math
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from albert_tf.core.errors import note
from albert_tf.data.buckets import LengthBatches
from albert_tf.finetuning import defaults
from albert_tf.finetuning.finish import finish, scored_rows, unlabelled_texts
from albert_tf.finetuning.label_names import name_rows
from albert_tf.finetuning.linear import Affine
from albert_tf.finetuning.long_text import excerpts
from albert_tf.finetuning.plan import FinetunePlan, Given, decide
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.finetuning.start import further_training
from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.finetuning.teacher import Lessons, prepare_lessons
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Finetuning, Objective, TaughtByEncoder
from albert_tf.modeling.weights import assign_weights, load_into
from albert_tf.options.flags import takes
from albert_tf.options.training import FinetuneOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.schema.results import FinetuneResult
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import EXITS, TOPIC_GATE, ModelFolder, weight_files
from albert_tf.storage.hub import DEFAULT_MODEL, WEIGHTS
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import as_source, each_of
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.tasks.label_spellings import label_key
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.inputs import check_examples_vocabulary, checked_length, make_samples, read_unlabelled
from albert_tf.training.plan import Request
from albert_tf.training.remote import local_copy
from albert_tf.training.run import open_run
from albert_tf.training.seeding import seeded_weights

SHOWN_LABELS = 100


@takes(FinetuneOptions)
def finetune(options: FinetuneOptions) -> FinetuneResult:
    """Trains on a labelled file, a list of rows or a DataFrame, writes a model folder and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["learnt"]
    """
    devices = Devices(options)
    devices.check_batch(options.batch_size or TASKS[options.task].default_batch)
    given, request = _read(options)

    encoders = _Encoders(given, devices)
    parts = devices.replicas * options.accumulate
    with open_run(request, devices, FinetunePlan, lambda: decide(given, parts, encoders.frozen)) as run:
        if run.result:
            return cast(FinetuneResult, run.result)
        plan = run.plan
        devices.check_batch(plan.recipe.batch_size)
        started = given if options.named_start else encoders.starting_from(plan.start)
        started = dataclasses.replace(started, task=type(given.task)(started.task.tokenizer, plan.card))
        frozen = functools.partial(encoders.frozen, card=plan.card, rows=plan.trained)
        rows, lessons = _training_rows(started, request, plan), None
        teacher = frozen(plan.teacher) if plan.teacher else None
        if teacher:
            count = plan.recipe.steps * plan.recipe.batch_size
            lessons = prepare_lessons(
                teacher, frozen(started.source.name), rows, unlabelled_texts(started, plan), count
            )
        samples = lessons.samples if lessons else _samples(started, plan, rows)
        batches = LengthBatches(samples, plan.recipe.batch_size, plan.recipe.seed, devices.shapes)
        model = _model(started, plan, devices, batches.longest, encoders)
        objective = _objective(started, plan, model, lessons)
        fitted = fit(run, devices, objective, batches, _validation(started, plan, objective))
        result = finish(run, started, objective.model, fitted, teacher) if run.chief else fitted.summary
        return cast(FinetuneResult, run.close(result))


class _Encoders:
    """Planning and building use the same frozen encoders, and each reads the rows once."""

    def __init__(self, given: Given, devices: Devices) -> None:
        self.given, self.devices, self.made = given, devices, dict[str, FrozenEncoder]()
        self.starting_from = functools.cache(given.starting_from)

    def frozen(self, name: str, card: Card, rows: tuple[int, ...]) -> FrozenEncoder:
        if name not in self.made:
            given, seed = self.starting_from(name), self.given.options.seed
            source = given.source
            task = type(given.task)(given.task.tokenizer, dataclasses.replace(card, prefixes=given.task.card.prefixes))
            examples = excerpts(task, [given.examples[index] for index in rows], seed)
            self.made[name] = FrozenEncoder.of(source, task, examples, seed, self.devices.policy(source.config))
        return self.made[name]

    def forget(self) -> None:
        self.made.clear()
        gc.collect()  # a traced function holds its model in a cycle


def _read(options: FinetuneOptions) -> tuple[Given, Request]:
    source = ModelFolder.open(DEFAULT_MODEL if options.named_start is None else local_copy(options.named_start))
    train, eval = as_sources(options.train), None if options.eval is None else as_sources(options.eval)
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
    if options.named_start:
        check_examples_vocabulary(task, examples, source.name)
    if counts := task.scorer.label_counts(examples):
        shown = ", ".join(f"{label!r} {count:,}" for label, count in counts.most_common(SHOWN_LABELS))
        note(f"{len(counts):,} labels: {shown}{', ...' if len(counts) > SHOWN_LABELS else ''}")
    if kept := further_training(task, source.card):
        task = kind(task.tokenizer, kept)
    eval_examples = task.reader.read_labelled(eval, dataclasses.replace(columns, group=None)) if eval else []
    more = as_source(options.unlabelled) if options.unlabelled is not None else None
    unlabelled = read_unlabelled(task.with_card(columns=card.columns), more)

    out = options.out or Path("runs") / (Path(str(each_of([train])[0])).absolute().name.split(".")[0] or "model")
    inputs: dict[str, Sources] = {
        "data": [train, eval],
        "start": weight_files(source.path) if options.named_start else [],
    }
    inputs |= {"unlabelled_text": [more]} if more else {}
    found = {"labels": card.labels, "columns": card.columns, "group_column": columns.group}
    request = Request("finetune", options, out, inputs, found, task, examples)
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
    rows = excerpts(given.task, request.rows(plan.trained), plan.recipe.seed + 1, plan.excerpt_copies)
    rows += name_rows(given.task) if plan.names_as_rows else []
    return with_swapped_values(rows, plan.swapped_copies, plan.recipe.seed) if plan.swapped_copies else rows


def _samples(given: Given, plan: FinetunePlan, rows: list[Example]) -> list[Sample]:
    samples = make_samples(given.task, rows)
    if given.options.class_weights:
        weights = compute_sample_weight("balanced", [sample.targets["label"] for sample in samples])
        for sample, weight in zip(samples, weights.tolist(), strict=True):
            sample.targets["weight"] = weight
    if plan.weighs_rare:
        counts = np.sum([sample.targets["labels"] for sample in samples], axis=0).clip(1)
        weights = np.minimum((counts.max() / counts) ** defaults.RARE_POWER, defaults.MOST_RARE_WEIGHT)
        for sample in samples:
            sample.targets["label_weights"] = weights
    return samples


def _model(given: Given, plan: FinetunePlan, devices: Devices, longest: int, encoders: _Encoders) -> TaskModel:
    """As tuning begins."""
    task, source, balanced = given.task, given.source, given.options.class_weights
    frozen = functools.partial(encoders.frozen, source.name, plan.card, plan.trained)
    probe = frozen().probe(task.card.head_pooling, balanced) if plan.head == "probe" else None
    tensors = None
    if plan.head == "kept":
        tensors = {name: value for name, value in source.tensors().items() if not name.startswith((TOPIC_GATE, EXITS))}
    if tensors and len(task.card.labels) > len(source.card.labels):
        head = frozen().extended(Affine(tensors["classifier.weight"].T, tensors["classifier.bias"]))
        tensors |= {"classifier.weight": head.kernel.T, "classifier.bias": head.bias}
    if tensors and (new_tags := len(task.card.tags) - len(source.card.tags)):  # they start as the least likely
        tensors["tagger.weight"] = np.pad(tensors["tagger.weight"], ((0, new_tags), (0, 0)))
        tensors["tagger.bias"] = np.pad(tensors["tagger.bias"], (0, new_tags), "minimum")
    other_heads = {layer: part for layer, part in task.head_tasks().items() if layer != "classifier" and not tensors}
    examples = frozen().examples if other_heads else []
    encoders.forget()

    with devices.strategy.scope(), seeded_weights(plan.recipe.seed):
        model = new_model(source.config, dataclasses.replace(task.card, longest=longest), devices.policy(source.config))
    model.backbone.embeddings.words.trainable = plan.trains_words
    if tensors:
        assign_weights(model, tensors, source.path / WEIGHTS)
    else:
        load_into(model.backbone, source)
    if probe:
        probe.write_into(model)
    for layer, part in other_heads.items():
        FrozenEncoder(model, source.name, part, examples, plan.recipe.seed).refit(examples, False).write_into(
            model, layer
        )
    return model


def _objective(given: Given, plan: FinetunePlan, model: TaskModel, lessons: Lessons | None) -> Objective:
    if lessons:
        return TaughtByEncoder(model, to_teacher=lessons.to_teacher.in_keras, teacher_head=lessons.head.in_keras)
    return Finetuning(model, plan.label_smoothing, plan.token_dropout, given.task.tokenizer.special)


def _validation(given: Given, plan: FinetunePlan, objective: Objective) -> Validation | None:
    """Only for --keep best: otherwise the rows are scored once, at the end."""
    if not plan.keeps_best or not (scored := scored_rows(given, plan)[0]):
        return None
    predictor, recipe = Predictor(given.task, KerasEngine(objective.model, given.task)), plan.recipe
    # Scoring a row takes a third of the time of training on it, so this adds about a sixth.
    affordable = recipe.steps * recipe.batch_size // (2 * len(scored))
    every = math.ceil(recipe.steps / min(max(affordable, 2), 4))
    return Validation(lambda _: predictor.score(scored), every, given.task.scorer.metric_for(scored))
