"""A run's folder: its lock, its plan and its model."""

import json
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import pytest

import albert_tf
from albert_tf.finetuning import recipe
from albert_tf.modeling.weights import read_weights
from albert_tf.storage.folder import ModelFolder, write_folder
from albert_tf.training.run_files import LOCK
from tests import toy
from tests.checks import edit_json, weight_gap, written


def test_a_second_process_may_not_train_in_the_same_folder(pretrained, tmp_path):
    train, out = toy.write_task("classify", tmp_path, 40), tmp_path / "run"
    with filelock.FileLock(out / LOCK):
        with pytest.raises(albert_tf.AlbertError, match="another process is training"):
            albert_tf.finetune(train, start=pretrained, out=out, force=True)
        assert [path.name for path in out.iterdir()] == [LOCK]


@pytest.mark.slow
def test_a_run_that_was_stopped_ends_as_an_unbroken_one_whatever_the_defaults_are_by_then(
    pretrained, tmp_path, monkeypatch
):
    options = {"train": toy.write_task("classify", tmp_path, 60), "start": pretrained, "epochs": 2.5}
    whole = albert_tf.finetune(**options, out=tmp_path / "whole")
    assert not albert_tf.finetune(**options, out=tmp_path / "run", max_minutes=1e-6)["finished"]
    for name, value in {"WARMUP": 0.5, "FOLDS": 2, "SEEN_BY_LIGHT": 1, "SMALLEST_BATCH": 16}.items():
        monkeypatch.setattr(recipe, name, value)
    monkeypatch.setattr("albert_tf.finetuning.command.decide", None)
    resumed = albert_tf.finetune(**options, out=tmp_path / "run")
    assert weight_gap(tmp_path / "whole", tmp_path / "run") == 0
    assert resumed | {"out": whole["out"], "minutes": whole["minutes"]} == whole


@pytest.mark.slow
def test_a_stopped_run_has_thresholds_and_a_verdict(pretrained, tmp_path):
    train, out = toy.write_task("multilabel", tmp_path, 100), tmp_path / "run"
    result = albert_tf.finetune(train, task="multilabel", start=pretrained, out=out, max_minutes=1e-6)
    card = json.loads((out / "albert_tf.json").read_text())
    assert not result["finished"] and card["learnt"] is result["learnt"] and len(card["thresholds"]) == 3
    assert result["interval"][0] <= result["f1_micro"] and "not trained on" in result["scored_on"]

    for changed, name in ({"seed": 1}, "seed"), ({"train": toy.write_task("multilabel", tmp_path, 100, 1)}, "data"):
        with pytest.raises(albert_tf.AlbertError, match=f"another {name}"):
            albert_tf.finetune(**{"train": train, "task": "multilabel", "start": pretrained, "out": out} | changed)
    edit_json(out / "plan.json", trained="all")
    with pytest.raises(albert_tf.AlbertError, match="plan.json: damaged"):
        albert_tf.finetune(train, task="multilabel", start=pretrained, out=out)


@pytest.mark.slow
def test_the_model_is_saved_before_the_baseline_is_fitted(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.tasks.classify.predict_by_tfidf", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        albert_tf.finetune(toy.write_task("classify", tmp_path, 40), start=pretrained, out=tmp_path / "run", epochs=1)
    assert albert_tf.load(tmp_path / "run").predict("a great film")["label"]


def test_a_save_that_fails_halfway_names_its_file_and_leaves_the_old_model_whole(trained, tmp_path):
    out, other = shutil.copytree(trained("classify"), tmp_path / "model"), albert_tf.load_keras(trained("tag"))
    before, tokenizer = (
        {path: path.read_bytes() for path in out.iterdir() if path.is_file()},
        ModelFolder.open(out).tokenizer(),
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((out / "model.safetensors").stat().st_size + 5000, limits[1]))
    try:  # the weights fit, and the vocabulary does not
        with pytest.raises(OSError, match="too large.*(spiece|tokenizer)"):
            write_folder(out, other.config, other.card, read_weights(other), tokenizer)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in out.iterdir() if path.is_file()} == before
    assert [path.name for path in out.glob(".*")] == [".gitignore"]


def test_a_finished_run_without_its_weights_says_so(pretrained, trained, tmp_path):
    (shutil.copytree(trained("classify"), tmp_path / "run") / "model.safetensors").unlink()
    with pytest.raises(albert_tf.AlbertError, match="its model is gone"):
        albert_tf.finetune(toy.write_task("classify", tmp_path), start=pretrained, out=tmp_path / "run", **toy.TUNING)


@pytest.mark.slow
def test_a_run_names_no_absolute_path_and_finds_its_rows_after_the_project_is_moved(pretrained, tmp_path):
    (project := tmp_path / "project").mkdir()
    train = toy.write_task("classify", project, 40)
    albert_tf.finetune(train, start=pretrained, out=project / "runs/a", epochs=0.1)
    assert tmp_path.name not in (project / "runs/a/run.json").read_text()
    moved = project.rename(tmp_path / "moved")
    again = albert_tf.finetune(moved / train.name, start=pretrained, out=moved / "runs/a", epochs=0.1)
    assert again["out"] == str(moved / "runs/a")
    exported = albert_tf.export_model(again["out"], tmp_path / "m.onnx", quantize="none")
    assert f"rows of {moved / train.name}" in exported["checked_on"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_takes_the_model_and_nothing_that_tells_of_its_rows(trained, tmp_path):
    model = shutil.copytree(trained("classify"), tmp_path / "model")
    subprocess.run(["git", "init", "-q", model], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=model, text=True)
    left = {path.name for path in model.iterdir() if path.is_file()} - set(listed.split())
    assert left == {"trained_rows.json", "run.json", "plan.json"}


@pytest.mark.slow
def test_a_resumed_run_removes_what_a_killed_save_left_and_keeps_the_users_files(pretrained, tmp_path):
    options = {"train": toy.write_task("classify", tmp_path, 40), "start": pretrained, "out": tmp_path / "run"}
    own = written(tmp_path / "run/.gitignore", "*.png\n")
    assert not albert_tf.finetune(**options, epochs=1, max_minutes=1e-6)["finished"]
    left = Path(tempfile.mkdtemp(prefix=".", suffix=".partial", dir=tmp_path / "run"))
    written(left / "model.safetensors", "half of the weights")
    draft = written(tmp_path / "run/.notes.partial/draft.txt", "mine")
    assert albert_tf.finetune(**options, epochs=1)["finished"]
    assert not left.exists() and draft.exists() and own.read_text() == "*.png\n"
