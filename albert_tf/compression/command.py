"""`compress`: read, plan, build a pruned student, fit it to the teacher's answers, and compare the two."""

import dataclasses
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from albert_tf.compression import tradeoff
from albert_tf.compression.augmentation import augment
from albert_tf.compression.comparison import compared_rows
from albert_tf.compression.factorizing import factorize
from albert_tf.compression.methods import method_for
from albert_tf.compression.plan import CompressPlan, Given, decide
from albert_tf.compression.pruning import copy_pruned
from albert_tf.compression.teacher import TeacherBatches, measure_usage
from albert_tf.core.errors import AlbertError, note
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batches
from albert_tf.finetuning import off_topic
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Finetuning, Objective
from albert_tf.modeling.weights import load_keras
from albert_tf.options.flags import takes
from albert_tf.options.training import CompressOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, load
from albert_tf.schema.card import Card
from albert_tf.schema.results import CompressResult
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import ModelFolder, weight_files
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.plan import Request
from albert_tf.training.remote import local_copy
from albert_tf.training.run import Run, open_run


@takes(CompressOptions)
def compress(options: CompressOptions) -> CompressResult:
    """Writes a model folder that is about `speedup` times faster than `model`, and returns what that cost.

    >>> compress("runs/reviews", "reviews.csv", speedup=10)["points_lost"]
    """
    devices = Devices(options)
    given, request = _read(options, devices)
    with open_run(request, devices, CompressPlan, lambda: decide(given)) as run:
        if run.result:
            return _judged(run.result, options)
        trained = request.rows(run.plan.trained)
        seen = given.source.trained_rows().plus(given.task, trained + given.unlabelled)
        scored, scored_on = compared_rows(given, run.plan, seen)
        note(f"{len(trained):,} training examples; the comparison is on {scored_on}")
        task, objective, batches = _build(given, run, devices, trained)

        predictor = Predictor(task, KerasEngine(objective.model, task))
        every = max(len(trained) // batches.size, run.plan.recipe.steps // 3, 1)
        fitted = fit(run, devices, objective, batches, Validation(lambda _: predictor.score(scored), every))

        student = objective.model
        if given.source.card.min_score is not None and fitted.summary["finished"]:
            student = _with_own_thresholds(student, given.source.card, task, trained, scored)
        run.save_model(student, task.tokenizer, seen)
        result = fitted.summary | fitted.scores
        if fitted.summary["finished"] and run.chief:
            result = fitted.summary | _compare(given.source.path, run, scored, task.scorer.metric_for(scored))
        if student.card.min_score is not None:
            result["min_score"] = student.card.min_score
        return _judged(run.close(result | {"scored_on": scored_on}), options)


def _read(options: CompressOptions, devices: Devices) -> tuple[Given, Request]:
    source = ModelFolder.open(local_copy(options.model)).with_flags(options.pair, options.abstain)
    if not source.card.is_finetuned:
        raise AlbertError(f"{options.model}: compress takes a fine-tuned model; run finetune first")
    if (options.embedding_size or 0) >= source.config.embedding_size:
        raise AlbertError(f"--embedding-size must be below this model's {source.config.embedding_size}")
    source.warn_if_not_learnt()
    task = TASKS[source.card.task](source.tokenizer(), source.card)
    method = method_for(source)(source, task, options.speedup, options.pooling)
    devices.check_batch(options.batch_size or task.default_batch)

    columns, train = Columns.of(options.columns, source.card), as_source(options.train)
    eval, unlabelled = (None if path is None else as_source(path) for path in (options.eval, options.unlabelled))
    examples = task.reader.read_labelled(train, columns)
    eval_examples = task.reader.read_labelled(eval, columns) if eval else []
    more = [each for each in task.reader.read_inputs(unlabelled, columns) if not each.is_blank] if unlabelled else []

    out = options.out or Path("runs") / f"{Path(options.model).resolve().name}-{options.speedup:g}x"
    inputs: dict[str, Sources] = {"model": weight_files(source.path), "data": [train, eval, unlabelled]}
    request = Request("compress", options, out, inputs, {"columns": columns.found}, task, examples)
    return Given(options, source, method, task, examples, eval_examples, more), request


def _build(
    given: Given, run: Run[CompressPlan], devices: Devices, trained: list[Example]
) -> tuple[Task, Objective, Batches]:
    """The student's task, with its trimmed vocabulary; the student as distillation begins; and its batches."""
    options, source, plan = given.options, given.source, run.plan
    task, old_ids = _with_trimmed_vocabulary(given.task, given.inputs(trained), plan.vocab_size)
    keras.utils.set_random_seed(options.seed)
    with devices.strategy.scope():
        teacher = load_keras(source, devices.policy(source.config))
    samples = given.samples(task, trained)
    if not options.no_teacher:
        words = teacher.backbone.embeddings.words.numpy()[old_ids]
        samples += augment(samples, words, task.tokenizer.special, plan.variations, options.seed)
    batches = LengthBatches(samples, plan.recipe.batch_size, options.seed, devices.shapes)

    config = dataclasses.replace(given.method.shape(teacher.head_positions() is None), vocab_size=len(old_ids))
    if options.embedding_size:
        config = dataclasses.replace(config, embedding_size=options.embedding_size, embedding_projection=True)
    note(
        f"The student has {config.num_hidden_layers} layers, {config.num_attention_heads} heads, "
        f"{config.intermediate_size:,} feed-forward units and {config.vocab_size:,} tokens"
    )
    longest = max(batches.longest, source.card.longest or 0)
    card = dataclasses.replace(source.card.without_gate(), head_pooling=given.method.pooling, longest=longest)
    with devices.strategy.scope():
        student = new_model(config, card, teacher.dtype_policy.name)
    usages = []
    if given.method.prunes(config):
        labelled = [sample for example in trained for sample in given.task.samples(example)]
        usages = measure_usage(teacher, labelled, options.seed, len(student.backbone.blocks))
    copy_pruned(teacher, student, usages, old_ids)
    if options.embedding_size:
        factorize(teacher.backbone, student.backbone, old_ids, samples, options.seed)

    if options.no_teacher:
        return task, Finetuning(student), batches
    taught = TeacherBatches(batches, teacher, old_ids, run.work / "teacher")
    return task, given.method.objective(student, teacher, taught), taught


def _with_own_thresholds(
    student: TaskModel, teacher: Card, task: Task, trained: list[Example], unseen: list[Example]
) -> TaskModel:
    """Its states are not the teacher's, so its gate and its `min_score` are set anew."""
    if teacher.off_topic:
        own = type(task)(task.tokenizer, student.card)
        encoder = FrozenEncoder(student, "the student", own, trained, 0)
        student = off_topic.with_gate(encoder, unseen)
    predictions = Predictor(task, KerasEngine(student, task)).run_scored(unseen)
    student.card = dataclasses.replace(student.card, min_score=off_topic.min_score(predictions))
    return student


def _with_trimmed_vocabulary(task: Task, inputs: list[Example], size: int) -> tuple[Task, np.ndarray]:
    """Also gives the teacher's id of each token that stays."""
    used = np.zeros(len(task.tokenizer), np.int64)
    for row in (row for example in inputs for row in task.rows(example)):
        used[row.ids] += 1
    tokenizer, old_ids = task.tokenizer.trimmed(used, size)
    return type(task)(tokenizer, task.card), old_ids


def _compare(teacher: Path, run: Run[CompressPlan], scored: list[Example], metric: str) -> dict[str, Any]:
    before = load(teacher).score(scored)[metric]
    table = tradeoff.measure({"teacher": teacher, "student": run.path}, scored, metric, run.work)
    tradeoff.plot(run.path / "tradeoff.png", {row["int8 file"]: row for row in table}, metric)
    after = table[-1][metric]
    scores = {f"teacher_{metric}": before, metric: after, "points_lost": 100 * (before - after)}
    return {"examples": len(scored), **scores, "table": table}


def _judged(result: dict[str, Any], options: CompressOptions) -> CompressResult:
    judged = cast(CompressResult, dict(result))
    if "points_lost" in judged:
        judged["within_max_drop"] = judged["points_lost"] <= options.max_drop
        if not judged["within_max_drop"]:
            milder = f"try --speedup {round(options.speedup**0.6, 1):g}, or " if options.speedup >= 1.5 else ""
            judged["next_step"] = f"{milder}give more text like yours as --unlabelled FILE, with a new --out"
    return judged
