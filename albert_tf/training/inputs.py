"""Checks and samples that the training commands share."""

from albert_tf.core.errors import AlbertError, note
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Sample

WARNS_OF_UNKNOWN, STOPS_AT_UNKNOWN = 0.03, 0.5
VOCABULARY_SAMPLE = 2000  # examples


def checked_length(length: int | None, default: int, limit: int) -> int:
    if length is not None and not MIN_LENGTH <= length <= limit:
        raise AlbertError(f"--length must be from {MIN_LENGTH} to {limit} for this model, not {length}")
    return length or min(default, limit)


def make_samples(task: Task, examples: list[Example]) -> list[Sample]:
    made = [task.samples(example) for example in examples]
    if cut := sum(any(row.truncated for sample in group for row in sample.rows) for group in made):
        note(f"{cut:,} of {len(examples):,} training examples are truncated to {task.length} tokens (--length)")
    return [sample for group in made for sample in group]


def check_unknown_share(unknown: float, start: object) -> None:
    """`unknown` is the share of the text's tokens that the vocabulary lacks."""
    if unknown < WARNS_OF_UNKNOWN:
        return
    message = (
        f"{unknown:.0%} of the tokens are unknown to the vocabulary of {start}; start "
        "--from an ALBERT or BERT of its language, or make one from raw text with: pretrain --corpus YOUR_TEXT"
    )
    if unknown > STOPS_AT_UNKNOWN:
        raise AlbertError(message)
    note(f"Warning: {message}")


def sampled_texts(examples: list[Example]) -> list[str]:
    sample = examples[:: len(examples) // VOCABULARY_SAMPLE + 1]
    return [text[:2000] for example in sample for text in (example.text, example.text_b or "", *example.choices)]


def check_examples_vocabulary(task: Task, examples: list[Example], start: object) -> None:
    ids = [id_ for text in sampled_texts(examples) for id_ in task.tokenizer.encode(text)]
    check_unknown_share(task.tokenizer.unknown_share(ids), start)
