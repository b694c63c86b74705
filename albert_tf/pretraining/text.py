"""Batches of a pre-training run's text: either pairs that are cut again in each epoch, or fixed examples."""

import dataclasses
from pathlib import Path

from albert_tf.core.disk import write_whole
from albert_tf.core.errors import AlbertError
from albert_tf.data.fixed_batches import FixedBatches
from albert_tf.data.fixed_corpus import FixedCorpus, Sampling, open_fixed_corpus
from albert_tf.data.masking import Masking
from albert_tf.data.prepare import new_vocabulary, open_for_training, prepare_folder
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from albert_tf.options.training import PretrainOptions
from albert_tf.pretraining.plan import Given, PretrainPlan
from albert_tf.pretraining.teacher_start import ASCII, vocabulary_text
from albert_tf.pretraining.teacher_targets import Teacher, cache_targets
from albert_tf.storage.corpus_files import MANIFEST
from albert_tf.text.corpus import LINES_IF_UNMARKED
from albert_tf.text.loading import VOCABULARY, read_tokenizer
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.inputs import check_unknown_share

TAUGHT_MASK_RATE = 0.1  # lower than usual, since the teacher's targets come from the unmasked text

Batches = PretrainingBatches | FixedBatches


def open_text(given: Given, options: PretrainOptions, plan: PretrainPlan, work: Path) -> Corpus | FixedCorpus:
    """Opens the run's text, and first makes any files that are missing from `work`."""
    tokenizer = given.source.tokenizer() if given.source else None
    text: Corpus | FixedCorpus
    if plan.most_examples:
        layout = LINES_IF_UNMARKED if options.layout == "auto" else options.layout
        sampling = Sampling(layout, plan.length, plan.most_examples, options.seed)
        text = open_fixed_corpus(given.files, tokenizer or _vocabulary(given, options, layout, work), sampling, work)
    else:
        text = _token_shards(given, options, tokenizer, work)
    if given.source:
        check_unknown_share(text.unknown_share, given.source.name)
    return text


def _vocabulary(given: Given, options: PretrainOptions, layout: str, work: Path) -> Tokenizer:
    if not (work / VOCABULARY).exists():
        teacher, size = given.teacher, options.vocab_size or given.config.vocab_size
        tokenizer = new_vocabulary(
            given.files,
            layout,
            size,
            options.cased,
            options.keep_accents,
            more_text=lambda sentences: vocabulary_text(sentences, teacher.tokenizer()) if teacher else [],
            characters=ASCII if teacher else "",
        )
        write_whole(work / VOCABULARY, tokenizer.file_content)
    return read_tokenizer(work / VOCABULARY, {})


def _token_shards(given: Given, options: PretrainOptions, tokenizer: Tokenizer | None, work: Path) -> Corpus:
    prepared = given.prepared
    if not prepared:
        restart, size = not (work / MANIFEST).exists(), options.vocab_size or given.config.vocab_size
        if restart:  # a run that was killed before it wrote the manifest may have left a vocabulary file
            (work / (tokenizer.file_name if tokenizer else VOCABULARY)).unlink(missing_ok=True)
        vocabulary = tokenizer, size, options.cased, options.keep_accents
        prepare_folder(given.files, work, *vocabulary, options.layout, force=restart)
    text = open_for_training(prepared or work, list(given.urls), given.urls[prepared] if prepared else None)
    if tokenizer and tokenizer.digest != text.tokenizer.digest:
        raise AlbertError(
            f"{prepared}: prepared with another vocabulary; run prepare again with --from {options.start}"
        )
    return text


def pair_batches(text: Corpus, plan: PretrainPlan, sentence_task: str) -> tuple[PretrainingBatches, PretrainingBatches]:
    """Returns the training batches and the held-out batches."""
    size, seed = plan.recipe.batch_size, plan.recipe.seed
    batches = PretrainingBatches(text.train, text.tokenizer, size, plan.length, seed, plan.mask_cap, sentence_task)
    return batches, dataclasses.replace(batches, stream=text.held_out)


def fixed_batches(
    text: FixedCorpus, plan: PretrainPlan, shapes: str, teacher: Teacher | None, width: int, work: Path
) -> tuple[FixedBatches, FixedBatches]:
    """Returns the training batches and the held-out batches. `width` is the student's hidden size."""
    masking = Masking(plan.mask_cap, TAUGHT_MASK_RATE, fewest=0) if teacher else Masking(plan.mask_cap)
    targets, held_out_targets = cache_targets(teacher, text, width, work) if teacher else (None, None)
    size, seed = plan.recipe.batch_size, plan.recipe.seed
    batches = FixedBatches(text.train, text.tokenizer, size, masking, seed, shapes, targets)
    return batches, dataclasses.replace(batches, examples=text.held_out, targets=held_out_targets)
