"""What a `compress` run decides: its rows, how much text is made from them, and its recipe."""

import math
from dataclasses import dataclass
from typing import Any

from albert_tf.compression.augmentation import augmented_count
from albert_tf.compression.exits import MOST_SPEEDUP, can_have_exits, expected_speedup
from albert_tf.compression.methods import Method, method_for
from albert_tf.core.errors import AlbertError, note
from albert_tf.fitting.long_text import parts
from albert_tf.fitting.splits import held_out_size, split
from albert_tf.options.training import CompressOptions
from albert_tf.schema.results import CompressResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.plan import Recipe, RowsPlan, rate_for_width

TEXT_BUDGET, MOST_VARIATIONS = 200_000, 30  # tokens to distil on; and the most that is made, as a multiple of the rows
UNPRUNED_SHARE = 0.4  # of that budget, for a student that starts as the whole teacher and only learns its exits
AIM, SAFE_AIM = 3.0, 2.0  # speed-ups where the user gives none; the second, where no new row can show the loss
# What pruning is to win, tried in turn until `shortfall` finds none.
WITH_EXITS, WITHOUT_EXITS = (1.5, 1.0), (3.0, 2.0, 1.65)
EXITS_FIRST = (1.0, *WITH_EXITS)
FEWEST_HELD_OUT = 20  # on fewer, one row is more than the whole of --max-drop


@dataclass(frozen=True)
class Given:
    """What was read."""

    options: CompressOptions
    source: ModelFolder
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    unlabelled: list[Example]

    def method(self, pruning: float) -> Method:
        return method_for(self.source)(self.source, self.task, pruning, self.options.pooling)

    def inputs(self, labelled: list[Example]) -> list[Example]:
        return [part for example in labelled for part in self.task.scored_inputs(example)] + self.unlabelled

    def samples(self, task: Task, labelled: list[Example]) -> list[Sample]:
        """What the student learns from, before augmentation, in the vocabulary of `task`."""
        if self.options.no_teacher:
            return labelled_samples(task, labelled)
        task, inputs = _in_one_window(task, self.inputs(labelled))
        return [sample for example in inputs for sample in task.unlabelled_samples(example)]


def labelled_samples(task: Task, examples: list[Example]) -> list[Sample]:
    task, examples = _in_one_window(task, examples)
    return [sample for example in examples for sample in task.samples(example)]


def _in_one_window(task: Task, examples: list[Example]) -> tuple[Task, list[Example]]:
    """Each window of a long text is learnt by itself."""
    windows = [part for example in examples for part in parts(task, example)]
    return type(task)(task.tokenizer, task.card, task.card.window or task.length), windows


@dataclass(frozen=True, kw_only=True)
class CompressPlan(RowsPlan):
    vocab_size: int
    variations: float
    aim: float | None = None  # the speed-up, where the user gave none
    pruning: float | None = None  # the part of the speed-up that pruning wins; None: all of it
    milder: tuple[float, ...] = ()  # what to try in its place, if the student falls short
    exits: bool = False


def decide(given: Given) -> CompressPlan:
    options, task, examples = given.options, given.task, given.examples
    earlier = given.source.trained_rows().plus(task, given.unlabelled)
    uses_eval = bool(given.eval_examples) and any(earlier.plus(task, examples).unseen(task, given.eval_examples))
    if given.eval_examples and not uses_eval:
        note("Warning: the teacher or the student is trained on every row of --eval, so it is not used")
    is_new = earlier.unseen(task, examples)
    wanted = held_out_size(len(examples)) if earlier.complete and not uses_eval else 0
    trained, held_out = split(task, examples, is_new, wanted, options.max_examples, options.seed)
    if len(held_out) < FEWEST_HELD_OUT:
        trained, held_out = split(task, examples, is_new, 0, options.max_examples, options.seed)

    can_exit = can_have_exits(task, given.source.card) and given.source.config.num_hidden_layers > 2
    if options.exits and not can_exit:
        raise AlbertError(
            "--exits is for classify, multilabel and regress, in a model of three layers or more that has neither "
            "windows nor a gate against off-topic text"
        )
    exits = can_exit and not (options.speedup or options.no_teacher) if options.exits is None else options.exits
    if options.speedup:
        aim, attempts = None, [_pruning_beside_exits(given, options.speedup) if exits else options.speedup]
    else:
        aim = AIM if uses_eval or held_out else SAFE_AIM
        # Pruning a shared block harms every layer, so its exits are tried alone first, where new rows can judge them.
        with_exits = EXITS_FIRST if given.source.config.has_one_block and aim == AIM else WITH_EXITS
        attempts = [each for each in (with_exits if exits else WITHOUT_EXITS) if each <= aim]
    return _attempt(given, attempts, trained, held_out=held_out, uses_eval=uses_eval, aim=aim, exits=exits)


def _pruning_beside_exits(given: Given, speedup: float) -> float:
    """Exits save less in a shallow student, so pruning must win more there."""
    pruning = max(speedup / MOST_SPEEDUP, 1)
    while True:
        layers = given.method(pruning).shape(reads_all=True).num_hidden_layers
        needed = speedup / expected_speedup(layers)
        if needed <= pruning:
            return pruning
        pruning = needed


def most_changed_by_exits(given: Given, plan: CompressPlan, on_new_rows: bool) -> float:
    """The share of the last layer's answers. Of --max-drop, a third is left for int8, and a third for any pruning."""
    if not plan.aim:  # a --speedup that the user gave is met
        return 1.0
    allowed = given.options.max_drop / 100
    if not on_new_rows:  # changed copies are harder than real text, which leaves that room
        return allowed
    return allowed * (2 / 3 if plan.pruning == 1 else 1 / 3)


def shortfall(given: Given, plan: CompressPlan, result: CompressResult) -> str | None:
    """Why the plan's next student is worth training, if it is."""
    if not plan.milder or not result["finished"]:
        return None
    if plan.pruning == 1:
        skips_half = result["layers"] <= given.source.config.num_hidden_layers / 2
        return None if skips_half else "the exits alone save too little; trying a pruned student"
    return None if result.get("within_max_drop", True) else "the loss is past --max-drop; trying a larger student"


def next_attempt(given: Given, plan: CompressPlan) -> CompressPlan:
    kept = ("trained", "held_out", "uses_eval", "aim", "exits")
    return _attempt(given, list(plan.milder), **{name: getattr(plan, name) for name in kept})


def _attempt(given: Given, attempts: list[float], trained: tuple[int, ...], **decided: Any) -> CompressPlan:
    """The plan for the first of `attempts`."""
    options, task, (pruning, *milder) = given.options, given.task, attempts
    samples, variations = given.samples(task, [given.examples[index] for index in trained]), options.variations
    if variations is None:  # who sets --epochs has sized the run
        tokens = sum(len(row.ids) for sample in samples for row in sample.rows)
        budget = TEXT_BUDGET * (UNPRUNED_SHARE if pruning == 1 else 1)
        variations = 1 if options.epochs else round(min(max(budget / tokens - 1, 0), MOST_VARIATIONS), 1)
    size = options.batch_size or task.default_batch
    count = len(samples) + (0 if options.no_teacher else augmented_count(samples, variations))
    steps = math.ceil((options.epochs or pruning**0.5) * math.ceil(count / size))
    rate = options.learning_rate or rate_for_width(given.source.config) * pruning**0.5
    warmup_steps = steps // 10 if options.warmup_steps is None else options.warmup_steps
    return CompressPlan(
        recipe=Recipe(steps, size, rate, warmup_steps, seed=options.seed),
        trained=trained,
        vocab_size=options.vocab_size or given.method(pruning).vocab_size(),
        variations=variations,
        pruning=pruning,
        milder=tuple(milder),
        **decided,
    )
