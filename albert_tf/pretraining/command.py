"""Pre-training: masked words and sentence order, from scratch or from a model."""

import dataclasses
from pathlib import Path
from typing import Any, cast

import keras

from albert_tf.core.disk import fingerprint
from albert_tf.core.errors import AlbertError, note
from albert_tf.data.dataset import checked_service
from albert_tf.data.prepare import open_for_training, prepare_folder
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import MANIFEST, Corpus, vocabulary_file
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.objectives import Pretraining
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.options.flags import takes
from albert_tf.options.training import PretrainOptions
from albert_tf.pretraining.neighbour_start import start_at_neighbours
from albert_tf.pretraining.order_head import ORDER_HEAD_STEPS, fit_order_head
from albert_tf.pretraining.prepare import as_list
from albert_tf.runtime.pretraining_scores import Scorer
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.results import PretrainResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import WEIGHTS
from albert_tf.text.corpus import find_files
from albert_tf.text.loading import VOCABULARY
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.inputs import check_unknown_share, checked_length
from albert_tf.training.remote import local_copy, open_corpus_path
from albert_tf.training.run import Run

STEPS, CONTINUED_STEPS, BATCH_SIZE = 6000, 1000, 32
STALLED_WITHIN = 0.1  # nats of the unigram loss


@takes(PretrainOptions)
def pretrain(options: PretrainOptions) -> PretrainResult:
    """Trains on raw text or a prepared corpus, writes a model folder to `out` and returns held-out scores.

    >>> pretrain("books/", preset="tiny", out="runs/books")["mlm_loss"]
    """
    devices, preset = Devices(options), options.preset or "tiny"
    source = ModelFolder.open(local_copy(options.start)) if options.start else None
    config = source.config if source else AlbertConfig.preset(preset, **(options.architecture or {}))
    length = checked_length(options.length, 64 if config.hidden_size <= 128 else 128, config.max_position_embeddings)
    card, recipe = _card(source, length, options.mask_cap, options.only_order_head), _recipe(options, config)
    devices.check_batch(recipe.batch_size)
    service = checked_service(options.data_service) if options.data_service else None

    out = options.out or Path("runs") / (f"{Path(options.start).name}-continued" if options.start else preset)
    urls = dict(map(open_corpus_path, as_list(options.corpus)))
    paths = list(urls)
    prepared = next((path for path in paths if (path / MANIFEST).is_file()), None)
    if prepared and (len(paths) > 1 or options.shapes_vocabulary):
        raise AlbertError(f"{prepared}: a prepared corpus has its vocabulary, and must be the only --corpus")
    files = [prepared / MANIFEST, vocabulary_file(prepared)] if prepared else _raw_files(paths, Path(out))
    settings = {
        "command": "pretrain",
        "corpus": fingerprint(files),
        "start": source and fingerprint([source.path / WEIGHTS]),
        **options.settings(),
        **dataclasses.asdict(config),
        **dataclasses.asdict(recipe),
        "length": length,
        "mask_cap": card.mask_cap,
        "vocabulary": [options.vocab_size, options.cased, options.keep_accents],
    }
    tokenizer = source.tokenizer() if source else None

    with Run(out, settings, devices, inputs=[source and source.path, prepared, *files]) as run:
        if run.result is not None:
            return cast(PretrainResult, run.result)
        if not prepared:
            _prepare_in(run.work, files, tokenizer, options.vocab_size or config.vocab_size, options)
        text = open_for_training(prepared or run.work, paths, urls[prepared] if prepared else None)
        run.vocabulary = text.tokenizer.digest
        if tokenizer and tokenizer.digest != run.vocabulary:
            raise AlbertError(
                f"{prepared}: prepared with another vocabulary; run prepare again with --from {options.start}"
            )
        if source:
            check_unknown_share(text.unknown_share, source.name)
        if devices.json_from_chief(run.vocabulary) != run.vocabulary:
            raise AlbertError("the workers' vocabularies differ; give all of them one prepared corpus")

        keras.utils.set_random_seed(options.seed)
        config = dataclasses.replace(config, vocab_size=len(text.tokenizer))
        with devices.strategy.scope():
            model = AlbertPretrainer(config, card, dtype=devices.policy(config))
        initialise(model, source, text)
        batches = PretrainingBatches(
            text.train, text.tokenizer, recipe.batch_size, length, options.seed, card.mask_cap, options.sentence_task
        )
        held_out = dataclasses.replace(batches, stream=text.held_out)
        if options.only_order_head:
            result = fit_order_head(model, batches, recipe.steps, held_out, options.held_out_pairs)
        else:
            validation = _validation(Scorer(model, text), held_out, options.held_out_pairs, recipe.steps)
            result = fit(run, devices, Pretraining(model), batches, recipe, validation, service)
        if options.sentence_task == "nsp":  # that head does not answer `order`
            model.card = dataclasses.replace(card, heads=("mlm",))
        save_folder(model, text.tokenizer, run.path)
        return cast(PretrainResult, run.close(result))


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


def _card(source: ModelFolder | None, length: int, mask_cap: int | None, only_order_head: bool) -> Card:
    if source is None:
        return Card(length=length, longest=length, mask_cap=mask_cap, heads=("mlm", "sop"))
    heads = ("mlm", "sop") if "mlm" in source.card.heads or not only_order_head else ("sop",)
    cap = mask_cap or source.card.mask_cap
    return Card(length=max(length, source.card.length), longest=length, mask_cap=cap, heads=heads)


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
