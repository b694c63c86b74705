"""The rows on which `compress` compares a student with its teacher: never ones that only the teacher has seen."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np

from albert_tf.compression.plan import CompressPlan, Given
from albert_tf.finetuning.splits import HELD_OUT_MOST
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.tokenizer import Span

LEFT_OUT = 0.3  # of the words of a changed copy
COPIES = 2  # of each row, at most


def compared_rows(given: Given, plan: CompressPlan, seen: TrainedRows) -> tuple[list[Example], str]:
    """The rows, and what they are. `seen` has those of both models."""
    rows = given.eval_examples if plan.uses_eval else [given.examples[index] for index in plan.held_out]
    if new := list(itertools.compress(rows, seen.unseen(given.task, rows))):
        said = f"{len(new):,} {'rows of --eval' if plan.uses_eval else 'held-out rows'}"
        said += (
            " that neither model was trained on"
            if seen.complete
            else ", which the teacher may have seen: it has no record"
        )
        return new, said + (
            f"; {len(rows) - len(new):,} more were trained on, and are left out" * (len(new) < len(rows))
        )
    copies = changed_copies(given.task, [given.examples[index] for index in plan.trained], plan.recipe.seed)
    changed = f"{len(copies):,} copies of rows that were trained on, with {LEFT_OUT:.0%} of the words left out"
    return copies, f"{changed}; new rows in --eval are a better test"


def changed_copies(task: Task, examples: list[Example], seed: int) -> list[Example]:
    """Whole rows would be no test, as both models know them by heart. The student's augmentation leaves no word out."""
    rng, copies = np.random.default_rng(seed), []
    for index in np.tile(rng.permutation(len(examples)), COPIES)[:HELD_OUT_MOST]:
        example = examples[index]
        keep, keep_b = task.target_spans(example)
        text, text_b = _blanked(example.text, keep, rng), example.text_b and _blanked(example.text_b, keep_b, rng)
        copies.append(dataclasses.replace(example, text=text, text_b=text_b))
    return copies


def _blanked(text: str, keep: Sequence[Span], rng: np.random.Generator) -> str:
    """Spaces take the words' places, so that the targets' offsets still hold."""

    def blank(word: re.Match[str]) -> str:
        is_target = any(start < word.end() and word.start() < end for start, end in keep)
        return word[0] if is_target or rng.random() >= LEFT_OUT else " " * len(word[0])

    changed = re.sub(r"\S+", blank, text)
    return changed if changed.strip() else text
