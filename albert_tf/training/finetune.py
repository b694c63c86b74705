"""Fine-tuning on the user's own file."""

import dataclasses
import math
from collections import Counter
from pathlib import Path
from typing import Any

import keras
import numpy as np

from albert_tf.config import AlbertConfig
from albert_tf.data.buckets import LengthBatches
from albert_tf.disk import StrPath, fingerprint
from albert_tf.errors import AlbertError, note, require_choice, require_positive
from albert_tf.folder import DEFAULT_MODEL, WEIGHTS, Card, ModelFolder
from albert_tf.modeling.heads import new_model
from albert_tf.modeling.objectives import Finetuning
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, read_labelled
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from albert_tf.tasks.base import Example, Sample, Task
from albert_tf.tasks.tables import Columns
from albert_tf.text.files import files_under
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.execution import Devices, Execution
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.remote import local_copy
from albert_tf.training.run import Run

HELD_OUT_SHARE, HELD_OUT_MOST = 0.1, 1000
MIN_LENGTH = 8


def finetune(
    train: StrPath,
    *,
    task: str = "classify",
    eval: StrPath | None = None,
    start: StrPath = DEFAULT_MODEL,
    out: StrPath | None = None,
    epochs: float = 3,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    warmup_steps: int | None = None,
    length: int | None = None,
    keep: str = "best",
    max_examples: int | None = None,
    label_smoothing: float = 0.0,
    class_weights: bool = False,
    columns: dict[str, str] | None = None,
    seed: int = 0,
    **execution: Any,
) -> dict[str, Any]:
    """Trains `start` on a labelled file, writes a model folder to `out` and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["accuracy"]
    """
    require_choice("--task", task, FINETUNING_TASKS)
    require_choice("--keep", keep, ("best", "last"))
    require_positive(epochs=epochs, batch_size=batch_size, max_examples=max_examples)
    if not 0 <= label_smoothing < 1 or (label_smoothing and task not in ("classify", "tag")):
        raise AlbertError("--label-smoothing is for classify and tag, and must be from 0 to below 1")
    if class_weights and task != "classify":
        raise AlbertError("--class-weights is for classify")
    devices = Devices(Execution(**execution))
    source = ModelFolder.open(local_copy(start))
    kind, tokenizer = TASKS[task], Tokenizer.of(source)
    length = checked_length(length, kind.default_length, source.config.max_position_embeddings)

    found = Columns(columns or {})
    card = Card(task, length=length, pooling=source.card.pooling, normalize=source.card.normalize)
    examples = read_labelled(kind(tokenizer, card), Path(train), found, check=False)
    card = dataclasses.replace(kind(tokenizer, card).describe(examples), columns=found.found)
    definition = kind(tokenizer, card)
    examples, held_out = split_examples(definition, examples, eval, found, max_examples, seed)
    samples = make_samples(definition, examples)
    rows = [row for e in held_out for part in definition.scored_inputs(e) for row in definition.rows(part)]
    if class_weights:
        _balance(samples)
    batches = LengthBatches(samples, batch_size or kind.default_batch, seed, static=devices.xla)
    card = dataclasses.replace(card, longest=max(batches.longest, *(len(row.ids) for row in rows)))

    steps = math.ceil(epochs * batches.steps_per_epoch)
    rate = default_rate(source.config) if learning_rate is None else learning_rate
    recipe = Recipe(steps, batches.size, rate, steps // 10 if warmup_steps is None else warmup_steps, seed=seed)
    devices.check_batch(recipe.batch_size)
    settings = {
        "command": "finetune", "task": task, "start": fingerprint([source.path / WEIGHTS]),
        "data": data_fingerprint(train, eval), "columns": card.columns, "length": length, "keep": keep,
        "max_examples": max_examples, "label_smoothing": label_smoothing, "class_weights": class_weights,
        **dataclasses.asdict(recipe),
    }  # fmt: skip
    out = out or Path("runs") / Path(train).name.split(".")[0]
    refuse_overwriting(source, out)
    with Run(out, settings, devices) as run:
        if run.result is not None:
            return run.result
        keras.utils.set_random_seed(seed)
        with devices.strategy.scope():
            model = new_model(source.config, card, devices.policy(source.config))
        same_head = (source.card.task, source.card.labels) == (task, card.labels)
        load_into(model if same_head else model.backbone, source)
        predictor = Predictor(definition, KerasEngine(model, task))
        validation = _validation(predictor, held_out, keep, batches.steps_per_epoch, steps)
        result = fit(run, devices, Finetuning(model, label_smoothing), batches, recipe, validation)
        save_folder(model, tokenizer, run.path)
        return run.close(result)


def default_rate(config: AlbertConfig) -> float:
    """3e-5 suits base; narrower models take a higher rate, and wider ones a lower."""
    return 3e-5 * (768 / config.hidden_size) ** 1.5


def checked_length(length: int | None, default: int, limit: int) -> int:
    if length is not None and not MIN_LENGTH <= length <= limit:
        raise AlbertError(f"--length must be from {MIN_LENGTH} to {limit} for this model, not {length}")
    return length or min(default, limit)


def refuse_overwriting(source: ModelFolder, out: StrPath) -> None:
    if Path(out).resolve() == source.path.resolve():
        raise AlbertError(f"{out}: this is the model to start from; choose another --out")


def data_fingerprint(*paths: StrPath | None) -> str:
    given = [Path(path) for path in paths if path]
    return fingerprint(file for path in given for file in (files_under(path) if path.is_dir() else [path]))


def split_examples(
    task: Task, examples: list[Example], eval: StrPath | None, columns: Columns, most: int | None, seed: int
) -> tuple[list[Example], list[Example]]:
    """Training and validation examples; without an `eval` file, the latter are held out."""
    random = np.random.default_rng(abs(seed))
    if eval:
        held_out = read_labelled(task, Path(eval), columns)
    else:
        examples, held_out = _hold_out(task, examples, random)
    if most and most < len(examples):
        examples = [examples[index] for index in np.sort(random.permutation(len(examples))[:most])]
    note(f"{len(examples):,} training examples, and {len(held_out):,} {'to evaluate' if eval else 'held out'}")
    return examples, held_out


def _hold_out(task: Task, examples: list[Example], random: np.random.Generator) -> tuple[list[Example], list[Example]]:
    # Repeats of a text, and questions on one passage, stay on one side. Each class keeps an example.
    groups: dict[tuple[str | None, ...], list[Example]] = {}
    for example in examples:
        passages = {"answer": (example.text_b,), "choose": (example.text or example.text_b,)}
        groups.setdefault(passages.get(task.name, (example.text, example.text_b)), []).append(example)

    def classes(group: list[Example]) -> Counter[str]:
        return Counter(example.target for example in group if task.name == "classify")

    keys, left = list(groups), classes(examples)
    wanted = min(max(round(HELD_OUT_SHARE * len(examples)), 1), HELD_OUT_MOST)
    held_out: list[Example] = []
    for index in random.permutation(len(keys)):
        if len(held_out) >= wanted or len(groups) == 1:
            break
        taken = classes(groups[keys[index]])
        if all(left[label] > count for label, count in taken.items()):
            left.subtract(taken)
            held_out += groups.pop(keys[index])
    if not held_out:
        raise AlbertError(f"{examples[0].where}: too few different rows to hold any out; add rows, or give --eval")
    return [example for group in groups.values() for example in group], held_out


def make_samples(task: Task, examples: list[Example]) -> list[Sample]:
    made = [task.samples(example) for example in examples]
    if cut := sum(any(row.truncated for sample in group for row in sample.rows) for group in made):
        note(f"{cut:,} of {len(examples):,} training examples are truncated to {task.length} pieces (--length)")
    return [sample for group in made for sample in group]


def metric_of(task: Task, examples: list[Example]) -> str:
    return "accuracy" if task.name == "embed" and examples[0].target is None else task.metric


def _validation(predictor: Predictor, held_out: list[Example], keep: str, epoch: int, steps: int) -> Validation:
    metric = metric_of(predictor.definition, held_out)
    if keep == "last":
        return Validation(lambda _: predictor.score(held_out), steps)
    return Validation(lambda _: predictor.score(held_out), epoch * math.ceil(steps / epoch / 10), metric)


def _balance(samples: list[Sample]) -> None:
    counts = Counter(sample.targets["label"] for sample in samples)
    for sample in samples:
        sample.targets["weight"] = len(samples) / (len(counts) * counts[sample.targets["label"]])
