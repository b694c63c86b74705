"""Pre-training: masked words and sentence order, from scratch or from a model."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import keras

from albert_tf.core.errors import AlbertError, note
from albert_tf.data.dataset import checked_service
from albert_tf.data.prepare import open_for_training, prepare_folder
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import MANIFEST, Corpus, vocabulary_file
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.objectives import Pretraining
from albert_tf.modeling.weights import load_into
from albert_tf.options.flags import takes
from albert_tf.options.training import PretrainOptions
from albert_tf.pretraining.neighbour_start import start_at_neighbours
from albert_tf.pretraining.order_head import ORDER_HEAD_STEPS, fit_order_head
from albert_tf.pretraining.prepare import as_list
from albert_tf.runtime.pretraining_scores import Scorer
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.results import PretrainResult
from albert_tf.storage.folder import ModelFolder, weight_files
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.text.corpus import find_files
from albert_tf.text.loading import VOCABULARY
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.inputs import check_unknown_share, checked_length
from albert_tf.training.plan import Plan, Recipe, Request
from albert_tf.training.remote import local_copy, open_corpus_path
from albert_tf.training.run import open_run

STEPS, CONTINUED_STEPS, BATCH_SIZE = 6000, 1000, 32
STALLED_WITHIN = 0.1  # nats of the unigram loss


@dataclass(frozen=True)
class Given:
    """What was read."""

    source: ModelFolder | None
    config: AlbertConfig
    urls: dict[Path, str | None]  # each --corpus, and its address if it is remote
    prepared: Path | None
    files: list[Path]


@dataclass(frozen=True, kw_only=True)
class PretrainPlan(Plan):
    length: int
    mask_cap: int | None


@takes(PretrainOptions)
def pretrain(options: PretrainOptions) -> PretrainResult:
    """Trains on raw text or a prepared corpus, writes a model folder to `out` and returns held-out scores.

    >>> pretrain("books/", preset="tiny", out="runs/books")["mlm_loss"]
    """
    devices = Devices(options)
    devices.check_batch(options.batch_size or BATCH_SIZE)
    service = checked_service(options.data_service) if options.data_service else None
    given, request = _read(options)
    with open_run(request, devices, PretrainPlan, lambda: _decide(options, given.source, given.config)) as run:
        if run.result:
            return cast(PretrainResult, run.result)
        plan, source, text = run.plan, given.source, _corpus(given, options, run.work)
        run.vocabulary = text.tokenizer.digest
        if devices.json_from_chief(run.vocabulary) != run.vocabulary:
            raise AlbertError("the workers' vocabularies differ; give all of them one prepared corpus")

        keras.utils.set_random_seed(options.seed)
        config = dataclasses.replace(given.config, vocab_size=len(text.tokenizer))
        with devices.strategy.scope():
            model = AlbertPretrainer(config, _card(source, plan, options.only_order_head), dtype=devices.policy(config))
        initialise(model, source, text)
        size, steps, sentence_task = plan.recipe.batch_size, plan.recipe.steps, options.sentence_task
        batches = PretrainingBatches(
            text.train, text.tokenizer, size, plan.length, options.seed, plan.mask_cap, sentence_task
        )
        held_out = dataclasses.replace(batches, stream=text.held_out)

        if options.only_order_head:
            result = fit_order_head(model, batches, steps, held_out, options.held_out_pairs)
        else:
            scorer, before = Scorer(model, text), {}
            if source and "mlm" in source.card.heads and run.chief:  # the model has its first weights until `fit`
                before = {"mlm_loss_before": scorer(held_out, options.held_out_pairs)["mlm_loss"]}
                note(f"Before any step: held-out mlm_loss {before['mlm_loss_before']:.4f}")
            validation = _validation(scorer, held_out, options.held_out_pairs, steps)
            fitted = fit(run, devices, Pretraining(model), batches, validation, service)
            result = fitted.summary | before | fitted.scores

        if sentence_task == "nsp":  # that head does not answer `order`
            model.card = dataclasses.replace(model.card, heads=("mlm",))
        run.save_model(model, text.tokenizer, source.trained_rows() if source else TrainedRows())
        return cast(PretrainResult, run.close(result))


def _read(options: PretrainOptions) -> tuple[Given, Request]:
    source, preset = ModelFolder.open(local_copy(options.start)) if options.start else None, options.preset or "tiny"
    config = source.config if source else AlbertConfig.preset(preset, **(options.architecture or {}))
    checked_length(options.length, 0, config.max_position_embeddings)  # before --force clears anything
    out = options.out or Path("runs") / (f"{Path(options.start).name}-continued" if options.start else preset)
    urls = dict(map(open_corpus_path, as_list(options.corpus)))
    prepared = next((path for path in urls if (path / MANIFEST).is_file()), None)
    if prepared and (len(urls) > 1 or options.shapes_vocabulary):
        raise AlbertError(f"{prepared}: a prepared corpus has its vocabulary, and must be the only --corpus")
    files = [prepared / MANIFEST, vocabulary_file(prepared)] if prepared else _raw_files(list(urls), Path(out))
    inputs = {"corpus": files, "start": weight_files(source.path) if source else []}
    found = {**dataclasses.asdict(config), "vocabulary": [options.vocab_size, options.cased, options.keep_accents]}
    return Given(source, config, urls, prepared, files), Request("pretrain", options, out, inputs, found)


def _decide(options: PretrainOptions, source: ModelFolder | None, config: AlbertConfig) -> PretrainPlan:
    length = checked_length(options.length, 64 if config.hidden_size <= 128 else 128, config.max_position_embeddings)
    mask_cap = options.mask_cap or (source.card.mask_cap if source else None)
    return PretrainPlan(recipe=_recipe(options, config), length=length, mask_cap=mask_cap)


def _corpus(given: Given, options: PretrainOptions, work: Path) -> Corpus:
    prepared, source = given.prepared, given.source
    tokenizer = source.tokenizer() if source else None
    if not prepared:
        _prepare_in(work, given.files, tokenizer, options.vocab_size or given.config.vocab_size, options)
    text = open_for_training(prepared or work, list(given.urls), given.urls[prepared] if prepared else None)
    if tokenizer and tokenizer.digest != text.tokenizer.digest:
        raise AlbertError(
            f"{prepared}: prepared with another vocabulary; run prepare again with --from {options.start}"
        )
    if source:
        check_unknown_share(text.unknown_share, source.name)
    return text


def _recipe(options: PretrainOptions, config: AlbertConfig) -> Recipe:
    continued, batch_size = bool(options.start), options.batch_size or BATCH_SIZE
    steps = options.steps or (ORDER_HEAD_STEPS if options.only_order_head else CONTINUED_STEPS if continued else STEPS)
    rate = options.learning_rate or default_rate(config, options.optimizer, batch_size, continued)
    warmup_steps = min(steps // 10, 3125) if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, batch_size, rate, warmup_steps, options.optimizer, options.seed)


def _raw_files(paths: list[Path], out: Path) -> list[Path]:
    """A run may lie inside the folder of its text."""
    files = find_files(paths)
    return [file for file in files if out.resolve() not in file.resolve().parents] or files


def _prepare_in(
    work: Path, files: list[Path], tokenizer: Tokenizer | None, size: int, options: PretrainOptions
) -> None:
    restart = not (work / MANIFEST).exists()
    if restart:  # a run that was killed before it wrote the manifest leaves this
        (work / (tokenizer.file_name if tokenizer else VOCABULARY)).unlink(missing_ok=True)
    prepare_folder(files, work, tokenizer, size, options.cased, options.keep_accents, options.layout, force=restart)


def default_rate(config: AlbertConfig, optimizer: str, batch_size: int, continued: bool) -> float:
    if optimizer == "lamb":  # the published rate, by the square-root rule
        rate = 0.00176 * (batch_size / 4096) ** 0.5
    else:
        rate = 1e-3 * min(1, 128 / config.hidden_size)
    return rate / 5 if continued else rate


def _card(source: ModelFolder | None, plan: PretrainPlan, only_order_head: bool) -> Card:
    heads = ("sop",) if source and only_order_head and "mlm" not in source.card.heads else ("mlm", "sop")
    length = max(plan.length, source.card.length if source else 0)
    return Card(length=length, longest=plan.length, mask_cap=plan.mask_cap, heads=heads)


def initialise(model: AlbertPretrainer, source: ModelFolder | None, text: Corpus) -> None:
    model.words.bias.assign(text.log_unigram - text.log_unigram.mean())
    if source is None:
        start_at_neighbours(model.backbone)
        return
    card, stored = model.card, source.card.heads
    model.card = dataclasses.replace(card, heads=stored)
    load_into(model.backbone if source.card.is_finetuned else model, source)
    model.card = card
    if "nsp" in stored:
        note(f"The SOP head starts from the next-sentence head of {source.name}")
    elif fresh := [head for head in card.heads if head not in stored]:
        note(f"{source.name} has no {' or '.join(fresh).upper()} head, so that starts untrained")


def _validation(scorer: Scorer, held_out: PretrainingBatches, pairs: int, steps: int) -> Validation:
    def score(step: int) -> dict[str, Any]:
        scores = scorer(held_out, pairs if step == steps else -(-pairs // 4))
        if step > min(steps / 2, 2000) and scores["mlm_loss"] > scores["unigram_loss"] - STALLED_WITHIN:
            note(
                "Warning: the loss sits at the unigram level, so nothing is learnt from context yet; "
                "try more --steps, a lower --learning-rate or a shorter --length"
            )
        return scores

    return Validation(score, min(max(steps // 5, 100), 5000))
