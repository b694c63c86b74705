"""Pre-training: masked words and sentence order, from scratch or from a model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from albert_tf.card import Card
from albert_tf.config import AlbertConfig
from albert_tf.data.prepare import open_for_training, prepare_folder
from albert_tf.data.pretraining import SENTENCE_TASKS, PretrainingBatches
from albert_tf.data.shards import MANIFEST, Corpus
from albert_tf.disk import StrPath, fingerprint
from albert_tf.errors import AlbertError, note, require_choice, require_positive
from albert_tf.folder import ModelFolder
from albert_tf.hub import WEIGHTS
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.neighbour_start import start_at_neighbours
from albert_tf.modeling.objectives import Pretraining
from albert_tf.modeling.weights import load_into, save_folder
from albert_tf.runtime.pretraining_scores import PAIRS, Scorer
from albert_tf.text.corpus import find_files
from albert_tf.text.loading import VOCABULARY
from albert_tf.training.execution import Devices, Execution
from albert_tf.training.harness import Recipe, Validation, fit
from albert_tf.training.labelled import checked_length, refuse_overwriting
from albert_tf.training.order_head import ORDER_HEAD_STEPS, fit_order_head
from albert_tf.training.prepare import as_list
from albert_tf.training.remote import local_copy
from albert_tf.training.run import Run

STEPS, CONTINUED_STEPS = 6000, 1000
STALLED_WITHIN = 0.1  # nats of the unigram loss


def pretrain(
    corpus: StrPath | Sequence[StrPath],
    *,
    out: StrPath | None = None,
    preset: str | None = None,
    start: StrPath | None = None,
    architecture: dict[str, Any] | None = None,
    steps: int | None = None,
    batch_size: int = 32,
    length: int | None = None,
    learning_rate: float | None = None,
    warmup_steps: int | None = None,
    optimizer: str = "adamw",
    sentence_task: str = "sop",
    mask_cap: int | None = None,
    only_order_head: bool = False,
    held_out_pairs: int = PAIRS,
    vocab_size: int | None = None,
    cased: bool = False,
    keep_accents: bool = False,
    layout: str = "auto",
    seed: int = 0,
    **execution: Any,
) -> dict[str, Any]:
    """Trains on raw text or a prepared corpus, writes a model folder to `out` and returns held-out scores.

    >>> pretrain("books/", preset="tiny", out="runs/books")["mlm_loss"]
    """
    require_choice("--sentence-task", sentence_task, SENTENCE_TASKS)
    require_positive(steps=steps, batch_size=batch_size, mask_cap=mask_cap, held_out_pairs=held_out_pairs)
    if start and (preset or architecture or vocab_size or cased or keep_accents):
        raise AlbertError("--from brings its own architecture and vocabulary: leave out --preset and their flags")
    if only_order_head and not start:
        raise AlbertError("--only-order-head needs the model to fit it on: give --from")
    devices = Devices(Execution(**execution))
    source = ModelFolder.open(local_copy(start)) if start else None
    config = (
        source.config if source else AlbertConfig.preset("tiny" if preset is None else preset, **(architecture or {}))
    )
    length = checked_length(length, 64 if config.hidden_size <= 128 else 128, config.max_position_embeddings)
    card = _card(source, length, mask_cap, only_order_head)

    steps = steps or (ORDER_HEAD_STEPS if only_order_head else CONTINUED_STEPS if source else STEPS)
    if learning_rate is None:
        learning_rate = default_rate(config, optimizer, batch_size, continued=source is not None)
    warmup_steps = min(steps // 10, 3125) if warmup_steps is None else warmup_steps
    recipe = Recipe(steps, batch_size, learning_rate, warmup_steps, optimizer, seed)
    devices.check_batch(batch_size)

    paths = [Path(local_copy(path)) for path in as_list(corpus)]
    prepared = next((path for path in paths if (path / MANIFEST).is_file()), None)
    if prepared and (len(paths) > 1 or vocab_size or cased or keep_accents):
        raise AlbertError(f"{prepared}: a prepared corpus has its vocabulary, and must be the only --corpus")
    files = [prepared / MANIFEST, prepared / VOCABULARY] if prepared else find_files(paths)
    out = out or Path("runs") / (f"{Path(start).name}-continued" if start else preset or "tiny")
    files = [file for file in files if prepared or Path(out).resolve() not in file.resolve().parents] or files
    settings = {
        "command": "pretrain", "corpus": fingerprint(files), "start": source and fingerprint([source.path / WEIGHTS]),
        **dataclasses.asdict(config), **dataclasses.asdict(recipe), "length": length, "mask_cap": card.mask_cap,
        "sentence_task": sentence_task, "only_order_head": only_order_head, "layout": layout,
        "vocabulary": [vocab_size, cased, keep_accents],
    }  # fmt: skip
    tokenizer = None
    if source:
        refuse_overwriting(source, out)
        tokenizer = source.tokenizer()

    with Run(out, settings, devices) as run:
        if run.result is not None:
            return run.result
        if not prepared:
            size, restart = vocab_size or config.vocab_size, not (run.work / MANIFEST).exists()
            if restart:  # a run that was killed before it wrote the manifest leaves this
                (run.work / VOCABULARY).unlink(missing_ok=True)
            prepare_folder(files, run.work, tokenizer, size, cased, keep_accents, layout, force=restart)
        text = open_for_training(prepared or run.work, paths)
        run.vocabulary = text.tokenizer.digest
        if tokenizer and tokenizer.digest != run.vocabulary:
            raise AlbertError(f"{prepared}: prepared with another vocabulary; run prepare again with --from {start}")
        if devices.from_chief([float(int(run.vocabulary[:5], 16))])[0] != int(run.vocabulary[:5], 16):
            raise AlbertError("the workers' vocabularies differ; give all of them one prepared corpus")

        keras.utils.set_random_seed(seed)
        config = dataclasses.replace(config, vocab_size=len(text.tokenizer))
        with devices.strategy.scope():
            model = AlbertPretrainer(config, card, dtype=devices.policy(config))
        _initialise(model, source, text)
        batches = PretrainingBatches(text.train, text.tokenizer, batch_size, length, seed, card.mask_cap, sentence_task)
        held_out = dataclasses.replace(batches, stream=text.held_out)
        if only_order_head:
            result = fit_order_head(model, batches, steps, held_out, held_out_pairs)
        else:
            validation = _validation(Scorer(model, text), held_out, held_out_pairs, steps)
            result = fit(run, devices, Pretraining(model), batches, recipe, validation)
        if sentence_task == "nsp":  # that head does not answer `order`
            model.card = dataclasses.replace(card, heads=("mlm",))
        save_folder(model, text.tokenizer, run.path)
        return run.close(result)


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


def _initialise(model: AlbertPretrainer, source: ModelFolder | None, text: Corpus) -> None:
    model.words.bias.assign(text.log_unigram - text.log_unigram.mean())
    if source is None:
        start_at_neighbours(model.backbone)
        return
    card, stored = model.card, source.card.heads
    model.card = dataclasses.replace(card, heads=stored)
    load_into(model.backbone if source.card.is_finetuned else model, source)
    model.card = card
    if fresh := [head for head in card.heads if head not in stored]:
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
