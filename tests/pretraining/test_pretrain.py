import json

import numpy as np
import pytest

import albert_tf
from albert_tf.modeling.weights import read_weights
from tests import toy
from tests.checks import weight_gap


def test_words_are_learnt_from_context_and_order_above_90_percent(cli, pretrained, corpus):
    scores = cli("evaluate", pretrained, "--data", corpus)[0]
    assert scores["mlm_loss"] < scores["unigram_loss"] - 0.7
    assert scores["sop_interval"][0] > 0.9
    sentences = ["In the morning Anna went to Oslo.", "At night Elif saw a dull film."]
    chances = [
        cli("predict", pretrained, *pair, "--task", "order")[0]["in_order"] for pair in (sentences, sentences[::-1])
    ]
    assert chances[0] > 0.9 and chances[1] < 0.1


def test_a_finished_run_is_a_model_with_its_plot_and_logs_and_no_leftovers(pretrained):
    assert {path.name for path in pretrained.iterdir()} == {
        "albert_tf.json", "config.json", "model.safetensors", "spiece.model", "tokenizer.json",
        "tokenizer_config.json", "run.json", "plan.json", "trained_rows.json", "loss.png", "logs",
    }  # fmt: skip
    assert next((pretrained / "logs").iterdir()).stat().st_size > 1000


def test_the_same_command_prints_the_result_and_another_is_refused(pretrained, corpus):
    options = {"out": pretrained, "architecture": toy.MICRO, "length": 32}
    recorded = json.loads((pretrained / "run.json").read_text())["result"] | {"out": str(pretrained)}
    assert albert_tf.pretrain(corpus, steps=recorded["steps"], accumulate=2, **options) == recorded
    with pytest.raises(albert_tf.AlbertError, match="another steps"):
        albert_tf.pretrain(corpus, steps=3, **options)


def test_a_users_folder_is_not_written_into(cli, corpus, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not empty" in cli("pretrain", "--corpus", corpus, "--out", tmp_path, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_going_on_from_a_model_starts_at_its_weights_with_a_new_schedule(pretrained, world, tmp_path):
    options = {"steps": 1, "length": 32, "learning_rate": 1e-4, "warmup_steps": 100, "optimizer": "lamb"}
    result = albert_tf.pretrain(world / "days.txt", start=pretrained, out=tmp_path / "run", **options)
    assert result["mlm_loss_before"] == pytest.approx(result["mlm_loss"], abs=1e-2)
    assert 0 < weight_gap(pretrained, tmp_path / "run") < 1e-5


def test_a_corpus_in_another_vocabulary_is_refused(cli, pretrained, world, tmp_path):
    albert_tf.prepare(world / "days.txt", tmp_path / "other", vocab_size=45)
    arguments = ["--corpus", tmp_path / "other", "--from", pretrained, "--out", tmp_path / "run"]
    assert "another vocabulary" in cli("pretrain", *arguments, fails=True)


def test_the_order_head_is_fitted_on_a_frozen_encoder(cli, pretrained, corpus, tmp_path):
    arguments = ["--corpus", corpus, "--from", pretrained, "--length", 32, "--out", tmp_path / "run"]
    assert cli("pretrain", "--only-order-head", *arguments)[0]["sop_accuracy"] > 0.9
    before, after = (read_weights(albert_tf.load_keras(folder)) for folder in (pretrained, tmp_path / "run"))
    changed = {name.split(".")[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"sop_classifier"}
