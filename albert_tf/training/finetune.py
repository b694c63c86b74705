"""Fine-tuning on the user's own rows."""

import dataclasses
import itertools
import math
from collections import Counter
from pathlib import Path
from typing import Any

import keras

from albert_tf.card import Card
from albert_tf.data.buckets import LengthBatches
from albert_tf.disk import StrPath
from albert_tf.errors import AlbertError, note, require_choice, require_positive
from albert_tf.folder import ModelFolder
from albert_tf.hub import DEFAULT_MODEL
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Finetuning, TaughtByMean
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, read_labelled
from albert_tf.tasks import FINETUNING_TASKS, TASKS, tasks_that_take
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction, Sample
from albert_tf.tasks.rows import Data, as_source
from albert_tf.tasks.tables import Columns
from albert_tf.training import calibration, defaults, verdict
from albert_tf.training.execution import Devices, Execution
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.labelled import check_flags, checked_length, data_fingerprint, make_samples, refuse_overwriting
from albert_tf.training.plan import Plan, Request, has_same_head, make_plan
from albert_tf.training.remote import local_copy
from albert_tf.training.run import RECIPE, Run
from albert_tf.training.splits import a_tenth, unseen

CALIBRATES_FROM = 50  # unseen examples; with fewer, the probe is the better guide


def finetune(
    train: Data,
    *,
    task: str = "classify",
    eval: Data | None = None,
    start: StrPath | None = None,
    out: StrPath | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    warmup_steps: int | None = None,
    length: int | None = None,
    keep: str | None = None,
    pooling: str | None = None,
    max_examples: int | None = None,
    label_smoothing: float | None = None,
    class_weights: bool = False,
    columns: dict[str, str] | None = None,
    seed: int = 0,
    **execution: Any,
) -> dict[str, Any]:
    """Trains on a labelled file, a list of rows or a DataFrame, writes a model folder and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["learnt"]
    """
    _check_task_flags(task, keep, pooling, label_smoothing or 0.0, class_weights)
    require_positive(epochs=epochs, batch_size=batch_size, max_examples=max_examples)
    devices, kind = Devices(Execution(**execution)), TASKS[task]
    check_flags(devices, batch_size or kind.default_batch, learning_rate, warmup_steps, seed)
    source = ModelFolder.open(DEFAULT_MODEL if start is None else local_copy(start))
    tokenizer = source.tokenizer()
    length = checked_length(length, kind.default_length, source.config.max_position_embeddings)

    train_data = as_source(train)
    eval_data = None if eval is None or (isinstance(eval, str) and not eval) else as_source(eval)
    found, card = Columns(columns or {}), _new_card(kind, source, length, pooling)
    examples = read_labelled(kind(tokenizer, card), train_data, found, check=False)
    card = dataclasses.replace(kind(tokenizer, card).describe(examples), columns=found.found)
    definition = kind(tokenizer, card)
    eval_examples = read_labelled(definition, eval_data, found) if eval_data else []
    if counts := definition.label_counts(examples):
        note(f"{len(counts):,} labels: " + ", ".join(f"{label!r} {count:,}" for label, count in counts.most_common()))

    settings = {
        "command": "finetune", "recipe": RECIPE, "task": task, "data": data_fingerprint(train_data, eval_data),
        "columns": card.columns, "length": length, "pooling": pooling, "max_examples": max_examples,
        "class_weights": class_weights, "seed": seed,
    }  # fmt: skip
    out = out or Path("runs") / Path(str(train_data)).name.split(".")[0]
    refuse_overwriting(source, out)
    with Run(out, settings, devices) as run:
        if run.has_first_recipe and pooling:
            raise AlbertError(f"{out}: this run has no --pooling; choose another --out, or start again with --force")
        request = Request(source, start is None, examples, eval_examples, keep, max_examples, class_weights, seed)
        plan = make_plan(run, definition, request)
        samples = make_samples(definition, plan.trained)
        if class_weights:
            _balance(samples)
        recipe = _recipe(run, definition, plan, len(samples), epochs, batch_size, learning_rate, warmup_steps, seed)
        can_tell = run.has_first_recipe or len(plan.held_out) >= a_tenth(defaults.LARGE_FILE)
        keep = keep or ("best" if can_tell else "last")
        regularizes = defaults.is_small_classifier(definition, len(examples)) and not run.has_first_recipe
        if label_smoothing is None:
            label_smoothing = defaults.LABEL_SMOOTHING if regularizes else 0.0
        run.add_settings({"keep": keep, "label_smoothing": label_smoothing, **dataclasses.asdict(recipe)})
        if run.result is not None:
            return run.result

        scoring = f"{len(plan.held_out):,} {'to evaluate' if eval_data else 'held out'}"
        note(f"{len(plan.trained):,} training examples, and {scoring if plan.held_out else 'none held out'}")
        batches = LengthBatches(samples, recipe.batch_size, seed, static=devices.xla)
        rows = [row for e in plan.held_out for part in definition.scored_inputs(e) for row in definition.rows(part)]
        card = dataclasses.replace(card, longest=max([batches.longest, *(len(row.ids) for row in rows)]))
        keras.utils.set_random_seed(seed)
        with devices.strategy.scope():
            model = new_model(plan.source.config, card, devices.policy(plan.source.config))
        load_into(model if has_same_head(plan.source, definition) else model.backbone, plan.source)
        if plan.probe and plan.probe.helps:
            plan.probe.start(model)

        scorer = _Scorer(Predictor(definition, KerasEngine(model, definition)), plan.held_out)
        validation = _validation(run, scorer, keep, recipe, batches.steps_per_epoch)
        piece_dropout = defaults.PIECE_DROPOUT if regularizes else 0.0
        objective = Finetuning(model, label_smoothing, piece_dropout, tokenizer.special)
        if plan.mean_probe:
            objective = TaughtByMean(
                model, label_smoothing, piece_dropout, tokenizer.special, mean_head=plan.mean_probe.logits
            )
        result = fit(run, devices, objective, batches, recipe, validation)
        if result["finished"] and run.chief:
            result.setdefault("best_step", result["steps"])
            if not run.has_first_recipe:
                _calibrate(model, definition, plan)
            if plan.probe and plan.probe.lean:
                note("Some labels are rare, so the answers lean towards them")
                calibration.lean_head(model, plan.probe.lean)
                scorer.forget()
            result |= _judge(scorer, plan, result["best_step"], bool(eval_data), keep, seed)
            model.card = dataclasses.replace(card, learnt=result["learnt"])
        elif plan.probe and not plan.held_out:
            result |= {"examples": len(plan.trained), **definition.score(plan.trained, plan.probe.predictions)}
            result["scored_on"] = "all rows, cross-validated before tuning"
        save_folder(model, tokenizer, run.path)
        return run.close(result)


def _check_task_flags(
    task: str, keep: str | None, pooling: str | None, label_smoothing: float, class_weights: bool
) -> None:
    require_choice("--task", task, FINETUNING_TASKS)
    require_choice("--keep", "best" if keep is None else keep, ("best", "last"))
    require_choice("--pooling", "cls" if pooling is None else pooling, ("cls", "mean"))
    if pooling and "pooling" not in TASKS[task].options:
        raise AlbertError(f"--pooling is not for {task}, which reads every piece")
    if not 0 <= label_smoothing < 1 or (label_smoothing and "label_smoothing" not in TASKS[task].options):
        raise AlbertError(
            f"--label-smoothing is for {tasks_that_take('label_smoothing')}, and must be from 0 to below 1"
        )
    if class_weights and "class_weights" not in TASKS[task].options:
        raise AlbertError(f"--class-weights is for {tasks_that_take('class_weights')}")


def _new_card(kind: type[Task], source: ModelFolder, length: int, pooling: str | None) -> Card:
    card = Card(kind.name, length=length, pooling=source.card.pooling, normalize=source.card.normalize)
    if not kind.has_head:
        return dataclasses.replace(card, pooling=pooling or card.pooling)
    inherited = source.card.head_pooling if source.card.task == kind.name else card.head_pooling
    return dataclasses.replace(card, head_pooling=pooling or inherited)


def _recipe(
    run: Run,
    task: Task,
    plan: Plan,
    samples: int,
    epochs: float | None,
    batch_size: int | None,
    rate: float | None,
    warmup_steps: int | None,
    seed: int,
) -> Recipe:
    config, devices = plan.source.config, run.devices
    if run.has_first_recipe:
        epochs, batch_size = epochs or 3, batch_size or task.default_batch
        rate = rate or defaults.rate_for_width(config)
    parts = devices.replicas * devices.execution.accumulate
    size = batch_size or defaults.default_batch(task, len(plan.trained), parts)
    steps_per_epoch = math.ceil(samples / size)
    steps = math.ceil(epochs * steps_per_epoch) if epochs else defaults.default_steps(samples, steps_per_epoch)
    warmup_steps = steps // 10 if warmup_steps is None else warmup_steps
    return Recipe(steps, size, rate or defaults.default_rate(config), warmup_steps, seed=seed)


class _Scorer:
    """Scores the held-out examples, and keeps the latest predictions, which the verdict mostly needs again."""

    def __init__(self, predictor: Predictor, held_out: list[Example]) -> None:
        self.predictor, self.held_out = predictor, held_out
        self._predictions: dict[int, list[Prediction]] = {}

    def predictions(self, step: int) -> list[Prediction]:
        if step not in self._predictions:
            self._predictions = {step: self.predictor.run_scored(self.held_out)}
        return self._predictions[step]

    def forget(self) -> None:
        """For when the answers have changed since the last step."""
        self._predictions = {}

    def __call__(self, step: int) -> dict[str, Any]:
        return {
            "examples": len(self.held_out),
            **self.predictor.definition.score(self.held_out, self.predictions(step)),
        }


def _validation(run: Run, scorer: _Scorer, keep: str, recipe: Recipe, epoch: int) -> Validation | None:
    if not scorer.held_out:
        return None
    if keep == "last":
        return Validation(scorer, recipe.steps)
    metric = scorer.predictor.definition.metric_for(scorer.held_out)
    if run.has_first_recipe:
        return Validation(scorer, epoch * math.ceil(recipe.steps / epoch / 10), metric)
    # Scoring a row takes a third of the time of training on it, so this adds about a sixth.
    affordable = recipe.steps * recipe.batch_size // (2 * len(scorer.held_out))
    return Validation(scorer, math.ceil(recipe.steps / min(max(affordable, 2), 4)), metric)


def _judge(scorer: _Scorer, plan: Plan, step: int, has_eval: bool, keep: str, seed: int) -> dict[str, Any]:
    if plan.probe and not plan.held_out:
        return verdict.cross_validated(scorer.predictor, plan.probe, seed)
    origin = ("rows of --eval" if has_eval else "held-out rows") + (
        " that chose the checkpoint" if keep == "best" else ""
    )
    task = scorer.predictor.definition
    return verdict.on_held_out(task, plan.trained, plan.held_out, scorer.predictions(step), origin)


def _calibrate(model: TaskModel, task: Task, plan: Plan) -> None:
    if not task.gives_probabilities:
        return
    new = list(itertools.compress(plan.held_out, unseen(plan.held_out, plan.trained)))
    if plan.probe and len(new) < CALIBRATES_FROM:
        calibration.calibrate_like(model, task, plan.probe)
    elif new:
        calibration.calibrate_on(model, task, new)


def _balance(samples: list[Sample]) -> None:
    counts = Counter(sample.targets["label"] for sample in samples)
    for sample in samples:
        sample.targets["weight"] = len(samples) / (len(counts) * counts[sample.targets["label"]])
