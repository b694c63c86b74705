"""Reads the inputs of a pre-training run, and makes its plan from them."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from albert_tf.core.errors import AlbertError
from albert_tf.options.training import PretrainOptions
from albert_tf.pretraining.order_head import ORDER_HEAD_STEPS
from albert_tf.pretraining.prepare import as_list
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.corpus_files import MANIFEST, vocabulary_file
from albert_tf.storage.folder import ModelFolder, weight_files
from albert_tf.storage.remote import local_copy, open_corpus_path
from albert_tf.text.corpus import find_files
from albert_tf.training.inputs import checked_length
from albert_tf.training.plan import Plan, Recipe, Request

STEPS, CONTINUED_STEPS = 6000, 1000
BATCH_SIZE, FIXED_BATCH_SIZE = 32, 128  # fixed examples are mostly short
TAUGHT_EPOCHS = 4  # the teacher reads only as much text as the run can go through this many times
TAUGHT_RATE = 3  # with a teacher, the learning rate is this many times the usual one
MOST_EXAMPLES = 2_000_000  # fixed examples are held in memory


@dataclass(frozen=True)
class Given:
    """The models and files that the options name."""

    source: ModelFolder | None
    teacher: ModelFolder | None
    config: AlbertConfig
    urls: dict[Path, str | None]  # the local path of each --corpus, and its address if it is remote
    prepared: Path | None
    files: list[Path]


@dataclass(frozen=True, kw_only=True)
class PretrainPlan(Plan):
    length: int
    mask_cap: int | None
    most_examples: int | None = None  # the limit on fixed examples; with None, new pairs are cut in each epoch


def read(options: PretrainOptions) -> tuple[Given, Request]:
    source, teacher = (
        ModelFolder.open(local_copy(name)) if name else None for name in (options.start, options.teacher)
    )
    preset = options.preset or ("mini" if teacher else "tiny")
    config = source.config if source else AlbertConfig.preset(preset, **(options.architecture or {}))
    checked_length(options.length, 0, config.max_position_embeddings)  # fail before --force clears anything
    out = options.out or Path("runs") / (f"{Path(options.start).name}-continued" if options.start else preset)
    urls = dict(map(open_corpus_path, as_list(options.corpus)))
    prepared = next((path for path in urls if (path / MANIFEST).is_file()), None)
    if prepared and options.has_fixed_examples:
        raise AlbertError(f"{prepared}: --teacher and --layout lines need the raw text, and this corpus is prepared")
    if prepared and (len(urls) > 1 or options.shapes_vocabulary):
        raise AlbertError(f"{prepared}: a prepared corpus has its vocabulary, and must be the only --corpus")
    files = [prepared / MANIFEST, vocabulary_file(prepared)] if prepared else _raw_files(list(urls), Path(out))
    inputs = {
        "corpus": files,
        "start": weight_files(source.path) if source else [],
        "teacher": weight_files(teacher.path) if teacher else [],
    }
    vocabulary = [options.vocab_size, options.cased, options.keep_accents]
    found = {**dataclasses.asdict(config), "vocabulary": vocabulary, "optimizer": _optimizer(options)}
    return Given(source, teacher, config, urls, prepared, files), Request("pretrain", options, out, inputs, found)


def _raw_files(paths: list[Path], out: Path) -> list[Path]:
    """Returns the corpus's files. The run's folder may lie inside the corpus, so its own files are left out."""
    files = find_files(paths)
    return [file for file in files if out.resolve() not in file.resolve().parents] or files


def batch_size(options: PretrainOptions) -> int:
    return options.batch_size or (FIXED_BATCH_SIZE if options.has_fixed_examples else BATCH_SIZE)


def decide(options: PretrainOptions, given: Given) -> PretrainPlan:
    config, recipe = given.config, _recipe(options, given.config)
    length = checked_length(options.length, 64 if config.hidden_size <= 128 else 128, config.max_position_embeddings)
    mask_cap = options.mask_cap or (given.source.card.mask_cap if given.source else None)
    most_examples = None
    if options.has_fixed_examples:
        epochs = TAUGHT_EPOCHS if options.teacher else 1
        most_examples = min(max(recipe.steps // epochs, 1) * recipe.batch_size, MOST_EXAMPLES)
    return PretrainPlan(recipe=recipe, length=length, mask_cap=mask_cap, most_examples=most_examples)


def _optimizer(options: PretrainOptions) -> str:
    return options.optimizer or ("muon" if options.teacher else "adamw")


def _recipe(options: PretrainOptions, config: AlbertConfig) -> Recipe:
    continued, size, optimizer = bool(options.start), batch_size(options), _optimizer(options)
    steps = options.steps or (ORDER_HEAD_STEPS if options.only_order_head else CONTINUED_STEPS if continued else STEPS)
    rate = default_rate(config, optimizer, size, continued) * (TAUGHT_RATE if options.teacher else 1)
    warmup_steps = min(steps // 10, 3125) if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, size, options.learning_rate or rate, warmup_steps, optimizer, options.seed)


def default_rate(config: AlbertConfig, optimizer: str, batch_size: int, continued: bool) -> float:
    if optimizer == "lamb":  # the published rate, scaled by the square root of the batch size
        rate = 0.00176 * (batch_size / 4096) ** 0.5
    else:
        rate = 1e-3 * min(1, 128 / config.hidden_size)
    return rate / 5 if continued else rate
