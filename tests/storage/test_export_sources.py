"""An export is scored without the rows that its model was trained on."""

import shutil

import pytest

import albert_tf
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from tests import toy
from tests.checks import texts_and_targets, written

NEW = [(f"At night {name} saw a dull soup.", "pos") for name in toy.NAMES]


@pytest.fixture
def model(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shutil.copytree(trained("classify"), tmp_path / "model")


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx", "served"])
def test_a_moved_export_leaves_out_the_training_rows_until_its_model_changes(model, tmp_path, name, capsys):
    rows = NEW + texts_and_targets(toy.write_task("classify", tmp_path))[:40]
    albert_tf.export_model(model, tmp_path / name, quantize="none", min_agreement=0)
    export = albert_tf.load((tmp_path / name).rename(tmp_path / f"moved-{name}"))
    scores = export.evaluate(rows)
    assert (scores["examples"], scores.get("trained_on")) == (len(NEW), 40)
    assert scores["accuracy"] == albert_tf.load(model).evaluate(NEW)["accuracy"]
    assert "no record" not in capsys.readouterr().err

    written(model / TRAINED_ROWS, TrainedRows().to_json())
    assert "may have been trained on" in export.evaluate(rows)["scored_on"]
    assert "Warning: this model has no record" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_does_not_fail_the_export(model, tmp_path):
    written(tmp_path / "cache", "a file, where a folder should be")
    out = albert_tf.export_model(model, tmp_path / "m.onnx", quantize="none", min_agreement=0)["out"]
    assert "may have been trained on" in albert_tf.load(out).evaluate(NEW)["scored_on"]
