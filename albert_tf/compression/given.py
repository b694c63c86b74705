"""Reading what a `compress` run is given, and the samples that a student learns from it."""

import dataclasses
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from albert_tf.compression.methods import Method, method_for
from albert_tf.core.errors import AlbertError
from albert_tf.fitting.long_text import parts
from albert_tf.fitting.off_topic import background_texts
from albert_tf.options.training import PRUNED, CompressOptions
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import ModelFolder, weight_files
from albert_tf.storage.hub import MINI
from albert_tf.storage.remote import local_copy
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample
from albert_tf.training.inputs import read_unlabelled
from albert_tf.training.plan import Request


class Chosen(Protocol):
    """The fields of a plan that say which text a student learns from."""

    @property
    def trained(self) -> tuple[int, ...]: ...
    @property
    def student(self) -> str: ...
    @property
    def most_unlabelled(self) -> int | None: ...


@dataclass(frozen=True)
class Given:
    """The options, teacher and examples that a run is planned from."""

    options: CompressOptions
    source: ModelFolder
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    unlabelled: list[Example]

    def method(self, student: str, pruning: float) -> Method:
        return method_for(self.source, student)(self.source, self.task, pruning, self.options.pooling)

    def rows(self, places: tuple[int, ...]) -> list[Example]:
        return [self.examples[place] for place in places]

    def tokens_each(self, examples: list[Example]) -> float:
        """Returns the mean number of the teacher's tokens in an example, from a sample of them."""
        sample, task = examples[:: len(examples) // 1000 + 1], self.task
        rows = [row for each in sample for part in task.scored_inputs(each) for row in task.rows(part)]
        return max(sum(len(row.ids) for row in rows) / max(len(sample), 1), 1)

    def texts(self, plan: Chosen) -> list[Example]:
        """Returns the unlabelled texts that the plan uses."""
        most = plan.most_unlabelled or len(self.unlabelled)
        return random.Random(0).sample(self.unlabelled, most) if most < len(self.unlabelled) else self.unlabelled

    def inputs(self, plan: Chosen) -> list[Example]:
        """Returns the texts of the user's that the plan uses, whether or not they have labels."""
        return [part for row in self.rows(plan.trained) for part in self.task.scored_inputs(row)] + self.texts(plan)

    def samples(self, task: Task, plan: Chosen) -> tuple[list[Sample], list[Sample]]:
        """Returns the samples with labels and those that the teacher answers, in the vocabulary of `task`.

        A pruned student reads no labels. Nor does a student of long texts, where a label may not fit each window.
        """
        if self.options.no_teacher:
            return labelled_samples(task, self.rows(plan.trained)), []
        if plan.student == MINI and not task.card.window:
            return labelled_samples(task, self.rows(plan.trained)), _unlabelled_samples(task, self.texts(plan))
        return [], _unlabelled_samples(task, self.inputs(plan))


def labelled_samples(task: Task, examples: list[Example]) -> list[Sample]:
    task, examples = _in_one_window(task, examples)
    return [sample for example in examples for sample in task.samples(example)]


def background_samples(task: Task) -> list[Sample]:
    return _unlabelled_samples(task, list(map(Example, background_texts())))


def _unlabelled_samples(task: Task, examples: list[Example]) -> list[Sample]:
    task, examples = _in_one_window(task, examples)
    return [sample for example in examples for sample in task.unlabelled_samples(example)]


def _in_one_window(task: Task, examples: list[Example]) -> tuple[Task, list[Example]]:
    """Each window of a long text is learnt by itself."""
    windows = [part for example in examples for part in parts(task, example)]
    return type(task)(task.tokenizer, task.card, task.card.window or task.length), windows


def read(options: CompressOptions, aim: float) -> tuple[Given, Request]:
    source = ModelFolder.open(local_copy(options.model)).with_flags(options.pair, options.abstain)
    if not source.card.is_finetuned:
        raise AlbertError(f"{options.model}: compress takes a fine-tuned model; run finetune first")
    if (options.embedding_size or 0) >= source.config.embedding_size:
        raise AlbertError(f"--embedding-size must be below this model's {source.config.embedding_size}")
    source.warn_if_not_learnt()
    task, speedup = TASKS[source.card.task](source.tokenizer(), source.card), options.speedup or aim
    method_for(source, PRUNED)(source, task, speedup, options.pooling)  # which refuses what it cannot do

    columns, train = Columns.of(options.columns, source.card), as_sources(options.train)
    eval = None if options.eval is None else as_sources(options.eval)
    unlabelled = None if options.unlabelled is None else as_source(options.unlabelled)
    examples = task.reader.read_labelled(train, columns)
    eval_examples = task.reader.read_labelled(eval, dataclasses.replace(columns, group=None)) if eval else []
    more = read_unlabelled(task.with_card(columns=columns.found), unlabelled)

    out = options.out or Path("runs") / f"{Path(options.model).resolve().name}-{speedup:g}x"
    inputs: dict[str, Sources] = {"model": weight_files(source.path), "data": [train, eval, unlabelled]}
    found = {"columns": columns.found, "group_column": columns.group, "speedup": speedup}
    request = Request("compress", options, out, inputs, found, task, examples)
    return Given(options, source, task, examples, eval_examples, more), request
