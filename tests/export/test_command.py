import base64
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tensorflow.python.eager import context

import albert_tf
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import assert_close, edit_json, run_python, written


def test_drift_fails_the_export_and_keeps_the_earlier_file(cli, any_model, exported, tmp_path):
    earlier = shutil.copy(exported("classify", "onnx", "int8"), tmp_path / "m.onnx").read_bytes()
    command = ["export", any_model("embed"), "--out", tmp_path / "m.onnx", "--max-drift", 1e-7]
    assert "add --force" in cli(*command, fails=True)
    assert "drifts from Keras" in cli(*command, "--force", fails=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_loss_of_accuracy_fails_the_export(cli, trained, tmp_path, monkeypatch):
    def ruin(model, *_, **__):
        model.classifier.kernel.assign(-model.classifier.kernel.numpy())

    monkeypatch.setattr("albert_tf.export.command.equalize", ruin)
    data = toy.write_task("classify", tmp_path, 40)
    assert "loses over 2 points" in cli(
        "export", trained("classify"), "--data", data, "--out", tmp_path / "m.onnx", fails=True
    )
    assert list(tmp_path.iterdir()) == [data]


def test_rows_that_were_trained_on_are_left_out_of_the_scores(trained, tokenizer, tmp_path):
    folder = shutil.copytree(trained("classify"), tmp_path / "model")
    old = [Example(f"{name} saw a great film.", target="pos") for name in toy.NAMES]
    rows = TrainedRows().plus(Classify(tokenizer, ModelFolder.open(folder).card), old)
    written(folder / TRAINED_ROWS, rows.to_json())
    lines = ["text,label", *(f"{example.text},pos" for example in old)]
    mislabelled = [f"{name} saw a dull film.,pos" for name in toy.NAMES[:4]]
    data = written(tmp_path / "both.csv", "\n".join(lines + mislabelled))
    report = albert_tf.export_model(folder, tmp_path / "both.onnx", data=data)
    assert (report["examples"], report["accuracy_before"], report["accuracy_after"]) == (10, 0, 0)
    assert report["scored_on"] == "4 rows that it was not trained on; 6 that it was trained on are left out"
    report = albert_tf.export_model(folder, tmp_path / "old.onnx", data=written(data, "\n".join(lines)))
    assert (report["accuracy_after"], report["scored_on"]) == (1, "6 rows, all of which it was trained on")


@pytest.mark.parametrize("format", ["tflite", "onnx", "savedmodel"])
def test_no_export_holds_the_hashes_of_the_training_rows(trained, exported, format):
    hashes, path = ModelFolder.open(trained("classify")).trained_rows().hashes, exported("classify", format)
    content = b"".join(file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file())
    assert len(hashes) > 10 and base64.b64encode(hashes.tobytes())[:24] not in content
    assert not any(each.tobytes() in content for each in hashes[:50])


@pytest.mark.slow
def test_a_full_disk_names_the_places(trained, tmp_path):
    code = """
import resource, signal, sys, albert_tf
export = albert_tf.export_model
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
for out in sys.argv[2:]:
    try:
        export(sys.argv[1], out, min_agreement=0)
    except albert_tf.AlbertError as error:
        print(error)
"""
    outs = [tmp_path / name for name in ("m.tflite", "m.onnx", "served")]
    for out, line in zip(outs, run_python(code, trained("classify"), *outs).splitlines(), strict=True):
        assert (
            line.startswith(f"{out} cannot be written: ")
            and ("too large" in line or "full disk" in line)
            and "TMPDIR" in line
        )
    assert not list(tmp_path.iterdir())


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


def test_a_tagger_that_loses_its_entities_fails_without_labels(cli, trained, tmp_path, monkeypatch):
    def answer_nothing(model, *_, **__):
        model.classifier.bias.assign_add(np.eye(len(model.card.labels), dtype="float32")[0] * 100)

    monkeypatch.setattr("albert_tf.export.command.equalize", answer_nothing)
    data = written(tmp_path / "a.txt", "".join(f"{name} went to Oslo.\n" for name in toy.NAMES))
    command = ["export", trained("tag"), "--data", data, "--out", tmp_path / "m.onnx", "--max-drift", 100]
    assert "keeps only 0% of the model's 6 clear answers" in cli(*command, fails=True)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("flag", ["--max-drift", "--max-drop", "--min-agreement"])
def test_nan_is_no_limit(cli, trained, tmp_path, flag):
    assert flag in cli("export", trained("classify"), "--out", tmp_path / "m.onnx", flag, "nan", fails=True)


@pytest.mark.parametrize("name", ["m.tflit", "m.TFLIITE", "m.onx", "m.h5"])
def test_a_mistyped_suffix_is_not_taken_for_a_folder(cli, trained, tmp_path, name):
    assert "is no format" in cli("export", trained("classify"), "--out", tmp_path / name, fails=True)


def test_an_export_inside_a_model_folder_never_answers_for_it(cli, trained, exported, tmp_path):
    folder = shutil.copytree(trained("classify"), tmp_path / "model")
    assert "would go stale" in cli("export", folder, "--out", folder, fails=True)
    shutil.copytree(exported("classify", "savedmodel"), folder, dirs_exist_ok=True)  # as earlier releases allowed
    assert isinstance(albert_tf.load(folder).engine, KerasEngine)


def test_a_savedmodel_opens_under_any_name_and_a_cut_one_gets_one_line(cli, exported, tmp_path):
    copy = shutil.copytree(exported("classify", "savedmodel"), tmp_path / "copy [2]")
    assert cli("predict", copy, "a film") == cli("predict", exported("classify", "savedmodel"), "a film")
    (variables,) = copy.glob("1/variables/*.data-*")
    variables.write_bytes(variables.read_bytes()[:1000])
    assert "cut off" in cli("predict", copy, "a film", fails=True)


def test_export_computes_on_the_cpu_and_the_command_hides_the_gpus(monkeypatch):
    monkeypatch.setattr("albert_tf.export.command._export", lambda _: context.context().device_name)
    assert "CPU" in albert_tf.export_model("model", "m.tflite")
    code = (
        "import os, albert_tf; from albert_tf.cli.main import main;"
        "albert_tf.export_model = lambda **_: {'gpus': os.environ['CUDA_VISIBLE_DEVICES']};"
        "main(['export', 'model', '--out', 'm.tflite', '--json'])"
    )
    assert run_python(code).strip() == '{"gpus": "-1"}'


@pytest.mark.parametrize(("name", "chosen"), [("m.tflite", 0.83), ("m.onnx", 0), ("served", 1)])
def test_a_chosen_min_score_replaces_the_models_in_the_export_alone(cli, trained, tmp_path, name, chosen):
    folder = shutil.copytree(trained("classify"), tmp_path / "model")
    edit_json(folder / "albert_tf.json", min_score=0.25)
    cli("export", folder, "--out", tmp_path / name, "--quantize", "none", "--min-agreement", 0, "--min-score", chosen)
    export, model = albert_tf.load(tmp_path / name), albert_tf.load(folder)
    assert (export.min_score, model.min_score) == (chosen, 0.25)
    assert_close(export.predict("a great film"), model.predict("a great film"), 1e-3)


@pytest.mark.parametrize(
    ("task", "chosen", "said"),
    [("regress", 0.5, "regress has none"), ("tag", 0.5, "tag has none"), ("classify", 50, "--min-score")],
)
def test_a_min_score_is_refused_where_it_would_mean_nothing(cli, any_model, tmp_path, task, chosen, said):
    assert said in cli("export", any_model(task), "--out", tmp_path / "m.onnx", "--min-score", chosen, fails=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("text", [False, True])
def test_a_file_for_mediapipe_comes_with_a_word_on_its_metrics(trained, tmp_path, capsys, text):
    albert_tf.export_model(trained("classify"), tmp_path / "m.tflite", quantize="none", min_agreement=0, text=text)
    assert ("usage metrics" in capsys.readouterr().err) != text
