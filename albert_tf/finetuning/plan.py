"""Plans a fine-tuning run. This module measures and splits the examples, and `recipe` decides the rest."""

from dataclasses import dataclass
from typing import NamedTuple

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning import recipe
from albert_tf.finetuning.given import Given
from albert_tf.finetuning.start import with_start
from albert_tf.fitting.heads import MOST_TOKENS
from albert_tf.fitting.long_text import excerpts, reading_in_windows
from albert_tf.fitting.splits import held_out_size, split
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import is_multilingual
from albert_tf.training.inputs import check_examples_vocabulary
from albert_tf.training.plan import Recipe, RowsPlan

MOST_FOR_HEAD = 5000  # examples; with more, tuning trains the head well enough and it is not refitted


@dataclass(frozen=True, kw_only=True)
class FinetunePlan(RowsPlan):
    start: str  # the name of the start model; it is opened only when --from names none
    card: Card
    keeps_head: bool
    keeps_best: bool
    label_smoothing: float
    passes: float  # epochs over the labelled examples
    folds: int = 0  # the number of cross-validation folds; 0 means no cross-validation
    refits_head: bool = False  # whether the head is fitted again on the tuned encoder
    background: int = 0  # the most off-topic samples that are mixed into tuning
    guessed: int = 0  # the most unlabelled texts that the run uses
    trains_words: bool = True  # whether the token embedding is trained
    by_prototypes: bool = False  # nothing is tuned, and the head gives a text the label of the nearest prototype


class _Rows(NamedTuple):
    trained: tuple[int, ...]
    held_out: tuple[int, ...]
    uses_eval: bool
    could_use_all: bool  # whether every row would be trained on, if none had to be held out


def decide(given: Given, parts: int) -> FinetunePlan:
    """Returns the run's plan. `parts` is the number of micro-batches in a batch, over all devices."""
    options = given.options
    _refuse_unusable_flags(options, given.task)
    given, labels = with_start(given)
    check_examples_vocabulary(given.task, given.typical_texts, given.source.name)
    task = _with_pooling(given, labels)
    task = task.with_card(off_topic=_has_gate(given, labels))

    if _takes_prototypes(given):
        return _untuned(given, task, _split(given, task, given.can_be_scored))
    rows, folds = _split(given, task), 0
    everything = tuple(sorted(rows.trained + rows.held_out))
    schedule = recipe.schedule(options, _size(given, task, everything), given.source.config, parts)
    if rows.could_use_all and schedule.is_cheap:
        rows, folds = rows._replace(trained=everything, held_out=()), recipe.FOLDS
    elif rows.held_out:
        schedule = recipe.schedule(options, _size(given, task, rows.trained), given.source.config, parts)
    return FinetunePlan(
        recipe=schedule.recipe,
        trained=rows.trained,
        held_out=rows.held_out,
        uses_eval=rows.uses_eval,
        start=given.source.name,
        card=task.card,
        keeps_head=given.keeps_head,
        keeps_best=options.keep == "best",
        label_smoothing=options.label_smoothing or 0.0,
        passes=schedule.passes,
        folds=folds,
        refits_head=_can_refit(given, given.rows(rows.trained)),
        background=schedule.background,
        guessed=schedule.guessed,
        trains_words=schedule.trains_words and not is_multilingual(task.tokenizer),
    )


def _takes_prototypes(given: Given) -> bool:
    """Returns whether the run uses prototypes, which beat tuning when the labels have few examples.

    A run that has examples is still tuned if a tuning flag is given, or if its start model is not a sentence encoder
    (base, for example).
    """
    flags = given.options.tuning_flags
    if flags and not given.examples:
        raise AlbertError(f"{flags[0]} is for tuning on labelled rows, and there are none; leave it out")
    return not given.examples or (given.has_few_rows and given.source.card.is_sentence_encoder and not flags)


def _untuned(given: Given, task: Task, rows: _Rows) -> FinetunePlan:
    note("With under four rows for a label, a text gets the label whose name and rows are nearest to it")
    everything = tuple(sorted(rows.trained + rows.held_out))
    return FinetunePlan(
        recipe=Recipe(0, task.default_batch, 0.0, 0, seed=given.options.seed),
        trained=everything if rows.could_use_all else rows.trained,
        held_out=() if rows.could_use_all else rows.held_out,
        uses_eval=rows.uses_eval,
        start=given.source.name,
        card=task.with_card(head_pooling="mean").card,
        keeps_head=False,
        keeps_best=False,
        label_smoothing=0.0,
        passes=0.0,
        folds=recipe.FOLDS if rows.could_use_all else 0,
        refits_head=True,
        guessed=min(len(given.unlabelled), MOST_FOR_HEAD),
        trains_words=False,
        by_prototypes=True,
    )


def _refuse_unusable_flags(options: FinetuneOptions, task: Task) -> None:
    if options.unlabelled is not None and not task.labels_one_text:
        raise AlbertError(
            "--unlabelled is for classify on single texts, since it guesses each text's label from its neighbours; "
            "leave it out, or give it to compress"
        )
    if options.off_topic and task.takes_pair:
        raise AlbertError("--off-topic is for single texts, and these rows are pairs")


def _with_pooling(given: Given, labels: recipe.Labels) -> Task:
    """Returns the task with its pooling and windows chosen, unless a flag or a kept head has settled them."""
    options, task, earlier = given.options, given.task, given.source.card
    if not (task.has_head and "pooling" in task.options):
        return task
    is_settled = options.pooling or given.keeps_head
    if not is_settled and (labels.are_topics or task.has_thresholds or earlier.is_sentence_encoder):
        task = task.with_card(head_pooling="mean")
    if options.length or (is_settled and task.card.head_pooling == "cls"):
        return task
    if given.keeps_head and earlier.window:
        return task.with_card(length=earlier.length, window=earlier.window)
    return reading_in_windows(task, given.typical_texts)


def _has_gate(given: Given, labels: recipe.Labels) -> bool:
    """Returns whether the model gets an off-topic gate. If no flag decided that, it tells the user why."""
    asked, wanted = given.options.off_topic, recipe.wants_gate(given.options, labels)
    if wanted and len(given.own_labels) < len(given.task.card.labels):
        if asked:
            raise AlbertError("--off-topic needs rows of every label of the model; add a few of each")
        note("Off-topic text may get high scores: lowering those needs rows of every label")
        return False
    if asked is None and wanted:
        note("The labels are topics, so text that fits none will get low scores (--no-off-topic turns that off)")
    elif asked is None and labels.classes >= recipe.FEWEST_FOR_GATE:
        note("The labels do not look like topics, so off-topic text may get high scores (--off-topic lowers them)")
    return wanted


def _split(given: Given, task: Task, holds_out: bool = True) -> _Rows:
    options, examples, earlier = given.options, given.examples, given.source.trained_rows()
    is_new = earlier.unseen(task, examples)
    if not all(is_new):
        note(f"{given.source.name} was trained on {is_new.count(False):,} of these rows, so they are not scored")
    uses_eval = bool(given.eval_examples) and any(earlier.plus(task, examples).unseen(task, given.eval_examples))
    if given.eval_examples and not uses_eval:
        note("Warning: every row of --eval repeats one that is trained on, so rows of --train are scored instead")
    wanted = held_out_size(len(examples)) if holds_out and not uses_eval else 0
    trained, held_out = split(task, examples, is_new, wanted, options.max_examples, options.seed)
    if wanted and not held_out and all(is_new):
        what = "groups" if any(example.group for example in examples) else "rows"
        raise AlbertError(f"{examples[0].where}: too few different {what} to hold any out; add rows, or give --eval")
    is_sampled = len(examples) > (options.max_examples or len(examples))
    return _Rows(trained, held_out, uses_eval, bool(held_out) and options.keep != "best" and not is_sampled)


def _size(given: Given, task: Task, trained: tuple[int, ...]) -> recipe.Size:
    rows = excerpts(task, given.rows(trained), given.options.seed)
    tokens = [sum(len(row.ids) for row in sample.rows) for example in rows for sample in task.samples(example)]
    return recipe.Size(
        len(tokens),
        sum(tokens) / len(tokens),
        has_entities=bool(task.entity_types),
        has_windows=bool(task.card.window),
        # The background texts are English. Tuning on them would teach a multilingual model that English is off topic.
        has_background=task.card.off_topic and not is_multilingual(task.tokenizer),
        unlabelled=len(given.unlabelled),
    )


def _can_refit(given: Given, trained: list[Example]) -> bool:
    """Returns whether the head can be fitted again without losing anything.

    A new head would lose any label or tag that only an earlier model knows. It would also lose the examples beyond the
    limit that a head is fitted on.
    """
    task = given.task
    if not task.probe_target or len(given.own_labels) < len(task.card.labels) or len(trained) > MOST_FOR_HEAD:
        return False
    if task.has_slots and given.keeps_head and set(task.reader.describe(given.examples).tags) < set(task.card.tags):
        return False
    return not task.entity_types or sum(len(row.ids) for each in trained for row in task.rows(each)) <= MOST_TOKENS
