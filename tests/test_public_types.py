"""What mypy, editors and a mistyped call see of the public API."""

import inspect
import subprocess
import sys

import pytest

import albert_tf

SCRIPT = """\
import albert_tf
albert_tf.finetune("a.csv", epochs=3, max_minutes=1)["learnt"]
albert_tf.finetune("a.csv", epoch=3)
albert_tf.export_model("m", "m.tflite")["agrement"]
albert_tf.load("m").predict("a")["label"]
albert_tf.fine_tune("a.csv")
"""


@pytest.mark.slow
def test_mypy_finds_a_users_mistakes(installed, tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-keras.*,keras_hub.*,tensorflow.*,matplotlib.*]\nfollow_imports = skip"
    )
    command = [sys.executable, "-m", "mypy", "script.py"]
    printed = subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": installed}, capture_output=True, text=True
    ).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["3", "4", "6"], printed
    assert 'did you mean "epochs"' in printed


def test_a_mistyped_option_gets_the_right_one_suggested():
    with pytest.raises(albert_tf.AlbertError, match="no option 'epoch'; did you mean 'epochs'"):
        albert_tf.finetune("a.csv", epoch=3)
    with pytest.raises(TypeError, match="missing a required argument: 'train'"):
        albert_tf.compress("model")


def test_every_public_name_is_listed_and_shows_its_parameters():
    assert dir(albert_tf) == albert_tf.__all__ and all(callable(getattr(albert_tf, name)) for name in dir(albert_tf))
    assert inspect.signature(albert_tf.finetune).parameters["epochs"].annotation == float | None
