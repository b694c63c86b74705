import json

import numpy as np
import pytest

import albert_tf
from albert_tf.finetuning.guessed_labels import guess_labels
from albert_tf.fitting.linear import Classes
from tests import toy
from tests.checks import weight_gap, written


def rows_at(places, labels, width=2):
    return Classes(np.array(places, float), np.array(labels), np.ones(len(labels)), width)


def test_neighbours_overrule_an_unsure_head():
    rows = rows_at([[9, 0], [9, 1], [8, 0], [0, 9], [1, 9], [0, 8]], [0, 0, 0, 1, 1, 1])
    texts = np.array([[8, 1], [8.5, 0.5], [9, 2], [1, 8], [0.5, 8.5], [2, 9]])
    logits = np.array([[0, 0.5], [2, 0], [2, 0], [0.5, 0], [0, 2], [0, 2]])
    assert guess_labels(rows, texts, logits)[0].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("seed", range(20))
def test_no_label_has_more_weight_from_guesses_than_from_rows(seed):
    rng = np.random.default_rng(seed)
    count, width, texts = rng.integers(2, 12), rng.integers(2, 6), rng.choice([1, 3, 200])
    rows = rows_at(rng.normal(size=(count, 4)), rng.integers(width, size=count), width)
    labels, weights = guess_labels(rows, rng.normal(size=(texts, 4)), 3 * rng.normal(size=(texts, width)))
    assert len(labels) == len(weights) == texts
    assert (np.bincount(labels, weights, width) <= np.bincount(rows.targets, minlength=width) + 1e-9).all()


@pytest.mark.slow
def test_unlabelled_text_is_used_whatever_the_other_flags_are(pretrained, tmp_path, capsys):
    train, more = (toy.write_task("classify", tmp_path, 40, seed=seed) for seed in (0, 1))
    options = {"start": pretrained, "keep": "best", "class_weights": True, "epochs": 3}
    albert_tf.finetune(train, out=tmp_path / "with", unlabelled=more, **options)
    assert "unlabelled texts get guessed labels" in capsys.readouterr().err
    assert json.loads((tmp_path / "with/plan.json").read_text())["guessed"] == 40
    albert_tf.finetune(train, out=tmp_path / "empty", unlabelled=written(tmp_path / "none.txt", "\n \n"), **options)
    assert "--unlabelled adds nothing" in capsys.readouterr().err
    assert weight_gap(tmp_path / "with", tmp_path / "empty") > 0


def test_unlabelled_text_is_refused_where_it_cannot_be_used(cli, tmp_path):
    train, more = toy.write_task("tag", tmp_path, 20), written(tmp_path / "more.txt", "Anna went to Oslo\n")
    command = ["finetune", "--task", "tag", "--train", train, "--unlabelled", more, "--out", tmp_path / "run"]
    assert "--unlabelled is for classify" in cli(*command, fails=True)
