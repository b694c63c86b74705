"""What a `compress` run decides: its rows, how much text is made from them, and its recipe."""

import math
from dataclasses import dataclass

from albert_tf.compression.augmentation import augmented_count
from albert_tf.compression.methods import Method
from albert_tf.core.errors import note
from albert_tf.finetuning.defaults import rate_for_width
from albert_tf.finetuning.splits import held_out_size, split
from albert_tf.options.training import CompressOptions
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.plan import Recipe, RowsPlan

TEXT_BUDGET, MOST_VARIATIONS = 200_000, 30  # tokens to distil on; and the most that is made, as a multiple of the rows
FEWEST_HELD_OUT = 20  # on fewer, one row is more than the whole of --max-drop


@dataclass(frozen=True)
class Given:
    """What was read."""

    options: CompressOptions
    source: ModelFolder
    method: Method
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    unlabelled: list[Example]

    def inputs(self, labelled: list[Example]) -> list[Example]:
        return [part for example in labelled for part in self.task.scored_inputs(example)] + self.unlabelled

    def samples(self, task: Task, labelled: list[Example]) -> list[Sample]:
        """What the student learns from, before augmentation, in the vocabulary of `task`."""
        if self.options.no_teacher:
            return [sample for example in labelled for sample in task.samples(example)]
        return [sample for example in self.inputs(labelled) for sample in task.unlabelled_samples(example)]


@dataclass(frozen=True, kw_only=True)
class CompressPlan(RowsPlan):
    vocab_size: int
    variations: float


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

    samples, variations = given.samples(task, [examples[index] for index in trained]), options.variations
    if variations is None:  # who sets --epochs has sized the run
        tokens = sum(len(row.ids) for sample in samples for row in sample.rows)
        variations = 1 if options.epochs else round(min(max(TEXT_BUDGET / tokens - 1, 1), MOST_VARIATIONS), 1)
    size = options.batch_size or task.default_batch
    count = len(samples) + (0 if options.no_teacher else augmented_count(samples, variations))
    steps = math.ceil((options.epochs or options.speedup**0.5) * math.ceil(count / size))
    rate = options.learning_rate or rate_for_width(given.source.config) * options.speedup**0.5
    warmup_steps = steps // 10 if options.warmup_steps is None else options.warmup_steps
    return CompressPlan(
        recipe=Recipe(steps, size, rate, warmup_steps, seed=options.seed),
        trained=trained,
        held_out=held_out,
        uses_eval=uses_eval,
        vocab_size=options.vocab_size or given.method.vocab_size(),
        variations=variations,
    )
