"""Input handling that the training commands share: checks of the length and the vocabulary, and unlabelled text."""

import random
from collections import Counter

from albert_tf.core.errors import AlbertError, note
from albert_tf.options.shared import MIN_LENGTH
from albert_tf.storage.hub import MINI, MULTILINGUAL_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import is_unreadable, script_of, tokens_per_word, unknown_characters, words_of
from albert_tf.text.tokenizer import Tokenizer

WARNS_OF_UNKNOWN, STOPS_AT_UNKNOWN = 0.03, 0.5
FRAGMENTS_FROM = 1.5  # text counts as fragmented from this many of mini's tokens per word; English has 1.0 to 1.4
FOREIGN_FROM = 0.05  # a file counts as foreign if this share of its examples is unreadable; fewer only get a warning
VOCABULARY_SAMPLE = 2000  # examples
OTHER_LANGUAGE = (
    "start --from an ALBERT or BERT of its language, or make one from raw text with: pretrain --corpus YOUR_TEXT"
)


def checked_length(length: int | None, default: int, limit: int) -> int:
    if length is not None and not MIN_LENGTH <= length <= limit:
        raise AlbertError(f"--length must be from {MIN_LENGTH} to {limit} for this model, not {length}")
    return length or min(default, limit)


def read_unlabelled(task: Task, source: Source | None) -> list[Example]:
    """Reads unlabelled texts from a file with one text on each line, or from a table.

    A table has the columns that the task's card names, or columns with the usual names.
    """
    if source is None:
        return []
    examples = [each for each in task.reader.read_inputs(source, Columns.of(None, task.card)) if not each.is_blank]
    if not examples:
        note(f"Warning: {source}: there is no text in it, so --unlabelled adds nothing")
    return examples


def check_unknown_share(unknown: float, start: object) -> None:
    """Warns or stops if `unknown`, the share of the text's tokens that the vocabulary lacks, is too high."""
    if unknown >= WARNS_OF_UNKNOWN:
        _warn_or_stop(
            unknown, f"{unknown:.0%} of the tokens are unknown to the vocabulary of {start}; {OTHER_LANGUAGE}"
        )


def _warn_or_stop(unknown: float, message: str) -> None:
    if unknown > STOPS_AT_UNKNOWN:
        raise AlbertError(message)
    note(f"Warning: {message}")


def _sample(examples: list[Example]) -> list[Example]:
    """Returns a seeded random subset. Taking every n-th example could miss one of two alternating languages."""
    return random.Random(0).sample(examples, VOCABULARY_SAMPLE) if len(examples) > VOCABULARY_SAMPLE else examples


def sampled_texts(examples: list[Example]) -> list[str]:
    return [text[:2000] for example in _sample(examples) for text in example.texts]


def unreadable_texts(tokenizer: Tokenizer, examples: list[Example]) -> tuple[list[str], int]:
    """Checks a subset of the examples. Returns the texts that the vocabulary cannot read, and the subset's size."""
    texts = [" ".join(sampled_texts([example])) for example in _sample(examples)]
    unreadable = (text for text in texts if is_unreadable(tokenizer, text))
    return [text for text in unreadable if script_of(unknown_characters(tokenizer, text))], len(texts)


def has_foreign_rows(english: Tokenizer, examples: list[Example]) -> bool:
    unreadable, count = unreadable_texts(english, examples)
    return len(unreadable) >= FOREIGN_FROM * count


def cause_of_misreading(english: Tokenizer, examples: list[Example]) -> str | None:
    unreadable, count = unreadable_texts(english, examples)
    if len(unreadable) >= FOREIGN_FROM * count:
        return f"an English vocabulary cannot read {len(unreadable):,} of {count:,} rows"
    if (tokens := tokens_per_word(english, words_of(sampled_texts(examples)))) >= FRAGMENTS_FROM:
        return f"an English vocabulary cuts this text into fragments ({tokens:.1f} tokens a word)"
    return None


def check_examples_vocabulary(task: Task, examples: list[Example], start: object) -> None:
    """Warns or stops if the vocabulary cannot read the examples.

    Unreadable examples are counted as well as unknown tokens, since a whole sentence in an unknown script can be a
    single token.
    """
    tokenizer, texts = task.tokenizer, sampled_texts(examples)
    share = tokenizer.unknown_share([id_ for text in texts for id_ in tokenizer.encode(text)])
    unknown = Counter("".join(unknown_characters(tokenizer, text) for text in texts) if share else "")
    unreadable, count = unreadable_texts(tokenizer, examples) if share else ([], 1)
    if share < WARNS_OF_UNKNOWN and not unreadable:
        return
    found = f"{share:.0%} of the tokens are unknown to the vocabulary of {start}"
    if unreadable:
        found += f", which cannot read {len(unreadable):,} of {count:,} rows, such as {unreadable[0].strip()[:30]!r}"
    remedy = OTHER_LANGUAGE
    if 2 * sum(n for character, n in unknown.items() if script_of(character)) < unknown.total():
        symbols = [character for character, _ in unknown.most_common() if not script_of(character)][:5]
        model = MINI if all(map(str.isascii, symbols)) else MULTILINGUAL_MODEL
        remedy = f"they are symbols such as {' '.join(symbols)}, and --from {model} knows more of those"
    _warn_or_stop(max(share, len(unreadable) / count), f"{found}; {remedy}")
