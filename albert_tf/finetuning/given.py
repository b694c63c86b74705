"""Reading what a fine-tuning run is given: its rows, its other text, and the model that --from names."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from albert_tf.core.errors import note
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import ModelFolder, open_mini, weight_files
from albert_tf.storage.hub import MINI
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import as_source, each_of
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.label_spellings import label_key
from albert_tf.training.inputs import checked_length, read_unlabelled
from albert_tf.training.plan import Request
from albert_tf.training.remote import local_copy

SHOWN_LABELS = 100


@dataclass(frozen=True)
class Given:
    """The options, start model and examples that a run is planned from."""

    options: FinetuneOptions
    source: ModelFolder  # of --from; without it, `mini` stands in until the start is chosen
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    own_labels: tuple[str, ...]  # those of the examples
    keeps_head: bool  # whether the task has the labels of `source`, to go on from its head
    unlabelled: list[Example] = field(default_factory=list)

    def starting_from(self, name: str) -> "Given":
        """Returns the same with another encoder, which has a vocabulary of its own and may have a prefix."""
        source, kind = open_start(name), type(self.task)
        own = _new_card(kind, source, self.task.length, self.options.pooling)
        card = dataclasses.replace(self.task.card, prefixes=own.prefixes, pooling=own.pooling, normalize=own.normalize)
        tokenizer = kind(source.tokenizer(), card).reader.tokenizer_for(self.examples)
        return dataclasses.replace(self, source=source, task=kind(tokenizer, card))

    def with_card(self, card: Card) -> "Given":
        """Returns the same with a stored plan's card. Its entity types may lack the roles that the rows have."""
        task = type(self.task)(self.task.tokenizer, card)
        if set(self.task.entity_types) <= set(task.entity_types):
            return dataclasses.replace(self, task=task)
        examples, to_score = (rows and task.reader.tidy(rows, "") for rows in (self.examples, self.eval_examples))
        return dataclasses.replace(self, task=task, examples=examples, eval_examples=to_score)

    def rows(self, places: tuple[int, ...]) -> list[Example]:
        return [self.examples[place] for place in places]


def open_start(name: str) -> ModelFolder:
    """Opens a start that was chosen for the user. A folder of theirs that is called `mini` is not meant."""
    return open_mini() if name == MINI else ModelFolder.open(name)


def read(options: FinetuneOptions) -> tuple[Given, Request]:
    named, kind, columns = options.named_start, TASKS[options.task], Columns.of(options.columns)
    source = open_start(MINI) if named is None else ModelFolder.open(local_copy(named))
    train, eval = as_sources(options.train), None if options.eval is None else as_sources(options.eval)
    longest = (AlbertConfig() if named is None else source.config).max_position_embeddings
    length = checked_length(options.length, kind.default_length, longest)
    blank = kind(source.tokenizer(), _new_card(kind, source, length, options.pooling))
    examples = blank.reader.read_labelled(train, columns, check=False)
    card = dataclasses.replace(blank.reader.describe(examples), columns=columns.found)
    respelt = set(map(label_key, set(card.labels) - set(source.card.labels))) & set(map(label_key, source.card.labels))
    if respelt and source.card.task == kind.name:  # a model's reader gives its own spellings
        reader = kind(blank.tokenizer, dataclasses.replace(card, labels=source.card.labels)).reader
        examples = reader.read_labelled(train, columns, check=False)
        card = dataclasses.replace(blank.reader.describe(examples), columns=card.columns)
    task = kind(blank.tokenizer if named is None else blank.reader.tokenizer_for(examples), card)
    if counts := task.scorer.label_counts(examples):
        shown = ", ".join(f"{label!r} {count:,}" for label, count in counts.most_common(SHOWN_LABELS))
        note(f"{len(counts):,} labels: {shown}{', ...' if len(counts) > SHOWN_LABELS else ''}")
    if kept := further_training(task, source.card):
        task = kind(task.tokenizer, kept)
    eval_examples = task.reader.read_labelled(eval, dataclasses.replace(columns, group=None)) if eval else []
    more = as_source(options.unlabelled) if options.unlabelled is not None else None
    unlabelled = read_unlabelled(task.with_card(columns=card.columns), more)

    out = options.out or Path("runs") / (Path(str(each_of([train])[0])).absolute().name.split(".")[0] or "model")
    inputs: dict[str, Sources] = {"data": [train, eval], "start": weight_files(source.path) if named else []}
    inputs |= {"unlabelled_text": [more]} if more else {}
    found: dict[str, Any] = {"columns": card.columns, "group_column": columns.group}
    if not task.per_token:  # its labels may stand in columns of their own
        found["labels"] = card.labels
    request = Request("finetune", options, out, inputs, found, task, examples)
    return Given(options, source, task, examples, eval_examples, card.labels, kept is not None, unlabelled), request


def _new_card(kind: type[Task], source: ModelFolder, length: int, pooling: str | None) -> Card:
    card = source.card.for_new_task(kind.name, length)
    if not kind.has_head:
        return dataclasses.replace(card, pooling=pooling or card.pooling)
    inherited = source.card.head_pooling if source.card.task == kind.name else card.head_pooling
    return dataclasses.replace(card, head_pooling=pooling or inherited)


def further_training(task: Task, earlier: Card) -> Card | None:
    """The card with which `earlier`'s head is kept, with all of its labels; None where a new head loses nothing."""
    card = task.card
    if card.task != earlier.task:
        return None
    if card.log_shift != earlier.log_shift:
        note("These values are learnt on another scale than the model's were, so it gets a new head")
        return None
    added = tuple(label for label in card.labels if label not in earlier.labels)
    lacking = [label for label in earlier.labels if label not in card.labels]
    shown = ", ".join(map(repr, lacking[:5])) + (f" and {len(lacking) - 5:,} more" if lacking[5:] else "")
    if not lacking and (added or card.head_pooling != earlier.head_pooling or set(card.tags) > set(earlier.tags)):
        return None
    if lacking and len(added) == len(card.labels):
        note(f"The rows have none of the model's labels ({shown}), so it gets a new head")
        return None
    if lacking:
        note(f"Warning: no row has {shown}. The model keeps such labels, but they fade without rows: add a few of each")
    apart = tuple(
        kind for kind in card.apart if kind in earlier.apart or f"B-{kind}" not in earlier.labels + earlier.tags
    )
    tags = tuple(dict.fromkeys(earlier.tags + card.tags))
    slots = {
        name: tuple(sorted({*own, *earlier.slots.get(name, ())})) for name, own in (earlier.slots | card.slots).items()
    }
    return dataclasses.replace(card, labels=earlier.labels + added, tags=tags, slots=slots, apart=apart)
