"""What a `compress` run decides: its student, its rows, how much text is made from them, and its recipe."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from albert_tf.compression.augmentation import augmented_count
from albert_tf.compression.exits import FEWEST_LAYERS, MOST_SPEEDUP, can_have_exits, expected_speedup
from albert_tf.compression.given import Given
from albert_tf.compression.methods import FEWEST_OF_MINI, times_mini
from albert_tf.compression.mini_student import why_not_mini
from albert_tf.core.errors import AlbertError, note
from albert_tf.fitting.splits import held_out_size, split
from albert_tf.options.training import PRUNED
from albert_tf.schema.results import CompressResult
from albert_tf.storage.hub import MINI
from albert_tf.tasks.features import Sample
from albert_tf.training.plan import Recipe, RowsPlan

AIM = 3.0  # the speed-up where the user gives none
LEAST_OF_MINI = 2.0  # times less arithmetic than its teacher, where the user gives no speed-up
# What pruning is to win. Each is tried in turn, until `shortfall` finds nothing.
WITH_EXITS, WITHOUT_EXITS = (1.5, 1.0), (3.0, 2.0, 1.65)
EXITS_FIRST = (1.0, *WITH_EXITS)
PRUNED_SHARE = 2 / 3  # of --max-drop; if a pruned student loses more, the next one is tried
FEWEST_NEW = 20  # rows that the teacher has not seen; with fewer, its stored score is the better guide
SHOWS_A_LOSS = 200  # compared rows

# Budgets, in tokens.
PRUNED_TEXT, UNPRUNED_SHARE = 200_000, 0.4  # the latter is for a student that only learns its exits
MINI_ROWS, MINI_TAUGHT, MINI_SEEN = 1_000_000, 600_000, 1_500_000  # labelled; answered by the teacher; in all epochs
TEACHER_WORK = 3_000_000  # for a teacher with mini's arithmetic; base reads a twelfth of that
MOST_VARIATIONS = 30  # times the tokens of the rows
MINI_RATE, MOST_EPOCHS = 2e-4, 2


@dataclass(frozen=True, kw_only=True)
class CompressPlan(RowsPlan):
    vocab_size: int
    variations: float
    aim: float | None = None  # the speed-up, where the user gave none
    pruning: float | None = None  # the part of the speed-up that less arithmetic wins; None: all of it
    fallbacks: tuple[float, ...] = ()  # the pruning of each student that is tried next, if this one falls short
    exits: bool = False
    student: str = PRUNED
    background: bool = False  # whether the teacher also answers off-topic text
    most_unlabelled: int | None = None  # texts; None: all


def decide(given: Given) -> CompressPlan:
    options, rows = given.options, _split(given)
    can_exit = can_have_exits(given.task, given.source.config.num_hidden_layers)
    if options.exits and not can_exit:
        raise AlbertError(
            "--exits is for classify, multilabel and regress, in a model of three layers or more that has no windows"
        )
    first = CompressPlan(
        **vars(rows),
        vocab_size=0,
        variations=0,
        aim=None if options.speedup else AIM,
        background=given.source.card.off_topic and not options.no_teacher,
    )
    prunings = _prunings(given)
    if _chooses_mini(given, rows):
        return _for_mini(given, dataclasses.replace(first, fallbacks=() if options.student else prunings))
    return next_attempt(given, dataclasses.replace(first, fallbacks=prunings))


def _split(given: Given) -> RowsPlan:
    """The student is scored on rows that it is not trained on, and if possible, that the teacher has not seen."""
    options, task, examples = given.options, given.task, given.examples
    earlier = given.source.trained_rows().plus(task, given.unlabelled)
    uses_eval = bool(given.eval_examples) and any(earlier.plus(task, examples).unseen(task, given.eval_examples))
    if given.eval_examples and not uses_eval:
        note("Warning: the teacher or the student is trained on every row of --eval, so it is not used")
    is_new, wanted = earlier.unseen(task, examples), 0 if uses_eval else held_out_size(len(examples))
    trained, held_out = split(task, examples, is_new, wanted, options.max_examples, options.seed)
    if len(held_out) < min(FEWEST_NEW, wanted):
        trained, held_out = split(task, examples, [True] * len(examples), wanted, options.max_examples, options.seed)
    if not (uses_eval or held_out):
        raise AlbertError(f"{examples[0].where}: too few different rows to hold any out; add rows, or give --eval")
    return RowsPlan(recipe=Recipe(0, 0, 0, 0), trained=trained, held_out=held_out, uses_eval=uses_eval)


def _chooses_mini(given: Given, rows: RowsPlan) -> bool:
    """`mini` loses little on topics. On other labels it may lose much, so enough rows must be there to show that."""
    options, card, reason = given.options, given.source.card, why_not_mini(given)
    if options.student == MINI and reason:
        raise AlbertError(f"--student {MINI}: {reason}")
    if options.student or reason:
        return options.student == MINI
    compared = len(given.eval_examples if rows.uses_eval else rows.held_out)
    return card.off_topic or times_mini(given.source.config) == 1 or compared >= SHOWS_A_LOSS


def _has_exits(given: Given, layers: int) -> bool:
    options = given.options
    if options.exits is not None:
        return options.exits
    return can_have_exits(given.task, layers) and not (options.speedup or options.no_teacher)


def _prunings(given: Given) -> tuple[float, ...]:
    config, speedup = given.source.config, given.options.speedup
    exits = _has_exits(given, config.num_hidden_layers)
    if speedup:
        return (_pruning_beside_exits(given, PRUNED, speedup) if exits else speedup,)
    if not exits:
        return WITHOUT_EXITS
    return EXITS_FIRST if config.has_one_block else WITH_EXITS  # pruning a shared block harms every layer


def _pruning_beside_exits(given: Given, student: str, speedup: float) -> float:
    """Exits save less in a shallow student, so pruning must win more there."""
    pruning, tokens = max(speedup / MOST_SPEEDUP, 1), given.tokens_each(given.examples)
    while True:
        layers = given.method(student, pruning).shape(reads_all=True).num_hidden_layers
        needed = speedup / expected_speedup(layers, tokens)
        if needed <= pruning:
            return pruning
        pruning = needed


def _for_mini(given: Given, plan: CompressPlan) -> CompressPlan:
    options, ratio = given.options, times_mini(given.source.config)
    pruning = options.speedup or LEAST_OF_MINI
    if options.speedup and options.exits:
        pruning = _pruning_beside_exits(given, MINI, options.speedup)
    shape = given.method(MINI, pruning).shape(reads_all=True)
    if (layers := shape.num_hidden_layers) > FEWEST_OF_MINI:  # a whole number of layers may win more than was asked
        pruning = ratio / times_mini(shape)
    plan = dataclasses.replace(plan, student=MINI, pruning=pruning, exits=_has_exits(given, layers))
    if plan.aim and layers >= FEWEST_LAYERS:
        plan = dataclasses.replace(
            plan, aim=max(AIM, pruning * expected_speedup(layers, given.tokens_each(given.examples)))
        )

    taught = min(TEACHER_WORK / ratio, MINI_TAUGHT)
    plan = _sampled(given, plan, MINI_ROWS, taught)
    labelled, unlabelled = given.samples(given.task, plan)
    plan = _with_variations(given, plan, _tokens(labelled + unlabelled), taught - _tokens(unlabelled))
    tokens = _tokens(labelled + unlabelled) * (1 + plan.variations)
    epochs = min(max(MINI_SEEN / tokens, 1), MOST_EPOCHS)
    return _with_recipe(given, plan, labelled + unlabelled, epochs, MINI_RATE)


def next_attempt(given: Given, plan: CompressPlan) -> CompressPlan:
    """Returns the plan for a pruned student, by the first of `plan.fallbacks`."""
    config, pruning = given.source.config, plan.fallbacks[0]
    exits, aim = _has_exits(given, config.num_hidden_layers), plan.aim and AIM
    plan = dataclasses.replace(
        plan, student=PRUNED, pruning=pruning, fallbacks=plan.fallbacks[1:], exits=exits, aim=aim
    )
    plan = _sampled(given, plan, PRUNED_TEXT, PRUNED_TEXT)
    labelled, unlabelled = given.samples(given.task, plan)
    budget, tokens = PRUNED_TEXT * (UNPRUNED_SHARE if pruning == 1 else 1), _tokens(labelled + unlabelled)
    plan = _with_variations(given, plan, tokens, budget - tokens)
    return _with_recipe(given, plan, labelled + unlabelled, pruning**0.5, config.rate_for_width * pruning**0.5)


def _sampled(given: Given, plan: CompressPlan, of_rows: float, of_unlabelled: float) -> CompressPlan:
    """Cuts the rows and the unlabelled texts to about so many tokens, unless a flag has sized the run."""
    options = given.options
    if options.speedup or options.epochs or options.max_examples:
        return plan
    chosen = np.random.default_rng(options.seed).permutation(plan.trained)
    trained = tuple(sorted(chosen[: math.ceil(of_rows / given.tokens_each(given.examples))].tolist()))
    if len(trained) < len(plan.trained):
        note(f"A sample of {len(trained):,} of the {len(plan.trained):,} rows is used; --max-examples sets its size")
    most_unlabelled = math.ceil(of_unlabelled / given.tokens_each(given.unlabelled))
    return dataclasses.replace(plan, trained=trained, most_unlabelled=most_unlabelled)


def _tokens(samples: list[Sample]) -> int:
    return sum(len(row.ids) for sample in samples for row in sample.rows)


def _with_variations(given: Given, plan: CompressPlan, tokens: int, room: float) -> CompressPlan:
    """Text is made from the user's `tokens` until it fills the `room`. Who sets --epochs has sized the run."""
    options = given.options
    variations = 1 if options.epochs else round(min(max(room / tokens, 0), MOST_VARIATIONS), 2)
    variations = variations if options.variations is None else options.variations
    return dataclasses.replace(plan, variations=0 if options.no_teacher else variations)


def _with_recipe(given: Given, plan: CompressPlan, samples: list[Sample], epochs: float, rate: float) -> CompressPlan:
    options = given.options
    size = options.batch_size or given.task.default_batch
    count = len(samples) + augmented_count(samples, plan.variations)
    steps = math.ceil((options.epochs or epochs) * math.ceil(count / size))
    warmup_steps = steps // 10 if options.warmup_steps is None else options.warmup_steps
    return dataclasses.replace(
        plan,
        recipe=Recipe(steps, size, options.learning_rate or rate, warmup_steps, seed=options.seed),
        vocab_size=options.vocab_size or given.method(plan.student, plan.pruning or 1).vocab_size(),
    )


def most_changed_by_exits(given: Given, plan: CompressPlan) -> float:
    """Returns a share of the last layer's answers. A third of --max-drop is left for int8, and a third for pruning."""
    if not plan.aim:  # a --speedup that the user gave is met
        return 1.0
    is_whole_teacher = plan.student == PRUNED and plan.pruning == 1
    return given.options.max_drop / 100 * (2 / 3 if is_whole_teacher else 1 / 3)


def shortfall(given: Given, plan: CompressPlan, result: CompressResult, is_paired: bool) -> str | None:
    """Says why the plan's next student is worth training, if it is.

    Where both models were scored on the same rows, a loss past --max-drop is a reason. Pruning loses more on new text
    than on rows like the training rows, so a pruned student must keep a margin. A stored score is of other rows, so
    there only a loss beyond noise is a reason.
    """
    if not plan.fallbacks or "speedup" not in result:
        return None
    if plan.student == PRUNED and plan.pruning == 1:
        skips_half = result["layers"] <= given.source.config.num_hidden_layers / 2
        return None if skips_half else "the exits alone save too little; trying a pruned student"
    if "points_lost" not in result:
        return None
    limit = given.options.max_drop * (PRUNED_SHARE if plan.student == PRUNED else 1)
    loses_too_much = result["points_lost"] > limit if is_paired else not result["within_max_drop"]
    return (
        "the loss is near or past --max-drop; trying a student that keeps more of the teacher"
        if loses_too_much
        else None
    )
