import json

import pytest

from albert_tf.compression.comparison import LabelledFile, changed_copies, plan_comparison
from albert_tf.finetuning.splits import split
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS
from albert_tf.training.inputs import data_fingerprint
from tests import toy

CLASSIFY = TASKS["classify"](None, Card("classify"))


@pytest.fixture
def train(tmp_path):
    path = toy.write_task("classify", tmp_path, 200)
    return LabelledFile(path, list(CLASSIFY.reader.read(path, Columns())))


def compare(folder, train, teacher_settings, eval=None, first_recipe=False):
    settings = {"command": "finetune", "data": data_fingerprint(train.path), "seed": 5, **teacher_settings}
    (folder / "run.json").write_text(json.dumps({"format_version": 1, "settings": settings}))
    return plan_comparison(CLASSIFY, folder, train, eval, None, 0, first_recipe)


@pytest.mark.parametrize("stored, count", [({"held_out": 40}, 40), ({}, 20)])
def test_the_rows_that_the_teacher_held_out_are_used_whatever_the_seed(tmp_path, train, stored, count):
    comparison = compare(tmp_path, train, stored)
    assert (comparison.trained, comparison.scored) == split(CLASSIFY, train.examples, count, None, 5)
    assert "neither model" in comparison.description


@pytest.mark.parametrize("case", ["all rows", "another file", "the teacher's file as --eval", "first recipe"])
def test_no_row_is_scored_that_only_the_teacher_was_trained_on(tmp_path, train, case):
    stored = {"all rows": {"held_out": 0}, "another file": {"data": "other"}}.get(case, {})
    comparison = compare(tmp_path, train, stored, train if "--eval" in case else None, case == "first recipe")
    assert {example.where for example in comparison.scored} <= {example.where for example in comparison.trained}
    assert "both models were trained on" in comparison.description
    whole = {example.text for example in train.examples}
    assert sum(example.text in whole for example in comparison.scored) < 0.1 * len(comparison.scored)


@pytest.mark.parametrize("name", ["tag", "answer"])
def test_changed_copies_keep_what_their_targets_point_at(tmp_path, name):
    task = TASKS[name](None, Card(name))
    examples = list(task.reader.read(toy.write_task(name, tmp_path, 50), Columns()))

    def pointed_at(example):
        sides = zip((example.text, example.text_b), task.target_spans(example), strict=True)
        return [text[start:end] for text, spans in sides for start, end in spans]

    expected = {example.where: pointed_at(example) for example in examples}
    assert any(expected.values())
    assert all(pointed_at(copy) == expected[copy.where] for copy in changed_copies(task, examples, 0))
