"""What a fine-tuning run decides: its rows, its encoder, its recipe and each switch."""

import dataclasses
import math
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning import defaults
from albert_tf.finetuning.defaults import LongerRun
from albert_tf.finetuning.doubts import mention_doubts
from albert_tf.finetuning.long_text import excerpts, reading_in_windows
from albert_tf.finetuning.probe import MOST_POSITIONS, FrozenEncoder, Probe
from albert_tf.finetuning.splits import held_out_size, split
from albert_tf.finetuning.start import can_teach, choose_encoder, choose_teacher, needs_multilingual
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MULTILINGUAL_MODEL, SMALL_BERTS, SMALL_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tasks import REVIEWED_TASKS, TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.repeats import is_first_copy
from albert_tf.text.languages import is_multilingual
from albert_tf.training.inputs import check_examples_vocabulary
from albert_tf.training.plan import Recipe, RowsPlan

FEWEST_DISTINCT = 0.9  # of the rows; repeats would make a probe look surer than it is


@dataclass(frozen=True)
class Given:
    """What was read."""

    options: FinetuneOptions
    source: ModelFolder  # of --from, or else the default
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    own_labels: tuple[str, ...]  # those of the examples
    keeps_head: bool  # whether the task has the labels of `source`, to go on from its head
    unlabelled: list[Example] = field(default_factory=list)

    def starting_from(self, name: str) -> "Given":
        """With another encoder, which may have a vocabulary and a prefix of its own."""
        if name == self.source.name:
            return self
        source = ModelFolder.open(name)
        task = self.task.with_card(prefixes=source.card.prefixes)
        if name != SMALL_MODEL:
            task = type(task)(source.tokenizer(), task.card)
            task = type(task)(task.reader.tokenizer_for(self.examples), task.card)
        return dataclasses.replace(self, source=source, task=task)


@dataclass(frozen=True, kw_only=True)
class FinetunePlan(RowsPlan):
    start: str  # the encoder, unless --from names it
    card: Card
    head: Literal["kept", "probe", "new"]
    keeps_best: bool
    refits_head: bool = False  # on the tuned encoder
    ends_on_all: bool = False  # whether that is done once more, with the held-out rows, after they were scored
    label_smoothing: float
    token_dropout: float
    favours_rare: bool
    teacher: str | None = None  # a sentence encoder whose vectors and answers are learnt
    names_as_rows: bool = False  # whether each label's name is one more row
    swapped_copies: int = 0  # of each row, with other values for its entities
    excerpt_copies: int = 1  # of each long text
    weighs_rare: bool = False  # whether the rows of a rare label weigh more, where a text may have several
    trains_words: bool = True  # the embedding of the tokens
    probe_p_value: float = 1.0  # of a probe on new, distinct rows; 0 for a kept head that had learnt


def decide(given: Given, parts: int, frozen: Callable[[str, Card, tuple[int, ...]], FrozenEncoder]) -> FinetunePlan:
    """`parts` is how many ways a batch is split. `frozen` gives an encoder, by its name, for a card and rows."""
    options, examples = given.options, given.examples
    if options.named_start is None:
        if needs_multilingual(given.task, examples):
            given = given.starting_from(MULTILINGUAL_MODEL)
        check_examples_vocabulary(given.task, examples, given.source.name)
    task = _with_reading(given)
    if task.card.window and (cut := sum(task.rows(example)[0].truncated for example in examples)):
        note(f"{cut:,} of {len(examples):,} texts are truncated to {task.length:,} tokens")
    earlier = given.source.trained_rows()
    is_new = earlier.unseen(task, examples)
    if not all(is_new):
        note(f"{given.source.name} was trained on {is_new.count(False):,} of these rows, so they are not held out")
    uses_eval = bool(given.eval_examples) and any(earlier.plus(task, examples).unseen(task, given.eval_examples))
    if given.eval_examples and not uses_eval:
        note("Warning: every row of --eval repeats one that is trained on, so rows of --train are held out instead")
    is_small, keeps_best = len(examples) < defaults.LARGE_FILE, options.keep == "best"
    refits_head = is_small and _can_refit(given)
    ends_on_all = refits_head and not keeps_best and len(examples) <= (options.max_examples or len(examples))
    wanted = 0 if uses_eval else held_out_size(len(examples), ends_on_all)
    trained, held_out = split(task, examples, is_new, wanted, options.max_examples, options.seed)
    if not (uses_eval or held_out) and all(is_new):
        what = "groups" if any(example.group for example in examples) else "rows"
        raise AlbertError(f"{examples[0].where}: too few different {what} to hold any out; add rows, or give --eval")

    def encoder(name: str) -> FrozenEncoder:
        return frozen(name, task.card, trained)

    start = given.source.name
    if options.named_start is None and start != MULTILINGUAL_MODEL:
        start = choose_encoder(task, encoder, is_small, options.wants_best)
    is_small_classifier = is_small and task.has_labels and not task.per_token

    # The head is not trained while a teacher is learnt, so it must be fitted afterwards.
    can_be_taught = (
        refits_head and task.labels_one_text and not (keeps_best or options.class_weights or task.card.window)
    )
    wants_teacher = given.unlabelled or (options.named_start is None and start == SMALL_MODEL)
    teacher = None
    if can_be_taught and options.wants_best and start in SMALL_BERTS and defaults.has_topics(task):
        # It teaches itself: tuned freely on a few rows of each label, it would lose more than it gains.
        teacher = start if can_teach(encoder(start)) else None
    elif can_be_taught and wants_teacher and not is_multilingual(task.tokenizer):
        teacher = choose_teacher(encoder(start), encoder)
    if given.unlabelled and not teacher:
        note("Warning: --unlabelled is not used: it is for a small file of single texts on which a teacher does better")
    pooling = task.card.head_pooling
    if pooling == "mean" and not teacher and _is_better_with_cls(given, task, start):
        pooling = "cls"
    probe = encoder(start).probe(pooling, options.class_weights) if task.probe_target and not given.keeps_head else None
    if probe and task.name in REVIEWED_TASKS and not task.card.window:
        mention_doubts(encoder(teacher or start), examples, _review_command(options))

    rows = [examples[index] for index in (trained + held_out if ends_on_all else trained)]
    config, tuned = given.source.config, task
    if start != given.source.name:
        config, tuned = encoder(start).model.config, encoder(start).definition
    smoothing = defaults.LABEL_SMOOTHING if is_small_classifier and "label_smoothing" in task.options else 0.0
    is_fair = earlier.complete and all(is_new) and sum(is_first_copy(task, rows)) >= FEWEST_DISTINCT * len(rows)
    p_values = [probe.p_value] if probe and is_fair else []
    if given.keeps_head and given.source.card.learnt:
        p_values.append(0.0)
    longer = _longer_run(tuned, len(rows) < defaults.LARGE_FILE, bool(teacher), probe)
    recipe = _recipe(options, tuned, config, excerpts(tuned, rows, options.seed), parts, longer)
    copies = min(recipe.steps * recipe.batch_size // len(trained), defaults.MOST_COPIES)
    return FinetunePlan(
        recipe=recipe,
        trained=trained,
        held_out=held_out,
        uses_eval=uses_eval,
        start=start,
        card=dataclasses.replace(tuned.card, head_pooling=pooling),
        head="kept" if given.keeps_head else "probe" if probe and probe.helps else "new",
        teacher=teacher,
        names_as_rows=is_small,
        keeps_best=keeps_best,
        refits_head=refits_head,
        ends_on_all=ends_on_all and bool(held_out),
        label_smoothing=smoothing if options.label_smoothing is None else options.label_smoothing,
        token_dropout=defaults.TOKEN_DROPOUT if is_small_classifier and not task.has_slots else 0.0,
        favours_rare=is_small_classifier and "class_weights" in task.options and not options.class_weights,
        swapped_copies=copies if task.entity_types and is_small else 0,
        excerpt_copies=max(copies, 1),
        weighs_rare=task.has_thresholds,
        trains_words=not is_multilingual(task.tokenizer),
        probe_p_value=min(p_values, default=1.0),
    )


def _with_reading(given: Given) -> Task:
    """The task with its pooling and its windows, where neither a flag nor an earlier head settles them."""
    options, task, earlier = given.options, given.task, given.source.card
    if not (task.has_head and "pooling" in task.options):
        return task
    is_settled = options.pooling or given.keeps_head
    if not is_settled and task.has_labels and len(given.examples) < defaults.LARGE_FILE:
        task = task.with_card(head_pooling="mean")  # the encoders are compared so, as some were trained to be read so
    if options.length or (is_settled and task.card.head_pooling == "cls"):
        return task
    if given.keeps_head and earlier.window:
        return task.with_card(length=earlier.length, window=earlier.window)
    return reading_in_windows(task, given.examples)


def _is_better_with_cls(given: Given, task: Task, start: str) -> bool:
    """On few rows, [CLS] learns only to tell a few labels apart. A sentence encoder was trained for its mean."""
    is_free = given.task.card.head_pooling == "cls" and not task.card.window
    if not is_free or task.has_thresholds or defaults.has_topics(task):
        return False
    card = given.source.card if start == given.source.name else ModelFolder.open(start).card
    is_sentence_encoder = card.is_finetuned and not TASKS[card.task].has_head and card.pooling != "cls"
    return not is_sentence_encoder


def _review_command(options: FinetuneOptions) -> str:
    paths = options.train if isinstance(options.train, list | tuple) else [options.train]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return f"albert_tf.review(rows, task={options.task!r})"
    flags = ["--task", options.task]
    for role, name in Columns.of(options.columns).given.items():
        flags += [f"--{role.replace('_', '-')}-column", str(name)]
    return shlex.join(["albert-tf", "review", "--train", *map(str, paths), *flags, "--out", "doubtful.csv"])


def _can_refit(given: Given) -> bool:
    """A new head must lose nothing: neither a label that only an earlier model knows, nor tokens past the budget."""
    task, examples = given.task, given.examples
    if not task.probe_target or len(given.own_labels) < len(task.card.labels):
        return False
    if task.has_slots and given.keeps_head and set(task.reader.describe(examples).tags) < set(task.card.tags):
        return False
    return (
        not (task.per_token or task.has_slots)
        or sum(len(row.ids) for e in examples for row in task.rows(e)) <= MOST_POSITIONS
    )


def _longer_run(task: Task, is_small: bool, is_taught: bool, probe: Probe | None) -> LongerRun | None:
    if task.has_slots or (is_small and task.entity_types):
        return defaults.ENTITIES
    if is_taught or (is_small and defaults.has_topics(task) and not (probe and probe.is_perfect)):
        return defaults.TOPICS_IN_ANY_LANGUAGE if is_multilingual(task.tokenizer) else defaults.TOPICS
    return None


def _recipe(
    options: FinetuneOptions,
    task: Task,
    config: AlbertConfig,
    rows: list[Example],
    parts: int,
    longer: LongerRun | None,
) -> Recipe:
    sizes = [sum(len(row.ids) for row in sample.rows) for example in rows for sample in task.samples(example)]
    samples, tokens = len(sizes), sum(sizes)
    size, is_small = defaults.default_batch(task, len(rows), parts), len(rows) < defaults.LARGE_FILE
    if is_small and 0 < task.card.window < tokens / samples and defaults.LONG_TEXT_BATCH % parts == 0:
        size = defaults.LONG_TEXT_BATCH
    size = options.batch_size or size
    epoch = math.ceil(samples / size)
    steps, rate = defaults.default_steps(samples, epoch), defaults.default_rate(config)
    if task.card.window:
        steps = min(steps, max(epoch, defaults.LONG_TEXTS.steps(config, tokens, epoch)))
    elif longer:
        steps, rate = max(steps, longer.steps(config, tokens, epoch)), longer.rate_for(config)
    if options.epochs:
        steps = math.ceil(options.epochs * epoch)
    warmup = defaults.SMALL_WARMUP if is_small else defaults.WARMUP
    warmup_steps = int(warmup * steps) if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, size, options.learning_rate or rate, warmup_steps, seed=options.seed)
