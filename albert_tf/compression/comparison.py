"""The rows on which `compress` compares a student with its teacher: never ones that only the teacher has seen."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.core.disk import read_json, same_fingerprint
from albert_tf.core.errors import note
from albert_tf.finetuning.splits import HELD_OUT_MOST, a_tenth, split, unseen
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.tokenizer import Span
from albert_tf.training.inputs import data_fingerprint
from albert_tf.training.run_files import RECORD, has_record

LEFT_OUT = 0.3  # of the words of a changed copy
COPIES = 2  # of each row, at most


@dataclass(frozen=True)
class LabelledFile:
    path: Source
    examples: list[Example]


@dataclass(frozen=True)
class Comparison:
    trained: list[Example]  # what the student learns from
    scored: list[Example]
    description: str


def plan_comparison(
    task: Task,
    teacher: Path,
    train: LabelledFile,
    eval: LabelledFile | None,
    max_examples: int | None,
    seed: int,
    first_recipe: bool,
) -> Comparison:
    examples, settings = train.examples, _finetune_settings(teacher)
    rest, held_out = examples, list[Example]()
    if not eval and same_fingerprint(settings.get("data"), data_fingerprint(train.path)):
        rest, held_out = split(task, examples, settings.get("held_out", a_tenth(len(examples))), None, settings["seed"])
    if first_recipe and not eval:  # such a run held out its own tenth, which is the teacher's only by the same seed
        trained, own = split(task, examples, a_tenth(len(examples)), max_examples, seed)
        held_out = held_out if own == held_out else []
    else:
        trained, _ = split(task, rest, 0, max_examples, seed)

    if eval and same_fingerprint(settings.get("data"), data_fingerprint(eval.path)):
        note(f"Warning: the teacher was trained on {eval.path}, so it is not used for the comparison")
    elif eval:
        scored = eval.examples
        repeated = unseen(scored, examples).count(False)
        overlap = f"of which {repeated:,} are in --train" if repeated else "not in --train"
        return Comparison(trained, scored, f"{len(scored):,} rows of --eval, {overlap}")
    if held_out:
        return Comparison(trained, held_out, f"{len(held_out):,} held-out rows that neither model was trained on")
    copies = changed_copies(task, trained, seed)
    description = (
        f"{len(copies):,} copies of rows that both models were trained on, with {LEFT_OUT:.0%} of the words left out; "
        "new rows in --eval are a better test"
    )
    return Comparison(trained, copies, description)


def _finetune_settings(teacher: Path) -> dict[str, Any]:
    settings = read_json(teacher / RECORD)["settings"] if has_record(teacher) else {}
    return settings if settings.get("command") == "finetune" else {}


def changed_copies(task: Task, examples: list[Example], seed: int) -> list[Example]:
    """Whole rows would be no test, as both models know them by heart. The student's variations leave no word out."""
    rng, copies = np.random.default_rng(abs(seed)), []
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
