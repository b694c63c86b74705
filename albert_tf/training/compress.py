"""`compress`: thin a fine-tuned model, and teach the thin one to answer as the first did."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np

from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batches
from albert_tf.data.variations import vary
from albert_tf.disk import StrPath, fingerprint
from albert_tf.errors import AlbertError, note, require_positive
from albert_tf.folder import ModelFolder
from albert_tf.hub import WEIGHTS
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.objectives import Distillation, Finetuning, Objective
from albert_tf.modeling.thinning import copy_thinned, shape_for
from albert_tf.modeling.weights import load_keras, save_folder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, load, read_labelled
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.tasks.tables import Columns
from albert_tf.training import tradeoff
from albert_tf.training.comparison import LabelledFile, plan_comparison
from albert_tf.training.defaults import rate_for_width
from albert_tf.training.execution import Devices, Execution
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.labelled import check_flags, data_fingerprint, make_samples, refuse_overwriting
from albert_tf.training.remote import local_copy
from albert_tf.training.run import RECIPE, Run
from albert_tf.training.teacher import TeacherBatches, measure_usage

WHOLE_VOCABULARY_UNTIL = 5  # beyond this speed-up the vocabulary would be most of the file, so it shrinks too
TEXT_BUDGET, MOST_VARIATIONS = 200_000, 30  # pieces to distil on; and the most that is made, as a multiple of the rows


def compress(
    model: StrPath,
    train: StrPath,
    *,
    eval: StrPath | None = None,
    speedup: float = 3,
    max_drop: float = 3,
    out: StrPath | None = None,
    unlabelled: StrPath | None = None,
    vocab_size: int | None = None,
    no_teacher: bool = False,
    variations: float | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    warmup_steps: int | None = None,
    max_examples: int | None = None,
    columns: dict[str, str] | None = None,
    seed: int = 0,
    **execution: Any,
) -> dict[str, Any]:
    """Writes a model folder that is about `speedup` times faster than `model`, and returns what that cost.

    >>> compress("runs/reviews", "reviews.csv", speedup=10)["points_lost"]
    """
    require_positive(epochs=epochs, batch_size=batch_size, max_examples=max_examples, vocab_size=vocab_size)
    if not 1 <= speedup <= 100:
        raise AlbertError(f"--speedup must be from 1 to 100, not {speedup}")
    if variations is not None and not 0 <= variations <= 100:
        raise AlbertError(f"--variations must be from 0 to 100, not {variations}")
    if no_teacher and unlabelled:
        raise AlbertError("--unlabelled needs a teacher to label it: leave out --no-teacher")
    devices, source = Devices(Execution(**execution)), ModelFolder.open(local_copy(model))
    if not source.card.is_finetuned or not source.config.has_one_block:
        raise AlbertError(f"{model}: compress takes a fine-tuned model with one shared block; run finetune first")
    source.warn_if_not_learnt()
    task = TASKS[source.card.task](source.tokenizer(), source.card)
    check_flags(devices, batch_size or task.default_batch, learning_rate, warmup_steps, seed)
    found = Columns(columns or {}, dict(source.card.columns))
    labelled = read_labelled(task, Path(train), found)
    eval_examples = read_labelled(task, Path(eval), found) if eval else []
    more_inputs = list(task.read_inputs(Path(unlabelled), found)) if unlabelled else []
    settings = {
        "command": "compress", "recipe": RECIPE, "model": fingerprint([source.path / WEIGHTS]), "speedup": speedup,
        "data": data_fingerprint(train, eval, unlabelled), "columns": found.found, "max_examples": max_examples,
        "no_teacher": no_teacher,
    }  # fmt: skip
    out = out or Path("runs") / f"{Path(model).resolve().name}-{speedup:g}x"
    refuse_overwriting(source, out)

    with Run(out, settings, devices) as run:
        files = LabelledFile(train, labelled), LabelledFile(eval, eval_examples) if eval else None
        comparison = plan_comparison(task, source.path, *files, max_examples, seed, run.has_first_recipe)
        examples, held_out = comparison.trained, comparison.scored
        inputs = [part for example in examples for part in task.scored_inputs(example)] + more_inputs
        size = vocab_size or round(source.config.vocab_size * min(WHOLE_VOCABULARY_UNTIL / speedup, 1))
        thin_task, old_ids = _with_trimmed_vocabulary(task, inputs, size)
        if no_teacher:
            samples = make_samples(thin_task, examples)
        else:
            samples = [sample for example in inputs for sample in thin_task.unlabelled_samples(example)]
        if variations is None:  # who sets --epochs has sized the run
            variations = 1 if epochs or run.has_first_recipe else _variations_for_budget(samples)
        if not no_teacher:
            words = load_keras(source).backbone.embeddings.words.numpy()[old_ids]
            samples += vary(samples, words, thin_task.tokenizer.special, variations, seed)
        batches = LengthBatches(samples, batch_size or task.default_batch, seed, static=devices.xla)
        steps = math.ceil((epochs or speedup**0.5) * batches.steps_per_epoch)
        rate = learning_rate or rate_for_width(source.config) * speedup**0.5
        recipe = Recipe(steps, batches.size, rate, steps // 10 if warmup_steps is None else warmup_steps, seed=seed)
        run.add_settings({"vocab_size": len(old_ids), "variations": variations, **dataclasses.asdict(recipe)})
        if run.result is not None:
            return _judged(run.result, max_drop, speedup)

        note(f"{len(examples):,} training examples; the comparison is on {comparison.description}")
        keras.utils.set_random_seed(seed)
        with devices.strategy.scope():
            teacher = load_keras(source, devices.policy(source.config))
            config = shape_for(source.config, speedup, reads_all=teacher.head_positions() is None)
            config = dataclasses.replace(config, vocab_size=len(old_ids))
            longest = max(batches.longest, source.card.longest or 0)
            student = new_model(config, dataclasses.replace(source.card, longest=longest), teacher.dtype_policy.name)
        note(
            f"The student has {config.num_hidden_layers} passes, {config.num_attention_heads} heads, "
            f"{config.intermediate_size:,} feed-forward units and {config.vocab_size:,} pieces"
        )
        usage = measure_usage(teacher, [sample for example in examples for sample in task.samples(example)], seed)
        copy_thinned(teacher, student, *usage, old_ids)
        objective: Objective = Finetuning(student)
        teacher_batches: Batches = batches
        if not no_teacher:
            objective = Distillation(student, teacher)
            teacher_batches = TeacherBatches(batches, teacher, old_ids, run.work / "teacher")
        predictor = Predictor(thin_task, KerasEngine(student, thin_task))
        validation = Validation(lambda _: predictor.score(held_out), max(batches.steps_per_epoch, steps // 5))
        result = fit(run, devices, objective, teacher_batches, recipe, validation)
        save_folder(student, thin_task.tokenizer, run.path)
        if result["finished"] and run.chief:
            result = {key: result[key] for key in ("finished", "steps", "minutes", "examples")}
            result |= _compare(source.path, run, held_out, task.metric_for(held_out))
            result["scored_on"] = comparison.description
        return _judged(run.close(result), max_drop, speedup)


def _variations_for_budget(samples: list[Sample]) -> float:
    pieces = sum(len(row.ids) for sample in samples for row in sample.rows)
    return round(min(max(TEXT_BUDGET / pieces - 1, 1), MOST_VARIATIONS), 1)


def _with_trimmed_vocabulary(task: Task, inputs: list[Example], size: int) -> tuple[Task, np.ndarray]:
    used = np.zeros(len(task.tokenizer), np.int64)
    for row in (row for example in inputs for row in task.rows(example)):
        used[row.ids] += 1
    tokenizer, old_ids = task.tokenizer.trimmed(used, size)
    return type(task)(tokenizer, task.card), old_ids


def _compare(teacher: Path, run: Run, held_out: list[Example], metric: str) -> dict[str, Any]:
    before = load(teacher).score(held_out)[metric]
    table = tradeoff.measure({"teacher": teacher, "student": run.path}, held_out, metric, run.work)
    tradeoff.plot(run.path / "tradeoff.png", {row["int8 file"]: row for row in table}, metric)
    after = table[-1][metric]
    return {f"teacher_{metric}": before, metric: after, "points_lost": 100 * (before - after), "table": table}


def _judged(result: dict[str, Any], max_drop: float, speedup: float) -> dict[str, Any]:
    if "points_lost" not in result:
        return result
    if result["points_lost"] <= max_drop:
        return {**result, "within_max_drop": True}
    milder = f"try --speedup {round(speedup**0.6, 1):g}, or " if speedup >= 1.5 else ""
    next_step = f"{milder}give more text like yours as --unlabelled FILE, with a new --out"
    return {**result, "within_max_drop": False, "next_step": next_step}
