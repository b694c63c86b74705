"""Reads a fine-tuning run's inputs: the labelled examples, the unlabelled texts and the model that --from names."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning.listed_labels import as_rows, label_file, read_listed
from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import ModelFolder, open_mini, weight_files
from albert_tf.storage.hub import MINI
from albert_tf.storage.remote import local_copy
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import Several, Source, as_source, each_of
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import label_key
from albert_tf.training.inputs import checked_length, read_unlabelled
from albert_tf.training.plan import Request

SHOWN_LABELS = 100
# A file has few rows if it averages under FEW_FOR_A_LABEL examples per label. Such a file is scored only if at least
# FEWEST_SCORED examples share their label with another example.
FEW_FOR_A_LABEL, FEWEST_SCORED = 4, 20


@dataclass(frozen=True)
class Given:
    """The options, start model and examples that a run is planned from."""

    options: FinetuneOptions
    source: ModelFolder  # the --from model; without that flag, `mini` stands in until the start model is chosen
    task: Task
    examples: list[Example]
    eval_examples: list[Example]
    own_labels: tuple[str, ...]  # the labels in this run's data; a kept head may have more
    keeps_head: bool  # whether training continues from the head of `source`, with all of its labels
    unlabelled: list[Example] = field(default_factory=list)
    names: list[Example] = field(default_factory=list)  # the name of each label of --labels that has no example

    @property
    def typical_texts(self) -> list[Example]:
        """The examples from which the language and the length of the model's inputs are judged."""
        return self.examples if self.can_be_scored else self.examples + (self.unlabelled or self.names)

    @property
    def has_few_rows(self) -> bool:
        """Whether there are too few examples per label to fit a probe or to tune the encoder."""
        is_few = len(self.examples) < FEW_FOR_A_LABEL * len(self.task.card.labels)
        return is_few and self.task.labels_one_text and not self.keeps_head

    @property
    def can_be_scored(self) -> bool:
        """Whether enough examples can be held out. A label's only example cannot be, so a FAQ gets no score."""
        if not self.has_few_rows:
            return bool(self.examples)
        return (
            sum(count for count in self.task.scorer.label_counts(self.examples).values() if count > 1) >= FEWEST_SCORED
        )

    def starting_from(self, name: str) -> "Given":
        """Returns a copy that starts from another encoder, with that encoder's vocabulary and any prefix."""
        source, kind = open_start(name), type(self.task)
        own = _new_card(kind, source, self.task.length, self.options.pooling)
        card = dataclasses.replace(self.task.card, prefixes=own.prefixes, pooling=own.pooling, normalize=own.normalize)
        tokenizer = kind(source.tokenizer(), card).reader.tokenizer_for(self.examples)
        return dataclasses.replace(self, source=source, task=kind(tokenizer, card))

    def with_card(self, card: Card) -> "Given":
        """Returns a copy that uses a stored plan's card.

        The card's entity types may lack roles that the examples have. The examples are then tidied to match the card.
        """
        task = type(self.task)(self.task.tokenizer, card)
        if set(self.task.entity_types) <= set(task.entity_types):
            return dataclasses.replace(self, task=task)
        examples, to_score = (rows and task.reader.tidy(rows, "") for rows in (self.examples, self.eval_examples))
        return dataclasses.replace(self, task=task, examples=examples, eval_examples=to_score)

    def rows(self, places: tuple[int, ...]) -> list[Example]:
        return [self.examples[place] for place in places]


def open_start(name: str) -> ModelFolder:
    """Opens a start model that was chosen for the user. Here `mini` never means a local folder of that name."""
    return open_mini() if name == MINI else ModelFolder.open(name)


def read(options: FinetuneOptions) -> tuple[Given, Request]:
    named, kind, columns = options.named_start, TASKS[options.task], Columns.of(options.columns)
    source = open_start(MINI) if named is None else ModelFolder.open(local_copy(named))
    train, eval = (None if data is None else as_sources(data) for data in (options.train, options.eval))
    longest = (AlbertConfig() if named is None else source.config).max_position_embeddings
    length = checked_length(options.length, kind.default_length, longest)
    blank = kind(source.tokenizer(), _new_card(kind, source, length, options.pooling))
    examples, names, card = _read_rows(blank, train, columns, options, source.card)
    task = kind(blank.tokenizer if named is None else blank.reader.tokenizer_for(examples), card)
    counts = task.scorer.label_counts(examples)
    counts.update({name.target: 0 for name in names})
    if counts:
        shown = ", ".join(
            f"{label!r:.60}" + (f" {count:,}" if examples else "") for label, count in counts.most_common(SHOWN_LABELS)
        )
        note(f"{len(counts):,} labels: {shown}{', ...' if len(counts) > SHOWN_LABELS else ''}")
    if kept := further_training(task, source.card):
        task = kind(task.tokenizer, kept)
    eval_examples = task.reader.read_labelled(eval, dataclasses.replace(columns, group=None)) if eval else []
    more = as_source(options.unlabelled) if options.unlabelled is not None else None
    unlabelled = read_unlabelled(task.with_card(columns=card.columns), more)

    first = each_of([train])[0] if train else label_file(options.labels) or "labels"
    out = options.out or Path("runs") / (Path(str(first)).absolute().name.split(".")[0] or "model")
    inputs: dict[str, Sources] = {"data": [train, eval], "start": weight_files(source.path) if named else []}
    inputs |= {"unlabelled_text": [more]} if more else {}
    inputs |= {"label_file": [listed]} if (listed := label_file(options.labels)) else {}
    found: dict[str, Any] = {"columns": card.columns, "group_column": columns.group}
    if not task.per_token:  # a per-token task is left out, since its labels may be in columns of their own
        found["labels"] = card.labels
    request = Request("finetune", options, out, inputs, found, task, examples)
    given = Given(options, source, task, examples, eval_examples, card.labels, kept is not None, unlabelled, names)
    return given, request


def _read_rows(
    blank: Task, train: Source | Several | None, columns: Columns, options: FinetuneOptions, earlier: Card
) -> tuple[list[Example], list[Example], Card]:
    """Returns the examples, the names of the listed labels that have no example, and a card that covers both."""
    listed = [] if options.labels is None else blank.reader.tidy(read_listed(options.labels), "")

    def read_as(labels: tuple[str, ...]) -> tuple[list[Example], list[Example], Card]:
        """Reads the data. A label that matches one of `labels` takes the spelling that it has there."""
        reader = blank.with_card(labels=labels).reader
        own = reader.tidy(listed, "") if listed else []
        rows = reader.read_labelled(train, columns, check=False) if train else []
        if own and rows and rows[0].text_b is not None:
            raise AlbertError("--labels is for single texts, and these rows are pairs")
        rows += [each for each in own if each.text]
        names = as_rows(own, rows) if own else []
        return rows, names, dataclasses.replace(blank.reader.describe(rows + names), columns=columns.found)

    found = read_as(tuple(each.target for each in listed))
    respelt = set(map(label_key, set(found[2].labels) - set(earlier.labels))) & set(map(label_key, earlier.labels))
    return read_as(earlier.labels) if respelt and earlier.task == blank.name else found


def _new_card(kind: type[Task], source: ModelFolder, length: int, pooling: str | None) -> Card:
    card = source.card.for_new_task(kind.name, length)
    if not kind.has_head:
        return dataclasses.replace(card, pooling=pooling or card.pooling)
    inherited = source.card.head_pooling if source.card.task == kind.name else card.head_pooling
    return dataclasses.replace(card, head_pooling=pooling or inherited)


def further_training(task: Task, earlier: Card) -> Card | None:
    """Returns the card for continuing from the head of `earlier`, with all of its labels.

    Returns None if that head does not suit the data, or if a new head would lose nothing.
    """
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
