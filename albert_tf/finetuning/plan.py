"""What a fine-tuning run decides: its rows, its encoder, its recipe and each switch."""

import math
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning import defaults
from albert_tf.finetuning.doubts import mention_doubts
from albert_tf.finetuning.probe import MOST_POSITIONS, FrozenEncoder
from albert_tf.finetuning.splits import held_out_size, split
from albert_tf.finetuning.start import choose_encoder, choose_teacher
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import SMALL_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tasks import REVIEWED_TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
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


@dataclass(frozen=True, kw_only=True)
class FinetunePlan(RowsPlan):
    start: str  # the encoder, unless --from names it
    card: Card
    head: Literal["kept", "probe", "new"]
    taught_by_mean: bool  # whether a probe on the mean of the states teaches [CLS]
    keeps_best: bool
    state_weight: float = 0.0  # of that teaching
    refits_head: bool = False  # on the tuned encoder
    ends_on_all: bool = False  # whether that is done once more, with the held-out rows, after they were scored
    label_smoothing: float
    token_dropout: float
    favours_rare: bool
    teacher: str | None = None  # a sentence encoder whose vectors and answers are learnt
    names_as_rows: bool = False  # whether each label's name is one more row
    swapped_copies: int = 0  # of each row, with other values for its entities
    probe_p_value: float = 1.0  # of a probe on new, distinct rows; 0 for a kept head that had learnt


def decide(given: Given, parts: int, frozen: Callable[[str, tuple[int, ...]], FrozenEncoder]) -> FinetunePlan:
    """`parts` is how many ways a batch is split. `frozen` gives an encoder, by its name, for those rows."""
    options, task, examples = given.options, given.task, given.examples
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
        raise AlbertError(f"{examples[0].where}: too few different rows to hold any out; add rows, or give --eval")

    start = given.source.name
    if options.start is None:
        start = choose_encoder(start, task, lambda name: frozen(name, trained))
    is_small_classifier = is_small and task.has_labels and not task.per_token
    probe = mean_probe = None
    if task.probe_target and not given.keeps_head:
        probe = frozen(start, trained).probe(balanced=options.class_weights)
        if is_small_classifier and task.card.head_pooling == "cls":
            mean_probe = frozen(start, trained).probe("mean", options.class_weights)

    # The head is not trained while a teacher is learnt, so it must be fitted afterwards.
    can_be_taught = (
        refits_head
        and not (keeps_best or options.class_weights)
        and task.picks_one_label
        and not (task.has_slots or task.takes_pair)
    )
    teacher = None
    if can_be_taught and (given.unlabelled or (options.start is None and start == SMALL_MODEL)):
        teacher = choose_teacher(frozen(start, trained), lambda name: frozen(name, trained))
    if given.unlabelled and not teacher:
        note("Warning: --unlabelled is not used: it is for a small file of single texts on which a teacher does better")
    if probe and task.name in REVIEWED_TASKS:
        mention_doubts(frozen(teacher or start, trained), examples, _review_command(options))

    rows = [examples[index] for index in (trained + held_out if ends_on_all else trained)]
    config = given.source.config if start == given.source.name else frozen(start, trained).model.config
    smoothing = defaults.LABEL_SMOOTHING if is_small_classifier and "label_smoothing" in task.options else 0.0
    is_fair = earlier.complete and all(is_new) and len({row.key for row in rows}) >= FEWEST_DISTINCT * len(rows)
    p_values = [each.p_value for each in (probe, mean_probe) if each and is_fair]
    if given.keeps_head and given.source.card.learnt:
        p_values.append(0.0)
    recipe = _recipe(options, task, config, rows, parts, bool(teacher))
    epochs = recipe.steps * recipe.batch_size // len(trained)
    return FinetunePlan(
        recipe=recipe,
        trained=trained,
        held_out=held_out,
        uses_eval=uses_eval,
        start=start,
        card=task.card,
        head="kept" if given.keeps_head else "probe" if probe and probe.helps else "new",
        teacher=teacher,
        names_as_rows=is_small,
        taught_by_mean=bool(not teacher and probe and mean_probe and mean_probe.helps and mean_probe.loss < probe.loss),
        keeps_best=keeps_best,
        state_weight=defaults.STATE_WEIGHT if task.has_thresholds else 0.0,
        refits_head=refits_head,
        ends_on_all=ends_on_all and bool(held_out),
        label_smoothing=smoothing if options.label_smoothing is None else options.label_smoothing,
        token_dropout=defaults.TOKEN_DROPOUT if is_small_classifier and not task.has_slots else 0.0,
        favours_rare=is_small_classifier and "class_weights" in task.options and not options.class_weights,
        swapped_copies=min(epochs, defaults.MOST_COPIES) if task.has_slots and is_small else 0,
        probe_p_value=min(p_values, default=1.0),
    )


def _review_command(options: FinetuneOptions) -> str:
    if not isinstance(options.train, str | os.PathLike):
        return f"albert_tf.review(rows, task={options.task!r})"
    flags = ["--task", options.task]
    for role, name in Columns.of(options.columns).given.items():
        flags += [f"--{role.replace('_', '-')}-column", str(name)]
    return shlex.join(["albert-tf", "review", "--train", str(options.train), *flags, "--out", "doubtful.csv"])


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


def _recipe(
    options: FinetuneOptions, task: Task, config: AlbertConfig, rows: list[Example], parts: int, is_taught: bool
) -> Recipe:
    samples = sum(len(task.samples(example)) for example in rows)
    size = options.batch_size or defaults.default_batch(task, len(rows), parts)
    epoch = math.ceil(samples / size)
    steps = math.ceil(options.epochs * epoch) if options.epochs else defaults.default_steps(samples, epoch)
    rate = defaults.default_rate(config)
    if task.has_slots or is_taught:
        longer = defaults.TAUGHT if is_taught else defaults.SLOTS
        tokens = sum(len(row.ids) for example in rows for row in task.rows(example))
        rate *= longer.rate
        if not options.epochs:
            steps = max(steps, longer.steps(tokens, epoch))
    warmup = defaults.SMALL_WARMUP if len(rows) < defaults.LARGE_FILE else defaults.WARMUP
    warmup_steps = int(warmup * steps) if options.warmup_steps is None else options.warmup_steps
    return Recipe(steps, size, options.learning_rate or rate, warmup_steps, seed=options.seed)
