"""The plan that real rows get: its start, its pooling, its gate and the rows that it scores."""

import csv
import json

import pytest

import albert_tf
from albert_tf.finetuning.given import read
from albert_tf.finetuning.plan import decide
from albert_tf.options.training import FinetuneOptions
from tests import toy
from tests.checks import ROOT, weight_gap

SUPPORT = [tuple(row) for row in csv.reader((ROOT / "examples/support.csv").read_text().splitlines())][1:]
NUMBERS = {"account_access": "0", "change_address": "1", "product_question": "2"}
NUMBERED_TOPICS = [(text, NUMBERS[label]) for text, label in SUPPORT if label in NUMBERS]
NO_TOPICS = [(text, ("red", "green", "blue")[number % 3]) for number, (text, _) in enumerate(SUPPORT[:90])]


def planned(rows, **flags):
    return decide(read(FinetuneOptions(rows, **flags))[0], 1)


def test_topics_are_known_by_their_rows_and_not_by_their_names(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mini").mkdir()  # the user's own folder is not the default start
    plan = planned(NUMBERED_TOPICS)
    assert (plan.start, plan.card.head_pooling, plan.card.off_topic, plan.folds) == ("mini", "mean", True, 3)
    assert "--no-off-topic" in capsys.readouterr().err


def test_labels_that_are_no_topics_start_from_base_and_say_that_they_have_no_gate(pretrained, capsys, monkeypatch):
    monkeypatch.setattr("albert_tf.finetuning.recipe.BASE_MODEL", str(pretrained))
    plan = planned(NO_TOPICS, length=48)
    assert (plan.start, plan.card.head_pooling, plan.card.off_topic) == (str(pretrained), "cls", False)
    assert "off-topic text may get high scores (--off-topic" in capsys.readouterr().err


def test_naming_the_default_start_gives_the_same_plan():
    assert planned(SUPPORT, start="mini") == planned(SUPPORT)


def test_a_start_that_cannot_be_had_names_the_one_that_needs_no_download(tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.finetuning.recipe.BASE_MODEL", str(tmp_path / "absent"))
    with pytest.raises(albert_tf.AlbertError, match="--from mini needs no download"):
        planned(toy.write_task("tag", tmp_path, 20), task="tag")


@pytest.mark.parametrize(
    ("flags", "trained", "held_out", "folds"),
    [
        ({}, 320, 0, 3),
        ({"keep": "best"}, 270, 50, 0),
        ({"max_examples": 100}, 100, 50, 0),
        ({"epochs": 100}, 270, 50, 0),
        ({"eval": ROOT / "examples/support-new.csv"}, 320, 0, 0),
    ],
)
def test_a_cheap_run_is_cross_validated_and_any_other_holds_rows_out(flags, trained, held_out, folds):
    plan = planned(SUPPORT, **flags)
    assert (len(plan.trained), len(plan.held_out), plan.folds) == (trained, held_out, folds)


def test_the_gate_is_refused_for_pairs_and_for_other_tasks(cli, tmp_path):
    pairs = [{"text": text, "text_b": "the same", "label": label} for text, label in SUPPORT]
    with pytest.raises(albert_tf.AlbertError, match="--off-topic is for single texts"):
        planned(pairs, off_topic=True)
    assert "not for tag" in cli("finetune", "--train", "a.conll", "--task", "tag", "--off-topic", fails=True)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_start_and_ends_as_an_unbroken_one(tmp_path, capsys):
    options = {"train": NUMBERED_TOPICS[:45], "epochs": 1, "batch_size": 4}
    assert not albert_tf.finetune(**options, out=tmp_path / "run", max_minutes=1e-6)["finished"]
    assert "Starting from mini" in capsys.readouterr().err
    with pytest.raises(albert_tf.AlbertError, match="--batch-size 4 must be a multiple"):
        albert_tf.finetune(**options, out=tmp_path / "run", accumulate=8)
    assert albert_tf.finetune(**options, out=tmp_path / "run")["start"] == "mini"
    assert "Starting from" not in capsys.readouterr().err
    albert_tf.finetune(**options, out=tmp_path / "whole")
    assert weight_gap(tmp_path / "run", tmp_path / "whole") == 0


@pytest.mark.slow
def test_a_resume_checks_the_planned_batch_and_texts_past_all_windows_are_counted(pretrained, tmp_path, capsys):
    rows = [(f"{word} {'Anna went to Oslo. ' * 900}{n}", word) for n in range(6) for word in ("great", "dull")]
    options = {"train": rows, "start": pretrained, "out": tmp_path, "max_minutes": 1e-6}
    albert_tf.finetune(**options)
    assert "training examples are truncated to 4,096 tokens" in capsys.readouterr().err
    assert json.loads((tmp_path / "plan.json").read_text())["recipe"]["batch_size"] == 4
    with pytest.raises(albert_tf.AlbertError, match="--batch-size 4 must be a multiple"):
        albert_tf.finetune(**options, accumulate=8)
