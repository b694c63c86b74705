"""Checks that a file that takes text builds the same rows as Python, and decodes the outputs in the same way."""

import dataclasses
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.runtime.text_file import ROW_PREFIX, TextFile
from albert_tf.tables.markup import with_role
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import IGNORED, Arrays, Example, Prediction, Row

TOLERANCE = 2e-3  # how far a score may differ; float16 rounds the constants that decoding uses
TIE = 1e-4  # a tag's score may differ by this share and still count as a tie


def run_checked(file: TextFile, example: Example, rows: list[Row]) -> tuple[list[Arrays] | None, Prediction]:
    """Runs and checks one example. Returns the network's outputs for each row, and the file's answer.

    The outputs are None if the file builds other rows for a valid reason: it cut the text, or it chose another
    tokenization that is equally good.
    """
    task, outputs, made = file.task, file.outputs(example), []
    for call in outputs:
        inner = {name.removeprefix(ROW_PREFIX): x for name, x in call.items() if name.startswith(ROW_PREFIX)}
        made += [{name: x[index] for name, x in inner.items()} for index in range(len(inner["ids"]))]
    ids, answer = [row.pop("ids")[row.pop("mask") > 0].tolist() for row in made], file.decode(example, outputs)
    if ids != [row.ids for row in rows]:
        pairs = zip(ids, (row.ids for row in rows), strict=False)
        if file.is_cut(example) or task.tokenizer.is_tie(*next(((a, b) for a, b in pairs if a != b), ([0], [1]))):
            return None, answer
        raise _refusal(example, "gives other token ids than the tokenizer")
    # float16 rounds the thresholds, so decoding is not checked for a task that has them. An answer that the rounding
    # changes lowers the agreement instead.
    if not task.has_thresholds and not _is_best_answer(answer, task, example, rows, made):
        raise _refusal(example, "reads the network's outputs wrongly")
    return made, answer


def _is_best_answer(answer: Prediction, task: Task, example: Example, rows: list[Row], outputs: list[Arrays]) -> bool:
    """Returns whether Python decodes the same answer from these outputs.

    If two sequences of tags tie, either is right. So after a mismatch, Python raises the scores of the file's tags
    slightly and decodes again.
    """
    if is_same(answer, task.decode(example, rows, outputs)):
        return True
    if "entities" not in answer:
        return False
    chosen = [(with_role(each["label"], each.get("role")), each["start"], each["end"]) for each in answer["entities"]]
    samples = task.head_tasks().get("tagger", task).samples(dataclasses.replace(example, target=chosen))
    nudged = [{name: values.copy() for name, values in output.items()} for output in outputs]
    for sample, output in zip(samples, nudged, strict=True):
        tags, scores = np.array(sample.targets["tags"]), output[next(filter(task.is_per_token, output))]
        scores[np.flatnonzero(tags != IGNORED), tags[tags != IGNORED]] *= 1 + TIE
    return is_same(answer, task.decode(example, rows, nudged))


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(np.isclose(one, other, TOLERANCE, TOLERANCE)) if isinstance(one, float) else one == other


def _refusal(example: Example, fault: str) -> AlbertError:
    return AlbertError(f"{example.where}: the export {fault}, so nothing was written; try --ids-only, and report this")
