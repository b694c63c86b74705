"""`compress`: thin a fine-tuned model, and teach the thin one to answer as the first did."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np

from albert_tf.compression import tradeoff
from albert_tf.compression.augmentation import augment
from albert_tf.compression.comparison import LabelledFile, plan_comparison
from albert_tf.compression.factorizing import factorize
from albert_tf.compression.pruning import copy_pruned, is_narrower, shape_for
from albert_tf.compression.realigning import refit_head
from albert_tf.compression.teacher import TeacherBatches, measure_usage
from albert_tf.core.disk import fingerprint
from albert_tf.core.errors import AlbertError, note
from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import Batches
from albert_tf.finetuning.defaults import rate_for_width
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Distillation, Finetuning, LayerDistillation, Objective
from albert_tf.modeling.weights import load_keras, save_folder
from albert_tf.options.flags import takes
from albert_tf.options.training import CompressOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, load
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.results import CompressResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import WEIGHTS
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.inputs import data_fingerprint, make_samples
from albert_tf.training.remote import local_copy
from albert_tf.training.run import RECIPE, Run

WHOLE_VOCABULARY_UNTIL = 5  # beyond this speed-up the vocabulary would be most of the file, so it shrinks too
WORDS_PER_BLOCK_WEIGHT = 0.9  # where layers are not shared, the words get nearly as many weights as the layers
STATE_WEIGHT = 10  # of the unexplained share of the teacher's states, beside the answers' divergence
TEXT_BUDGET, MOST_VARIATIONS = 200_000, 30  # tokens to distil on; and the most that is made, as a multiple of the rows


@takes(CompressOptions)
def compress(options: CompressOptions) -> CompressResult:
    """Writes a model folder that is about `speedup` times faster than `model`, and returns what that cost.

    >>> compress("runs/reviews", "reviews.csv", speedup=10)["points_lost"]
    """
    devices, source = (
        Devices(options),
        ModelFolder.open(local_copy(options.model)).with_flags(options.pair, options.abstain),
    )
    if not source.card.is_finetuned:
        raise AlbertError(f"{options.model}: compress takes a fine-tuned model; run finetune first")
    if not (source.config.has_one_block or source.config.has_block_for_each_layer):
        raise AlbertError(f"{options.model}: compress takes a model whose layers share all of their weights, or none")
    if (options.embedding_size or 0) >= source.config.embedding_size:
        raise AlbertError(f"--embedding-size must be below this model's {source.config.embedding_size}")
    source.warn_if_not_learnt()
    task = TASKS[source.card.task](source.tokenizer(), source.card)
    pooling = _student_pooling(source, task, options.pooling)
    devices.check_batch(options.batch_size or task.default_batch)
    columns = Columns.of(options.columns, source.card)
    train_data = as_source(options.train)
    eval_data, unlabelled = (as_source(path) if path else None for path in (options.eval, options.unlabelled))
    sources = train_data, eval_data, unlabelled
    train = LabelledFile(train_data, task.reader.read_labelled(train_data, columns))
    eval = LabelledFile(eval_data, task.reader.read_labelled(eval_data, columns)) if eval_data else None
    more_inputs = (
        [each for each in task.reader.read_inputs(unlabelled, columns) if not each.is_blank] if unlabelled else []
    )
    settings = {
        "command": "compress",
        "recipe": RECIPE,
        "model": fingerprint([source.path / WEIGHTS]),
        "data": data_fingerprint(*sources),
        "columns": columns.found,
        **options.settings(),
    }
    out = options.out or Path("runs") / f"{Path(options.model).resolve().name}-{options.speedup:g}x"

    with Run(out, settings, devices, inputs=[source.path, *sources]) as run:
        comparison = plan_comparison(
            task, source.path, train, eval, options.max_examples, options.seed, run.has_first_recipe
        )
        text = _student_text(run, options, source, task, comparison.trained, more_inputs)
        batches = LengthBatches(text.samples, options.batch_size or task.default_batch, options.seed, devices.shapes)
        recipe = _recipe(options, source.config, batches)
        run.add_settings({"vocab_size": len(text.old_ids), "variations": text.variations, **dataclasses.asdict(recipe)})
        if run.result is not None:
            return _judged(run.result, options)

        note(f"{len(comparison.trained):,} training examples; the comparison is on {comparison.description}")
        keras.utils.set_random_seed(options.seed)
        longest = max(batches.longest, source.card.longest or 0)
        card = dataclasses.replace(source.card, head_pooling=pooling, longest=longest)
        teacher, student = _teacher_and_student(devices, source, options, len(text.old_ids), card)
        _thin(teacher, student, task, comparison.trained, text.old_ids, options.seed)
        if options.embedding_size:
            factorize(teacher.backbone, student.backbone, text.old_ids, text.samples, options.seed)
        objective: Objective = Finetuning(student)
        training_batches: Batches = batches
        if not options.no_teacher:
            training_batches = TeacherBatches(batches, teacher, text.old_ids, run.work / "teacher")
            objective = _distillation(student, teacher, training_batches)
        predictor = Predictor(text.task, KerasEngine(student, text.task))
        every = max(batches.steps_per_epoch, recipe.steps // 5)
        validation = Validation(lambda _: predictor.score(comparison.scored), every)
        result = fit(run, devices, objective, training_batches, recipe, validation)
        save_folder(student, text.task.tokenizer, run.path)
        if result["finished"] and run.chief:
            result = {key: result[key] for key in ("finished", "steps", "minutes", "examples")}
            result |= _compare(source.path, run, comparison.scored, task.scorer.metric_for(comparison.scored))
            result["scored_on"] = comparison.description
        return _judged(run.close(result), options)


@dataclass(frozen=True)
class _StudentText:
    task: Task  # with the trimmed vocabulary
    old_ids: np.ndarray  # the teacher's id of each of its tokens
    samples: list[Sample]
    variations: float


def _student_text(
    run: Run, options: CompressOptions, source: ModelFolder, task: Task, labelled: list[Example], more: list[Example]
) -> _StudentText:
    inputs = [part for example in labelled for part in task.scored_inputs(example)] + more
    size = options.vocab_size or _default_vocab_size(source.config, options.speedup)
    thin_task, old_ids = _with_trimmed_vocabulary(task, inputs, size)
    if options.no_teacher:
        samples = make_samples(thin_task, labelled)
    else:
        samples = [sample for example in inputs for sample in thin_task.unlabelled_samples(example)]
    variations = options.variations
    if variations is None:  # who sets --epochs has sized the run
        variations = 1 if options.epochs or run.has_first_recipe else _variations_for_budget(samples)
    if variations and not options.no_teacher:
        words = load_keras(source).backbone.embeddings.words.numpy()[old_ids]
        samples += augment(samples, words, thin_task.tokenizer.special, variations, options.seed)
    return _StudentText(thin_task, old_ids, samples, variations)


def _student_pooling(teacher: ModelFolder, task: Task, asked: str | None) -> str:
    """[CLS] gathers a text mostly in the last layers, so a student that has lost them reads the mean."""
    if not teacher.config.has_one_block and task.has_head and "pooling" in task.options:
        return asked or "mean"
    if asked:
        raise AlbertError("--pooling is for a model with unshared layers, whose head reads a whole text")
    return teacher.card.head_pooling


def _default_vocab_size(teacher: AlbertConfig, speedup: float) -> int:
    if teacher.has_one_block:
        return round(teacher.vocab_size * min(WHOLE_VOCABULARY_UNTIL / speedup, 1))
    counts = shape_for(teacher, speedup, reads_all=True).parameter_counts()
    weights = WORDS_PER_BLOCK_WEIGHT * (counts["attention"] + counts["feed_forward"])
    return min(round(weights / teacher.embedding_size), teacher.vocab_size)


def _thin(
    teacher: TaskModel, student: TaskModel, task: Task, labelled: list[Example], old_ids: np.ndarray, seed: int
) -> None:
    usages = []
    if teacher.config.has_one_block or is_narrower(student.config, teacher.config):
        samples = [sample for example in labelled for sample in task.samples(example)]
        usages = measure_usage(teacher, samples, seed, len(student.backbone.blocks))
    copy_pruned(teacher, student, usages, old_ids)


def _distillation(student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> Objective:
    if teacher.config.has_one_block:
        return Distillation(student, teacher)
    student.backbone.embeddings.words.trainable = False  # or the words of the user's text would part from the others
    if student.first_head_layer() is None:
        return LayerDistillation(student, teacher)
    return LayerDistillation(student, teacher, STATE_WEIGHT / refit_head(student, teacher, batches))


def _recipe(options: CompressOptions, teacher: AlbertConfig, batches: LengthBatches) -> Recipe:
    steps = math.ceil((options.epochs or options.speedup**0.5) * batches.steps_per_epoch)
    rate = options.learning_rate or rate_for_width(teacher) * options.speedup**0.5
    warmup_steps = steps // 10 if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, batches.size, rate, warmup_steps, seed=options.seed)


def _teacher_and_student(
    devices: Devices, source: ModelFolder, options: CompressOptions, vocab_size: int, card: Card
) -> tuple[TaskModel, TaskModel]:
    with devices.strategy.scope():
        teacher = load_keras(source, devices.policy(source.config))
        reads_all = teacher.head_positions() is None or not source.config.has_one_block
        config = dataclasses.replace(shape_for(source.config, options.speedup, reads_all), vocab_size=vocab_size)
        if options.embedding_size:
            config = dataclasses.replace(config, embedding_size=options.embedding_size, embedding_projection=True)
        if not source.config.has_one_block:  # a student has little to spare, and soft answers regularize it
            config = dataclasses.replace(config, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
        student = new_model(config, card, teacher.dtype_policy.name)
    note(
        f"The student has {config.num_hidden_layers} {'passes' if config.has_one_block else 'layers'}, "
        f"{config.num_attention_heads} heads, "
        f"{config.intermediate_size:,} feed-forward units and {config.vocab_size:,} tokens"
    )
    return teacher, student


def _variations_for_budget(samples: list[Sample]) -> float:
    tokens = sum(len(row.ids) for sample in samples for row in sample.rows)
    return round(min(max(TEXT_BUDGET / tokens - 1, 1), MOST_VARIATIONS), 1)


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


def _judged(result: dict[str, Any], options: CompressOptions) -> CompressResult:
    judged = cast(CompressResult, dict(result))
    if "points_lost" in judged:
        judged["within_max_drop"] = judged["points_lost"] <= options.max_drop
        if not judged["within_max_drop"]:
            milder = f"try --speedup {round(options.speedup**0.6, 1):g}, or " if options.speedup >= 1.5 else ""
            judged["next_step"] = f"{milder}give more text like yours as --unlabelled FILE, with a new --out"
    return judged
