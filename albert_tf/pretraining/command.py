"""The `pretrain` command: masked words and sentence order, from scratch or from a model, with an optional teacher."""

import dataclasses
from typing import Any, cast

from albert_tf.core.errors import AlbertError, note
from albert_tf.data.dataset import checked_service
from albert_tf.data.fixed_corpus import FixedCorpus
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import TokenCounts
from albert_tf.modeling.distillation import TaughtPretraining
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.layers import Linear
from albert_tf.modeling.objectives import Pretraining
from albert_tf.modeling.weights import load_into, load_keras
from albert_tf.options.flags import takes
from albert_tf.options.training import PretrainOptions
from albert_tf.pretraining.neighbour_start import start_at_neighbours
from albert_tf.pretraining.order_head import fit_order_head
from albert_tf.pretraining.plan import Given, PretrainPlan, batch_size, decide, read
from albert_tf.pretraining.teacher_start import start_from_teacher
from albert_tf.pretraining.teacher_targets import Teacher
from albert_tf.pretraining.text import Batches, fixed_batches, open_text, pair_batches
from albert_tf.runtime.pretraining_scores import Scorer
from albert_tf.schema.card import Card
from albert_tf.schema.results import PretrainResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.training.execution import Devices, seeded_weights
from albert_tf.training.harness import Validation, fit
from albert_tf.training.run import open_run

STALLED_WITHIN = 0.1  # training has stalled if its loss is not this many nats below the unigram loss


@takes(PretrainOptions)
def pretrain(options: PretrainOptions) -> PretrainResult:
    """Trains on raw text or a prepared corpus, writes a model folder to `out` and returns held-out scores.

    >>> pretrain("books/", preset="tiny", out="runs/books")["mlm_loss"]
    """
    devices = Devices(options)
    devices.check_batch(batch_size(options))
    service = checked_service(options.data_service) if options.data_service else None
    given, request = read(options)
    with open_run(request, devices, PretrainPlan, lambda: decide(options, given)) as run:
        if run.result:
            return cast(PretrainResult, run.result)
        plan, source, text = run.plan, given.source, open_text(given, options, run.plan, run.work)
        run.vocabulary = text.tokenizer.digest
        if devices.json_from_chief(run.vocabulary) != run.vocabulary:
            raise AlbertError("the workers' vocabularies differ; give all of them one prepared corpus")
        teacher = _load_teacher(given.teacher, devices) if given.teacher else None

        config = dataclasses.replace(given.config, vocab_size=len(text.tokenizer))
        has_pairs = not isinstance(text, FixedCorpus) or bool(text.train.is_pair.any())
        with devices.strategy.scope(), seeded_weights(options.seed):
            card = _card(given, plan, options.only_order_head, has_pairs)
            model = AlbertPretrainer(config, card, dtype=devices.policy(config))
            if teacher:
                model.state_map = Linear(config, config.hidden_size, teacher.width, "state_map")
        initialise(model, source, text, teacher, options.seed)
        batches: Batches
        held_out: Batches
        if isinstance(text, FixedCorpus):
            batches, held_out = fixed_batches(text, plan, devices.shapes, teacher, config.hidden_size, run.work)
        else:
            batches, held_out = pair_batches(text, plan, options.sentence_task)
        objective = TaughtPretraining(model) if teacher else Pretraining(model)

        if options.only_order_head:
            assert isinstance(batches, PretrainingBatches) and isinstance(held_out, PretrainingBatches)
            result = fit_order_head(model, batches, plan.recipe.steps, held_out, options.held_out_pairs)
        else:
            scorer, before = Scorer(objective, text), {}
            if source and "mlm" in source.card.heads and run.chief:  # `fit` has not loaded any checkpoint yet
                before = {"mlm_loss_before": scorer(held_out.scored(options.held_out_pairs))["mlm_loss"]}
                note(f"Before any step: held-out mlm_loss {before['mlm_loss_before']:.4f}")
            validation = _validation(scorer, held_out, options.held_out_pairs, plan.recipe.steps)
            fitted = fit(run, devices, objective, batches, validation, service, options.callbacks)
            result = fitted.summary | before | fitted.scores

        # The distillation losses outweigh the sentence-order loss, so the order head may be no better than chance.
        is_guessing = teacher is not None and result.get("sop_interval", [0])[0] <= 0.5
        if options.sentence_task == "nsp" or is_guessing:  # such a head cannot serve the `order` task
            model.card = dataclasses.replace(model.card, heads=("mlm",))
        run.save_model(model, text.tokenizer, source.trained_rows() if source else TrainedRows(), options.float16)
        return cast(PretrainResult, run.close(result))


def _load_teacher(folder: ModelFolder, devices: Devices) -> Teacher:
    return Teacher(load_keras(folder, devices.policy(folder.config)), folder.tokenizer())


def _card(given: Given, plan: PretrainPlan, only_order_head: bool, has_pairs: bool) -> Card:
    source, heads = given.source, ("mlm", "sop") if has_pairs else ("mlm",)
    if source and only_order_head and "mlm" not in source.card.heads:
        heads = ("sop",)
    length = max(plan.length, source.card.length if source else 0)
    # The student learns the teacher's vectors by a cosine loss, so the length of its own vectors means nothing.
    return Card(length=length, longest=plan.length, mask_cap=plan.mask_cap, heads=heads, normalize=bool(given.teacher))


def initialise(
    model: AlbertPretrainer,
    source: ModelFolder | None,
    text: TokenCounts,
    teacher: Teacher | None = None,
    seed: int = 0,
) -> None:
    model.words.bias.assign(text.log_unigram - text.log_unigram.mean())
    if source:
        _start_from_model(model, source)
    elif teacher:
        start_from_teacher(model.backbone, text.tokenizer, teacher.model.backbone, teacher.tokenizer, seed)
    else:
        start_at_neighbours(model.backbone)


def _start_from_model(model: AlbertPretrainer, source: ModelFolder) -> None:
    card, stored = model.card, source.card.heads
    model.card = dataclasses.replace(card, heads=stored)
    load_into(model.backbone if source.card.is_finetuned else model, source)
    model.card = card
    if "nsp" in stored:
        note(f"The SOP head starts from the next-sentence head of {source.name}")
    elif fresh := [head for head in card.heads if head not in stored]:
        note(f"{source.name} has no {' or '.join(fresh).upper()} head, so that starts untrained")


def _validation(scorer: Scorer, held_out: Batches, count: int, steps: int) -> Validation:
    def score(step: int) -> dict[str, Any]:
        scores = scorer(held_out.scored(count if step == steps else -(-count // 4)))
        if step > min(steps / 2, 2000) and scores["mlm_loss"] > scores["unigram_loss"] - STALLED_WITHIN:
            note(
                "Warning: the loss sits at the unigram level, so nothing is learnt from context yet; "
                "try more --steps, a lower --learning-rate or a shorter --length"
            )
        return scores

    return Validation(score, min(max(steps // 5, 100), 5000))
