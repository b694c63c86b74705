import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef

import albert_tf
from albert_tf.cli.main import main
from albert_tf.finetuning import verdict
from albert_tf.finetuning.scoring import Split
from albert_tf.fitting.linear import Classes
from albert_tf.schema.card import Card
from albert_tf.schema.results import FinetuneResult
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from albert_tf.tasks.classify import matthews
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import quick_for

CLASSIFY = TASKS["classify"](None, Card("classify", ("common", "rare")))
ONE_IN_TEN = [Example(f"text {n}", target="common" if n % 10 else "rare") for n in range(200)]


def answers(labels):
    return [{"label": label, "score": 1.0} for label in labels]


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_the_correlation_is_scikit_learns(pairs):
    truth, guess = np.transpose(pairs)
    assert matthews(truth, guess) == pytest.approx(matthews_corrcoef(truth, guess), abs=1e-9)


def test_a_rare_class_counts():
    assert CLASSIFY.scorer.p_value(ONE_IN_TEN, answers(["common"] * 200)) == 1
    found_with_false_alarms = ["rare" if n % 10 < 2 else "common" for n in range(200)]  # the trivial accuracy, too
    assert CLASSIFY.scorer.p_value(ONE_IN_TEN, answers(found_with_false_alarms)) <= 0.025


def test_guessing_seldom_passes():
    guesses = np.random.default_rng(0).choice(["common", "rare"], (40, 200))
    assert sum((CLASSIFY.scorer.p_value(ONE_IN_TEN, answers(row)) <= 0.025) for row in guesses) <= 3


def test_random_labels_on_tiny_files_are_seldom_called_learnt():
    """With a cross-validated head as the model, on random features."""
    passed = 0
    for rng in map(np.random.default_rng, range(100)):
        count = rng.integers(10, 31)
        labels, features = rng.integers(2, size=count), rng.normal(size=(count, 32))
        logits = Classes(features, labels, np.ones(count), 2).out_of_fold(np.arange(count) % 3)
        scored = [Example(str(n), target=CLASSIFY.card.labels[label]) for n, label in enumerate(labels)]
        passed += verdict.has_learnt(CLASSIFY, scored, answers(CLASSIFY.card.labels[best] for best in logits.argmax(1)))
    assert passed <= 5


def test_repeats_are_no_more_evidence():
    few = ONE_IN_TEN[8:12]
    repeated = [Example(e.text + " " * n, target=e.target) for e in few for n in range(10)]
    right, right_again = (answers(example.target for example in rows) for rows in (few, repeated))
    assert not verdict.has_learnt(CLASSIFY, repeated, right_again)
    assert (
        verdict.scores(CLASSIFY, repeated, right_again)["interval"] == verdict.scores(CLASSIFY, few, right)["interval"]
    )


def test_a_head_that_had_learnt_needs_only_that_very_few_rows_agree():
    few, right = ONE_IN_TEN[9:13], answers(example.target for example in ONE_IN_TEN[9:13])
    assert verdict.has_learnt(CLASSIFY, few, right, True) and not verdict.has_learnt(CLASSIFY, few, right)
    assert not verdict.has_learnt(CLASSIFY, few, answers(["common"] * 4), True)


@pytest.mark.parametrize("wrong, warns", [(2, False), (20, True)])
def test_the_warning_of_a_better_baseline_needs_a_gap_beyond_noise(capsys, wrong, warns):
    examples = [Example(f"{label} text {n}", target=label) for n in range(60) for label in CLASSIFY.card.labels]
    ours = answers(["rare"] * wrong * 2 + [example.target for example in examples[40 + wrong * 2 :]])
    assert verdict.baselines(CLASSIFY, [Split(examples[:40], [], examples[40:], 0)], ours)["tfidf"] == 1
    assert ("Try more --epochs" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("task", quick_for(FINETUNING_TASKS))
def test_each_task_has_a_verdict_beside_its_baseline(trained, task):
    result = json.loads((trained(task) / "run.json").read_text())["result"]
    low, high = result["interval"]
    assert result["learnt"] and result["baseline"]["trivial"] < low <= result[TASKS[task].metric] <= high
    assert ("tfidf" in result["baseline"]) == (task in ("classify", "multilabel"))
    assert result.keys() <= FinetuneResult.__optional_keys__


@pytest.mark.slow
def test_shuffled_labels_fail_loudly_keep_the_model_and_are_pointed_out_later(cli, pretrained, tmp_path, capsys):
    header, *rows = toy.write_task("classify", tmp_path, 200).read_text().splitlines()
    labels = np.random.default_rng(0).permutation([row[-3:] for row in rows])
    train, run = tmp_path / "shuffled.csv", tmp_path / "run"
    train.write_text("\n".join([header, *(row[:-3] + label for row, label in zip(rows, labels, strict=True))]))
    command = ["finetune", "--train", train, "--from", pretrained, "--out", run]
    assert main(list(map(str, command))) == 1
    printed = capsys.readouterr().err
    assert f"'pos' {list(labels).count('pos')}" in printed and "check that the labels fit" in printed
    assert "nothing was learnt" in cli(*command, fails=True)
    assert albert_tf.finetune(train, start=pretrained, out=run)["learnt"] is False

    albert_tf.export_model(run, tmp_path / "m.onnx", quantize="none")
    assert "not been shown to have learnt" in capsys.readouterr().err
    albert_tf.compress(run, train, out=tmp_path / "thin", epochs=1, max_minutes=1e-6)
    assert "not been shown to have learnt" in capsys.readouterr().err
    assert cli(*command, "--epochs", 0.1, "--force")[0]["learnt"] is False


@pytest.mark.slow
def test_a_model_that_tuning_ruined_has_not_learnt(pretrained, tmp_path, capsys):
    train = toy.write_task("classify", tmp_path, 100)
    result = albert_tf.finetune(train, start=pretrained, out=tmp_path / "run", pooling="mean", learning_rate=1.0)
    assert result["learnt"] is False and result["accuracy"] < 0.7
    assert "nothing was learnt" in capsys.readouterr().err
