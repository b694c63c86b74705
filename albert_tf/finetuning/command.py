"""Fine-tuning on the user's own rows."""

import dataclasses
import math
from collections import Counter
from pathlib import Path
from typing import cast

import keras

from albert_tf.core.errors import AlbertError, note
from albert_tf.data.buckets import LengthBatches
from albert_tf.finetuning import defaults
from albert_tf.finetuning.finish import HeldOutScorer, calibrate, judge
from albert_tf.finetuning.plan import Plan, Request, has_same_head, make_plan
from albert_tf.finetuning.splits import a_tenth
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Finetuning, TaughtByMean
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.options.flags import takes
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.schema.results import FinetuneResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import DEFAULT_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Source, as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.inputs import check_examples_vocabulary, checked_length, data_fingerprint, make_samples
from albert_tf.training.remote import local_copy
from albert_tf.training.run import RECIPE, Run


@takes(FinetuneOptions)
def finetune(options: FinetuneOptions) -> FinetuneResult:
    """Trains on a labelled file, a list of rows or a DataFrame, writes a model folder and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["learnt"]
    """
    devices, kind = Devices(options), TASKS[options.task]
    devices.check_batch(options.batch_size or kind.default_batch)
    source = ModelFolder.open(DEFAULT_MODEL if options.start is None else local_copy(options.start))
    train = as_source(options.train)
    has_eval = bool(options.eval) if isinstance(options.eval, str) else options.eval is not None
    eval = as_source(options.eval) if options.eval is not None and has_eval else None
    task, examples, eval_examples = _read(options, source, train, eval)

    settings = {
        "command": "finetune",
        "recipe": RECIPE,
        "data": data_fingerprint(train, eval),
        "columns": task.card.columns,
        "labels": task.card.labels,
        **options.settings(),
        "length": task.length,
    }
    out = options.out or Path("runs") / Path(str(train)).name.split(".")[0]
    with Run(out, settings, devices, inputs=[source.path, train, eval]) as run:
        if run.has_first_recipe and options.pooling:
            raise AlbertError(f"{out}: this run has no --pooling; choose another --out, or start again with --force")
        plan = make_plan(run, task, Request(options, source, examples, eval_examples))
        samples = make_samples(task, plan.trained)
        if options.class_weights:
            _balance(samples)
        recipe = _recipe(run, options, task, plan, len(samples))
        regularizes = defaults.is_small_classifier(task, len(examples)) and not run.has_first_recipe
        options = _decided(run, options, task, plan, regularizes)
        run.add_settings({**options.settings(), **dataclasses.asdict(recipe), "length": task.length})
        if run.result is not None:
            return cast(FinetuneResult, run.result)

        scoring = f"{len(plan.held_out):,} {'to evaluate' if eval else 'held out'}"
        note(f"{len(plan.trained):,} training examples, and {scoring if plan.held_out else 'none held out'}")
        batches = LengthBatches(samples, recipe.batch_size, options.seed, devices.shapes)
        keras.utils.set_random_seed(options.seed)
        model = _starting_model(devices, task, plan, batches.longest)
        scorer, keep = HeldOutScorer(model, task, plan.held_out), options.keep or "last"
        validation = _validation(run, scorer, keep, recipe, batches.steps_per_epoch)
        objective = _objective(model, task, plan, options.label_smoothing or 0.0, regularizes)
        result = fit(run, devices, objective, batches, recipe, validation)
        if result["finished"] and run.chief:
            result.setdefault("best_step", result["steps"])
            if not run.has_first_recipe:
                calibrate(scorer, plan)
            result |= judge(scorer, plan, result["best_step"], bool(eval), keep, options.seed)
            model.card = dataclasses.replace(
                model.card, learnt=result["learnt"], thresholds=scorer.task.card.thresholds
            )
        elif plan.probe and not plan.held_out:
            result |= {"examples": len(plan.trained), **task.scorer.score(plan.trained, plan.probe.predictions)}
            result["scored_on"] = "all rows, cross-validated before tuning"
        save_folder(model, task.tokenizer, run.path)
        return cast(FinetuneResult, run.close(result))


def _read(
    options: FinetuneOptions, source: ModelFolder, train: Source, eval: Source | None
) -> tuple[Task, list[Example], list[Example]]:
    """The task as the training rows describe it, those rows, and the rows of --eval."""
    kind, tokenizer, columns = TASKS[options.task], source.tokenizer(), Columns.of(options.columns)
    length = checked_length(options.length, kind.default_length, source.config.max_position_embeddings)
    blank = kind(tokenizer, _new_card(kind, source, length, options.pooling))
    examples = blank.reader.read_labelled(train, columns, check=False)
    card = dataclasses.replace(blank.reader.describe(examples), columns=columns.found)
    task = kind(blank.reader.tokenizer_for(examples), card)
    check_examples_vocabulary(task, examples, source.name)
    eval_examples = task.reader.read_labelled(eval, columns) if eval else []
    if counts := task.scorer.label_counts(examples):
        note(f"{len(counts):,} labels: " + ", ".join(f"{label!r} {count:,}" for label, count in counts.most_common()))
    return task, examples, eval_examples


def _decided(run: Run, options: FinetuneOptions, task: Task, plan: Plan, regularizes: bool) -> FinetuneOptions:
    """With the defaults that depend on the rows."""
    can_tell = run.has_first_recipe or len(plan.held_out) >= a_tenth(defaults.LARGE_FILE)
    smoothing = options.label_smoothing
    if smoothing is None:
        smoothing = defaults.LABEL_SMOOTHING if regularizes and "label_smoothing" in task.options else 0.0
    return dataclasses.replace(
        options, keep=options.keep or ("best" if can_tell else "last"), label_smoothing=smoothing
    )


def _starting_model(devices: Devices, task: Task, plan: Plan, longest_trained: int) -> TaskModel:
    rows = [row for example in plan.held_out for part in task.scored_inputs(example) for row in task.rows(part)]
    card = dataclasses.replace(task.card, longest=max([longest_trained, *(len(row.ids) for row in rows)]))
    with devices.strategy.scope():
        model = new_model(plan.source.config, card, devices.policy(plan.source.config))
    load_into(model if has_same_head(plan.source, task) else model.backbone, plan.source)
    if plan.probe and plan.probe.helps:
        plan.probe.start(model)
    return model


def _objective(model: TaskModel, task: Task, plan: Plan, label_smoothing: float, regularizes: bool) -> Finetuning:
    token_dropout, special = defaults.TOKEN_DROPOUT if regularizes else 0.0, task.tokenizer.special
    if plan.mean_probe:
        return TaughtByMean(model, label_smoothing, token_dropout, special, mean_head=plan.mean_probe.logits)
    return Finetuning(model, label_smoothing, token_dropout, special)


def _new_card(kind: type[Task], source: ModelFolder, length: int, pooling: str | None) -> Card:
    card = Card(kind.name, length=length, pooling=source.card.pooling, normalize=source.card.normalize)
    if not kind.has_head:
        return dataclasses.replace(card, pooling=pooling or card.pooling)
    inherited = source.card.head_pooling if source.card.task == kind.name else card.head_pooling
    return dataclasses.replace(card, head_pooling=pooling or inherited)


def _recipe(run: Run, options: FinetuneOptions, task: Task, plan: Plan, samples: int) -> Recipe:
    epochs, batch_size, rate = options.epochs, options.batch_size, options.learning_rate
    config, devices = plan.source.config, run.devices
    if run.has_first_recipe:
        epochs, batch_size = epochs or 3, batch_size or task.default_batch
        rate = rate or defaults.rate_for_width(config)
    parts = devices.replicas * devices.execution.accumulate
    size = batch_size or defaults.default_batch(task, len(plan.trained), parts)
    steps_per_epoch = math.ceil(samples / size)
    steps = math.ceil(epochs * steps_per_epoch) if epochs else defaults.default_steps(samples, steps_per_epoch)
    warmup_steps = steps // 10 if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, size, rate or defaults.default_rate(config), warmup_steps, seed=options.seed)


def _validation(run: Run, scorer: HeldOutScorer, keep: str, recipe: Recipe, epoch: int) -> Validation | None:
    if not scorer.held_out:
        return None
    if keep == "last":
        return Validation(scorer, recipe.steps)
    metric = scorer.task.scorer.metric_for(scorer.held_out)
    if run.has_first_recipe:
        return Validation(scorer, epoch * math.ceil(recipe.steps / epoch / 10), metric)
    # Scoring a row takes a third of the time of training on it, so this adds about a sixth.
    affordable = recipe.steps * recipe.batch_size // (2 * len(scorer.held_out))
    return Validation(scorer, math.ceil(recipe.steps / min(max(affordable, 2), 4)), metric)


def _balance(samples: list[Sample]) -> None:
    counts = Counter(sample.targets["label"] for sample in samples)
    for sample in samples:
        sample.targets["weight"] = len(samples) / (len(counts) * counts[sample.targets["label"]])
