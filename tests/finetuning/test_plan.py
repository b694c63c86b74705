"""The start, the split and the recipe: chosen to fit the file, obeying flags, and kept when a run resumes."""

import json
import shutil

import pytest
from albert_tf.finetuning.defaults import FEWEST_STEPS, default_steps
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.finetuning import start
from albert_tf.text.loading import open_tokenizer
from tests import toy, wordpiece
from tests.checks import weight_gap


def plan(run):
    return json.loads((run / "plan.json").read_text())


@given(st.integers(2, 10**6))
def test_a_run_has_enough_steps_and_sees_every_row(samples):
    epoch = -(-samples // 16)
    assert max(FEWEST_STEPS, epoch) <= default_steps(samples, epoch) <= max(FEWEST_STEPS, 4 * epoch)


def test_both_starts_have_one_vocabulary(released, paraphrase_model):
    assert open_tokenizer(released).digest == open_tokenizer(paraphrase_model).digest


@pytest.mark.parametrize("knowing", ["base", "small"])
@pytest.mark.slow
def test_the_trial_takes_the_encoder_that_knows_more_and_is_not_repeated(
    trained, pretrained, tmp_path, monkeypatch, capsys, knowing
):
    knows = shutil.copytree(trained("classify"), tmp_path / "knows")
    (knows / "trained_rows.json").unlink()
    (knows / "albert_tf.json").write_text('{"format_version": 1, "task": "embed", "length": 48}')
    base, small = (knows, pretrained) if knowing == "base" else (pretrained, knows)
    monkeypatch.setattr("albert_tf.finetuning.command.DEFAULT_MODEL", str(base))
    monkeypatch.setattr(start, "DEFAULT_MODEL", str(base))
    monkeypatch.setattr(start, "SMALL_MODEL", str(small))
    monkeypatch.setattr(start, "FRAGMENTS_FROM", 100)  # the toy's vocabulary is tiny
    train, run = toy.write_task("classify", tmp_path, 60, seed=1), tmp_path / "run"
    assert not albert_tf.finetune(train, out=run, max_minutes=1e-6)["finished"]
    assert f"Starting from {knows}" in capsys.readouterr().err
    assert plan(run)["start"] == str(knows)
    if knowing == "small":
        result = albert_tf.finetune(train, out=run)
        assert "encoders, frozen" not in capsys.readouterr().err
        assert result["examples"] == len(plan(run)["held_out"]) == 12
        albert_tf.finetune(train, out=tmp_path / "whole")
        assert weight_gap(run, tmp_path / "whole") == 0


@pytest.mark.slow
def test_a_large_file_or_a_flag_keeps_its_held_out_rows_out_to_the_end(pretrained, tmp_path):
    def planned(count, **flags):
        train, out = toy.write_task("classify", tmp_path, count), tmp_path / str(count)
        albert_tf.finetune(train, start=pretrained, out=out, max_minutes=1e-6, **flags)
        found, recipe = plan(out), plan(out)["recipe"]
        return [len(found["held_out"]) // 10, found["keeps_best"], recipe["batch_size"], found["ends_on_all"]]

    assert planned(2000) == [20, False, 32, False]
    assert planned(100, keep="best", batch_size=10, epochs=2) == [2, True, 10, False]
    assert planned(200, batch_size=10, epochs=2) == [4, False, 10, True]


@pytest.mark.slow
def test_best_also_tries_encoders_with_a_vocabulary_of_their_own(pretrained, tmp_path, monkeypatch):
    bert, train = wordpiece.saved_bert(tmp_path / "bert"), toy.write_task("classify", tmp_path, 60)
    for name, value in {
        "DEFAULT_MODEL": str(pretrained),
        "SMALL_MODEL": str(pretrained),
        "FRAGMENTS_FROM": 100,
    }.items():
        monkeypatch.setattr(start, name, value)
    monkeypatch.setattr("albert_tf.finetuning.command.DEFAULT_MODEL", str(pretrained))
    monkeypatch.setattr(start, "SMALL_BERTS", (str(bert),))
    monkeypatch.setattr(start, "_trial_loss", lambda encoder: 0.1 if encoder.name == str(bert) else 0.5)
    for flag, chosen in ((None, pretrained), ("best", bert)):
        out = tmp_path / str(flag)
        albert_tf.finetune(train, start=flag, out=out, epochs=0.1)
        assert plan(out)["start"] == str(chosen) and open_tokenizer(out).digest == open_tokenizer(chosen).digest


@pytest.mark.slow
def test_a_sentence_encoder_is_read_by_its_mean_and_another_by_cls(trained, pretrained, tmp_path):
    train = toy.write_task("classify", tmp_path, 40, seed=5)
    for name, model in {"mean": trained("embed"), "cls": pretrained}.items():
        albert_tf.finetune(train, start=model, out=tmp_path / name, epochs=0.1)
        assert plan(tmp_path / name)["card"]["head_pooling"] == name
