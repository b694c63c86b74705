import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests import toy


def test_drift_fails_the_export_and_keeps_the_earlier_file(cli, any_model, tmp_path):
    (tmp_path / "m.onnx").write_text("earlier")
    command = ["export", any_model("embed"), "--out", tmp_path / "m.onnx", "--max-drift", 1e-7]
    assert "add --force" in cli(*command, fails=True)
    assert "drifts from Keras" in cli(*command, "--force", fails=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_loss_of_accuracy_fails_the_export(cli, trained, tmp_path, monkeypatch):
    def ruin(model, *_, **__):
        model.classifier.kernel.assign(-model.classifier.kernel.numpy())

    monkeypatch.setattr("albert_tf.export.command.equalize", ruin)
    data = toy.write_task("classify", tmp_path, 40)
    assert "loses over 2 points" in cli(
        "export", trained("classify"), "--data", data, "--out", tmp_path / "m.onnx", fails=True
    )
    assert list(tmp_path.iterdir()) == [data]


def test_nan_fails_the_export(cli, trained, tmp_path):
    folder = shutil.copytree(trained("classify"), tmp_path / "model")
    save_file(
        load_file(folder / "model.safetensors") | {"classifier.bias": np.float32([0, np.nan])},
        folder / "model.safetensors",
    )
    assert "NaN" in cli("export", folder, "--out", tmp_path / "m.tflite", fails=True)
    assert not (tmp_path / "m.tflite").exists()


def test_three_lines_of_text_calibrate_and_none_do_not(cli, trained, tmp_path):
    command = ["export", trained("classify"), "--data", tmp_path / "few.txt", "--out", tmp_path / "m.onnx"]
    (tmp_path / "few.txt").write_text("")
    assert "too few to calibrate" in cli(*command, fails=True)
    (tmp_path / "few.txt").write_text("Anna saw a film.\nIt was great.\nBoris went to Oslo.\n")
    assert cli(*command)[0]["examples"] == 3


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_a_cut_off_export_gets_one_line(cli, exported, tmp_path, format):
    (tmp_path / "cut").write_bytes(exported("classify", format, "int8").read_bytes()[:20000])
    assert str(tmp_path / "cut") in cli("predict", tmp_path / "cut", "x", fails=True)
