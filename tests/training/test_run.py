"""A run's folder: its lock, its plan and its model."""

import json
import resource
import shutil

import filelock
import pytest

import albert_tf
from albert_tf.finetuning import defaults
from albert_tf.modeling.weights import read_weights
from albert_tf.storage.folder import ModelFolder, write_folder
from albert_tf.training.run_files import LOCK
from tests import toy
from tests.checks import edit_json, weight_gap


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
    for name, value in {"SMALL_WARMUP": 0.5, "TOKEN_DROPOUT": 0.5, "SMALL_BATCH": 4}.items():
        monkeypatch.setattr(defaults, name, value)
    monkeypatch.setattr("albert_tf.finetuning.command.decide", None)
    resumed = albert_tf.finetune(**options, out=tmp_path / "run")
    assert weight_gap(tmp_path / "whole", tmp_path / "run") == 0
    assert resumed | {"out": whole["out"], "minutes": whole["minutes"]} == whole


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
    assert {path: path.read_bytes() for path in out.iterdir() if path.is_file()} == before and not list(out.glob(".*"))


def test_a_finished_run_without_its_weights_says_so(pretrained, trained, tmp_path):
    (shutil.copytree(trained("classify"), tmp_path / "run") / "model.safetensors").unlink()
    with pytest.raises(albert_tf.AlbertError, match="its model is gone"):
        albert_tf.finetune(toy.write_task("classify", tmp_path), start=pretrained, out=tmp_path / "run", **toy.TUNING)
