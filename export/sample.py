"""The inputs on which an export is calibrated and checked."""

import itertools
from pathlib import Path

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import Columns
from albert_tf.tables.reading import is_table
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.corpus import find_files, read_documents

MOST_EXAMPLES, MOST_UNLABELLED, FEWEST = 1000, 200, 3

SENTENCES = (
    "The ferry left at dawn, and by noon the island had sunk behind the rain.",
    "What a wonderful, warm-hearted film; I would happily watch it again.",
    "The plot is dull, the jokes fall flat and the ending makes no sense.",
    "Shares of the company fell 4.5% on Tuesday after it cut its forecast for 2019.",
    "Marie Curie was born in Warsaw and later worked in Paris.",
    "How do I reset my password if I no longer have the phone?",
    "Whisk two eggs with the sugar, then fold in the flour a little at a time.",
    "omg that was SO good lol, can't wait for next week!!",
    "The court ruled that the contract, signed in March, was no longer binding.",
    "Water boils at a lower temperature on a mountain because the air is thinner.",
    "My order arrived late and the box was damaged, so I want a refund.",
    'She said, "Meet me at the café near the station (the one with red chairs)."',
    "If the file does not exist, the function raises an error and returns nothing.",
    "The home side scored twice in the last ten minutes to win the final 3-2.",
    "Patients who took the drug reported fewer headaches than those who did not.",
    "Thanks, that works.",
    "The river rises in the northern hills, crosses a wide plain where wheat and barley have been grown "
    "for centuries, and reaches the sea through a delta that is home to many rare birds.",
    "It isn't the best album they have made, but it is far from the worst.",
    "Who wrote the first dictionary of the English language?",
    "A man is playing a guitar while two children dance in the garden.",
    "Der Zug nach München fährt um acht Uhr ab.",
    "The new model has 16 GB of memory and weighs just under a kilogram.",
    "Nobody knew why the old clock had stopped, and nobody dared to wind it.",
    "Terrible service.",
)


def shaped_for(task: Task, texts: list[str]) -> list[Example]:
    """Plain sentences as inputs of the task."""
    following = zip(texts[1:] + texts[:1], texts[2:] + texts[:2], strict=True)
    return list(map(task.reader.from_sentences, texts, following))


def built_in(task: Task) -> list[Example]:
    return shaped_for(task, list(SENTENCES))


def read_sample(task: Task, path: Source, columns: Columns) -> tuple[list[Example], bool]:
    """Examples from the user's file, and whether they have labels."""
    if task.metric:
        try:
            next(task.reader.read(path, columns), None)
        except AlbertError as error:
            note(f"Not scoring, as no labels were read ({error})")
        else:
            return _enough(path, task.reader.read_labelled(path, columns, most=MOST_EXAMPLES)), True
    if isinstance(path, Path) and (not path.is_file() or not is_table(path)):
        documents = (document for file in find_files([path]) for document in read_documents(file))
        texts = (sentence for document in documents for sentence in document.sentences)
    else:
        inputs = (example for example in task.reader.read_inputs(path, columns) if not example.is_blank)
        if not task.needs_marked_text:
            return _enough(path, list(itertools.islice(inputs, MOST_UNLABELLED))), False
        texts = (example.text for example in inputs)
    return shaped_for(task, _enough(path, list(itertools.islice(texts, MOST_UNLABELLED)))), False


def _enough(path: Source, items: list) -> list:
    if len(items) < FEWEST:
        raise AlbertError(f"{path}: {len(items)} texts are too few to calibrate on; give {FEWEST}, or no --data")
    return items
