"""The inputs on which an export is calibrated and checked."""

import heapq
import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from albert_tf.core.disk import has_json_keys, read_json_object
from albert_tf.core.errors import AlbertError, note
from albert_tf.options.inference import ExportOptions
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import Several, Source, each_of
from albert_tf.tables.shapes import has_text_per_line
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.scoring.repeats import groups_of
from albert_tf.text.corpus import find_files, read_documents

MOST_LABELLED, MOST_UNLABELLED, FEWEST = 1000, 200, 3  # how many examples are taken from --data
LABELS_DECIDE = 500  # this many new labelled examples show a loss better than any estimate
# The examples that `export` chooses itself take seconds to run. `FLOPS` is the cost of 2,000 tokens in ALBERT base.
FLOPS, FEWEST_CHOSEN, FEWEST_LONG = 3.4e11, 32, 8

SENTENCES = (  # for the requests and samples inside an export, which must hold none of the user's text
    "What a wonderful, warm-hearted film; I would happily watch it again.",
    "The plot is dull, the jokes fall flat and the ending makes no sense.",
    "Marie Curie was born in Warsaw and later worked in Paris.",
    "Shares of the company fell 4.5% on Tuesday after it cut its forecast for 2019.",
)

T = TypeVar("T")


@dataclass(frozen=True)
class CheckSet:
    name: str
    examples: list[Example]
    labelled: bool = False
    decides: bool = False  # whether the loss is judged by the labels alone, without an estimate
    is_made: bool = False
    always_scored: bool = False  # whether to report a score even if the model was trained on every example


def choose_sets(options: ExportOptions, folder: ModelFolder, task: Task, trained: TrainedRows) -> list[CheckSet]:
    """Returns the sets to check on: real examples, if there are any, and then random text.

    The random text is there because a model is more confident on its training examples than on new ones. It is left out
    when `--data` has enough new labelled examples.
    """
    texts = shaped_for(task, made_texts(task, MOST_UNLABELLED if options.min_agreement else FEWEST_CHOSEN))
    made = CheckSet("text made from its vocabulary", _affordable(texts, folder, task), is_made=True)
    if not options.data:
        if options.columns:
            raise AlbertError("the column flags are for --data, which is not given")
        return [*(_rows_of_the_run(folder, task) if options.min_agreement else []), made]
    data = as_sources(options.data)
    columns = Columns.of(options.columns, folder.card)
    examples, labelled = _read(task, data, columns)
    if columns.group and not labelled:
        raise AlbertError(f"{data}: --group-column is for rows that are scored, and these are not; leave it out")
    # The examples of a group are alike, so a whole group counts as one piece of evidence.
    new = list(itertools.compress(examples, trained.unseen(task, examples))) if labelled else []
    decides = len(groups_of(new)) >= LABELS_DECIDE
    name = f"{len(groups_of(examples)):,} groups of {data}" if columns.group else str(data)
    given = CheckSet(name, examples, labelled, decides, always_scored=True)
    return [given] if decides else [given, made]


def shaped_for(task: Task, texts: list[str]) -> list[Example]:
    """Turns plain sentences into inputs of the task."""
    following = zip(texts[1:] + texts[:1], texts[2:] + texts[:2], strict=True)
    return list(map(task.reader.from_sentences, texts, following))


def built_in(task: Task) -> list[Example]:
    return shaped_for(task, list(SENTENCES))


def made_texts(task: Task, count: int) -> list[str]:
    """Returns texts of random words from the vocabulary, which are therefore in the model's own languages.

    If the model has labels, every second text also contains the name of one.
    """
    tokenizer, labels, generator = task.tokenizer, task.card.labels, np.random.default_rng(0)
    plain = map(tokenizer.plain_text, filter(tokenizer.starts_word, tokenizer.all_tokens))
    words = [word for word in plain if word and not word.startswith(("[", "<"))] or ["a"]
    # The vocabulary lists longer words by frequency, so Zipf's law estimates how common each is. That does not hold for
    # single characters, such as Han.
    weights, is_long = np.ones(len(words)), np.array([len(word) > 1 for word in words])
    zipf = 1 / (np.arange(is_long.sum()) + 5)
    weights[is_long] = zipf * len(zipf) / zipf.sum()
    texts = []
    for number in range(count):
        drawn = [words[i] for i in generator.choice(len(words), generator.integers(3, 20), p=weights / weights.sum())]
        if labels and number % 2:
            drawn.insert(generator.integers(len(drawn)), labels[generator.integers(len(labels))].replace("_", " "))
        texts.append(" ".join(drawn) + ".")
    return texts


def _rows_of_the_run(folder: ModelFolder, task: Task) -> list[CheckSet]:
    record = folder.path / "run.json"
    has_inputs = task.metric and task.is_trained_in(folder.card) and has_json_keys(record, "inputs")
    inputs = read_json_object(record)["inputs"] if has_inputs else {}
    for named in (inputs.get("eval"), inputs.get("train")) if isinstance(inputs, dict) else ():
        names = named if isinstance(named, list) else [named]
        paths = [(folder.path / name).resolve() for name in names if isinstance(name, str)]
        if paths and all(path.is_file() or path.is_dir() for path in paths):  # a pipe would wait for ever
            try:
                data = as_sources(paths)
                examples = task.reader.read_labelled(data, Columns.of(None, folder.card), most=MOST_LABELLED)
                return [CheckSet(str(data), _affordable(_drawn(data, examples), folder, task), labelled=True)]
            except (AlbertError, OSError) as error:
                note(f"The rows that the model's run names cannot be used for the check ({error})")
    return []


def _affordable(examples: list[Example], folder: ModelFolder, task: Task) -> list[Example]:
    sizes = (sum(len(row.ids) for part in task.scored_inputs(e) for row in task.rows(part)) for e in examples)
    tokens = FLOPS / folder.config.flops_per_token(0)
    fewest = FEWEST_LONG if task.card.window and examples[0].target is not None else FEWEST_CHOSEN
    return examples[: max(sum(total <= tokens for total in itertools.accumulate(sizes)), fewest)]


def _read(task: Task, data: Source | Several, columns: Columns) -> tuple[list[Example], bool]:
    """Returns a sample of the examples in the user's files, and whether they have labels."""
    if task.metric:
        try:
            next(task.reader.read_all(data, columns), None)
        except AlbertError as error:
            note(f"Not scoring, as no labels were read ({error})")
        else:
            scored, examples = task.reader.read_scored(data, columns, most=MOST_LABELLED)
            return _drawn(data, examples, MOST_LABELLED if scored is task else MOST_UNLABELLED), scored is task
    sources = each_of([data])
    raw = [path for path in sources if isinstance(path, Path) and (not path.is_file() or has_text_per_line(path))]
    if len(raw) == len(sources):
        documents = (document for file in find_files(raw) for document in read_documents(file))
        texts = (sentence for document in documents for sentence in document.sentences)
    else:
        inputs = (each for source in sources for each in task.reader.read_inputs(source, columns) if not each.is_blank)
        if not task.needs_marked_text:
            return _drawn(data, inputs), False
        texts = (example.text for example in inputs)
    return shaped_for(task, _drawn(data, texts)), False


def _drawn(path: object, items: Iterable[T], most: int = MOST_UNLABELLED) -> list[T]:
    """Returns a seeded random sample of the items, in random order. Only the sample is held in memory."""
    generator = random.Random(0)
    drawn = heapq.nsmallest(most, items, key=lambda _: generator.random())
    if len(drawn) < FEWEST:
        raise AlbertError(f"{path}: {len(drawn)} texts are too few to calibrate on; give {FEWEST}, or no --data")
    return drawn
