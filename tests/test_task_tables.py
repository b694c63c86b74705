"""A task is defined once: it is in every table, and nothing compares its name."""

import ast

import pytest
from albert_tf.export.serving.decoders import DECODERS
from albert_tf.export.tflite.text_form import TEXT_OUTPUTS

from albert_tf.fitting.linear import TARGETS
from albert_tf.modeling.heads import HEADS
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.schema.card import PRETRAIN, Card
from albert_tf.schema.results import CompressResult, ExportResult
from albert_tf.tasks import FINETUNING_TASKS, TASKS, TRAINABLE, tasks_of
from tests.checks import ROOT, SPECIAL, random_model


def test_every_task_is_in_every_table():
    assert HEADS.keys() == {PRETRAIN, *FINETUNING_TASKS}
    assert DECODERS.keys() == TEXT_OUTPUTS.keys() == TASKS.keys()
    assert {task.probe_target for task in TASKS.values()} == {None, *TARGETS}
    for metric in {task.metric for task in TRAINABLE}:
        assert {metric, f"teacher_{metric}"} <= CompressResult.__optional_keys__
        assert {f"{metric}_before", f"{metric}_after"} <= ExportResult.__optional_keys__


@pytest.mark.parametrize("task", FINETUNING_TASKS)
def test_every_head_has_its_own_outputs_and_losses(task):
    for method in ("head", "name_outputs", "task_loss", "distillation_loss"):
        assert getattr(HEADS[task], method) is not getattr(TaskModel, method), method


def test_a_model_serves_every_task_that_its_card_offers():
    offered = set()
    for card in [Card(heads=("mlm", "sop")), *(Card(task, ("a", "b")) for task in FINETUNING_TASKS)]:
        assert random_model(card).served(SPECIAL).keys() >= set(tasks_of(card))
        offered.update(tasks_of(card))
    offered.update(tasks_of(Card("outputs")))  # that of a user's own model, which has no head of ours
    assert offered == TASKS.keys()


def compared_names(source):
    comparisons = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Compare | ast.MatchValue)]
    # A key of a prediction, such as `prediction["answer"]`, is no task's name.
    keys = {node.slice for found in comparisons for node in ast.walk(found) if isinstance(node, ast.Subscript)}
    constants = [node for found in comparisons for node in ast.walk(found) if isinstance(node, ast.Constant)]
    return {node.value for node in constants if node not in keys} & {PRETRAIN, *TASKS}


def test_nothing_compares_the_name_of_a_task():
    assert compared_names('if task.name in ("tag", "other"): pass') == {"tag"}
    paths = [*(ROOT / "albert_tf").rglob("*.py"), *(ROOT / "export").rglob("*.py")]
    assert {path.name: names for path in paths if (names := compared_names(path.read_text("utf-8")))} == {}
