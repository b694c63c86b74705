"""The start, the split and the recipe: chosen to fit the file, obeying flags, and kept when a run resumes."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.finetuning import start
from albert_tf.finetuning.defaults import FEWEST_STEPS, default_steps
from albert_tf.storage.folder import ModelFolder
from albert_tf.text.loading import open_tokenizer
from tests import toy
from tests.checks import weight_gap


def settings(run):
    return json.loads((run / "run.json").read_text())["settings"]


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
    (knows / "albert_tf.json").write_text('{"format_version": 1, "task": "embed", "length": 48}')
    base, small = (knows, pretrained) if knowing == "base" else (pretrained, knows)
    monkeypatch.setattr("albert_tf.finetuning.command.DEFAULT_MODEL", base)
    monkeypatch.setattr(start, "SMALL_MODEL", small)
    train, run = toy.write_task("classify", tmp_path, 60, seed=1), tmp_path / "run"
    assert not albert_tf.finetune(train, out=run, max_minutes=1e-6)["finished"]
    assert f"Starting from {knows}" in capsys.readouterr().err
    assert settings(run)["start"] == start.weights_fingerprint(ModelFolder.open(knows))
    if knowing == "small":
        result = albert_tf.finetune(train, out=run)
        assert "Trying two encoders" not in capsys.readouterr().err
        assert (result["examples"], settings(run)["held_out"]) == (60, 0) and "cross-validated" in result["scored_on"]
        albert_tf.finetune(train, out=tmp_path / "whole")
        assert weight_gap(run, tmp_path / "whole") == 0


@pytest.mark.slow
def test_a_large_file_or_a_flag_holds_rows_out_to_keep_the_best(pretrained, tmp_path):
    def planned(count, **flags):
        train, out = toy.write_task("classify", tmp_path, count), tmp_path / str(count)
        albert_tf.finetune(train, start=pretrained, out=out, max_minutes=1e-6, **flags)
        return [settings(out)[key] for key in ("held_out", "keep", "batch_size", "steps")]

    assert planned(2000)[:3] == [200, "best", 32]
    assert planned(100, keep="best", batch_size=10, epochs=2) == [20, "best", 10, 16]


def test_a_run_with_the_first_recipe_resumes_with_it_and_a_finished_one_is_left_alone(shared, tmp_path):
    stored = shutil.copytree(shared / "released" / "db9a07d", tmp_path / "stored", copy_function=shutil.copyfile)
    for folder in (stored / "classify", stored / "unfinished-finetune"):
        folder.chmod(0o755)
    given = {"train": stored / "rows.csv", "start": stored / "pretrained"}
    before = settings(stored / "unfinished-finetune")
    result = albert_tf.finetune(**given, out=stored / "unfinished-finetune")
    assert (result["steps"], result["examples"], settings(stored / "unfinished-finetune")) == (15, 16, before)

    files = {path: path.read_bytes() for path in (stored / "classify").iterdir()}
    given |= {"out": stored / "classify", "epochs": 25, "learning_rate": 3e-3}
    assert albert_tf.finetune(**given) == json.loads(files[stored / "classify" / "run.json"])["result"]
    for other in ({"pooling": "mean"}, {"epochs": 2}, {"keep": "last"}):
        with pytest.raises(albert_tf.AlbertError, match="--force"):
            albert_tf.finetune(**given | other)
    assert {path: path.read_bytes() for path in (stored / "classify").iterdir()} == files
