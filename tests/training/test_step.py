"""On a CPU, a batch of long rows is run in parts."""

import keras
import pytest
import tensorflow as tf

import albert_tf
from albert_tf.finetuning.tuning import Tuning
from albert_tf.schema.config import AlbertConfig
from albert_tf.training import step
from tests import toy
from tests.checks import weight_gap

MOST = 150


def test_a_lighter_model_runs_more_tokens_at_once():
    assert [step.part_tokens(AlbertConfig(num_hidden_layers=layers)) for layers in (24, 12, 6)] == [1024, 1024, 2048]


@pytest.mark.parametrize(("task", "is_split"), [("regress", True), ("tag", True), ("choose", True), ("embed", False)])
@pytest.mark.slow
def test_long_rows_are_run_in_parts_with_the_same_update(pretrained, tmp_path, monkeypatch, task, is_split):
    sizes, gradients = [], step.Trainer.gradients

    def recorded(trainer, batch, *rest):
        tf.numpy_function(lambda size: sizes.append(int(size)), [tf.size(batch["ids"])], [])
        return gradients(trainer, batch, *rest)

    monkeypatch.setattr(step.Trainer, "gradients", recorded)
    monkeypatch.setattr(keras.random, "dropout", lambda x, *_, **__: x)  # each part draws its own
    monkeypatch.setattr(Tuning, "fit_last_heads", lambda *_: None)  # it would replace the head that the steps trained
    monkeypatch.setattr("albert_tf.finetuning.recipe.MOST_CROSS_VALIDATED", 0)
    train, options = toy.write_task(task, tmp_path, 60), {"task": task, "start": pretrained, "epochs": 1}
    albert_tf.finetune(train, out=tmp_path / "whole", **options)
    whole = sizes.copy()
    sizes.clear()
    monkeypatch.setattr(step, "part_tokens", lambda _: MOST)
    albert_tf.finetune(train, out=tmp_path / "parts", **options)
    assert max(whole) > MOST and sum(sizes) == sum(whole)
    assert max(sizes) <= MOST if is_split else sizes == whole
    assert weight_gap(tmp_path / "whole", tmp_path / "parts") < 1e-3
