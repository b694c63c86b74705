"""Checks and cleans a column of class labels: spellings, missing values, joined labels and conflicts."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from albert_tf.core.errors import AlbertError, note
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import WHOLE_NUMBER, in_words, label_key, spellings
from albert_tf.tasks.scoring.repeats import wordings

# The first of these that a column has separates its labels. A "#" at the edge of a word belongs to it, as in "C#".
JOINERS = (r"\n", r"\|", ";", ",", r"(?<=\S)#(?=[^\s#])")


def split_at(joiner: str, label: str) -> list[str]:
    return [part.strip() for part in re.split(joiner, label) if part.strip()]


def tidy_classes(examples: list[Example], known: Sequence[str], column: str) -> list[Example]:
    """Unifies the spellings of labels, drops rows where -1 means no label, and refuses NaN and joined labels.

    `known` are the labels of a trained model, if there is one.
    """
    changes = spellings((example.target for example in examples), known, examples[0].file)
    examples = [dataclasses.replace(e, target=changes[e.target]) if e.target in changes else e for e in examples]
    first = {example.target: example.where for example in reversed(examples)}
    # "nan" is also the code of a language, so it is a missing value only among numbers.
    words = {label for label in first if not WHOLE_NUMBER.fullmatch(label)}
    for missing in ["NaN", "nan"] if words == {"nan"} else ["NaN"]:
        if missing in first and missing not in known:
            raise AlbertError(f"{first[missing]}: the label is empty ({missing})")
    if not known:
        _refuse_joined(first)
    none = next((label for label in first if label_key(label) == "-1" and label not in known), None)
    if none and (known or _means_no_label(first.keys() - {none}, column, first[none])):
        kept = [example for example in examples if example.target != none]
        note(f"{first[none]}: -1 stands for no label; {len(examples) - len(kept):,} such rows are left out")
        return kept
    return examples


def _means_no_label(others: Collection[str], column: str, where: str) -> bool:
    """Returns whether -1 means "no label" beside these other labels, as it does in Hugging Face's data sets."""
    if len(others) < 2 or any(label.startswith("-") for label in others):
        return False
    if len(others) > 2 or not all(map(WHOLE_NUMBER.fullmatch, others)):
        return True
    if re.search("(?i)sentiment|polarity", column):
        return False
    raise AlbertError(
        f"{where}: -1 beside {' and '.join(sorted(others))} is either a class or no label; remove its rows, or if it "
        "is a class, write it as a word such as 'negative', or name the column 'sentiment'"
    )


def _refuse_joined(first: dict[str, str]) -> None:
    parts = {label: [part.strip("[](){}'\" ") for part in split_at("|".join(JOINERS), label)] for label in first}
    uses = Counter(part for own in parts.values() for part in set(own))
    for label, own in parts.items():
        # A comma also occurs in prose: "Yes, often" may be a label beside "Yes".
        if len(own) > 1 and (all(uses[x] > 1 for x in own) or ("," not in label and any(x in first for x in own))):
            raise AlbertError(
                f"{first[label]}: {label!r} looks like several labels; use --task multilabel, "
                "or if it is one class, join its parts with '/'"
            )


def require_learnable(task: Task, examples: list[Example]) -> None:
    """Refuses rows from which no model could learn, with the cause. A target is a label, or a tuple of labels."""
    where, rows = examples[0].file, len(examples)
    targets = [e.target if isinstance(e.target, str) else frozenset(e.target) for e in examples]
    by_text: defaultdict[object, Counter[object]] = defaultdict(Counter)
    for text, target in zip(wordings(task, examples), targets, strict=True):
        by_text[text][target] += 1
    if (texts := len({example.key for example in examples})) <= min(len(set(targets)), rows / 4):
        raise AlbertError(
            f"{where}: {rows:,} rows have only {texts:,} different texts; "
            "give the column that has each row's own text with --text-column"
        )
    disputed = [counts for counts in by_text.values() if len(counts) > 1]
    said = f"{where}: {len(disputed):,} of {len(by_text):,} different texts stand under more than one label"
    tied = sum(counts.total() for counts in disputed if len({count for _, count in counts.most_common(2)}) == 1)
    if tied > 2 / 3 * rows:
        raise AlbertError(f"{said}; keep one row for each, or join its labels in one cell and use --task multilabel")
    if disputed:
        note(said)
    labels = Counter(target for target in targets if isinstance(target, str))
    single = sum(count == 1 for count in labels.values())
    # A FAQ has one row for each label too, but its labels are words. Those of a column of ids are not.
    is_faq = task.labels_one_text and examples[0].text_b is None and 2 * len(in_words(list(labels))) > len(labels)
    if rows > 4 and single > 0.9 * rows and not is_faq:
        share = "every label has" if single == len(labels) else f"{single:,} of {len(labels):,} labels have"
        raise AlbertError(
            f"{where}: {share} one row; check the column (--label-column), or if it is right, name the labels in words"
        )
