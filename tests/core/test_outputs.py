"""No command removes or replaces an input, or a file that it did not write."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

import albert_tf
from albert_tf.cli.main import main
from albert_tf.core.errors import ResumableError
from albert_tf.core.outputs import OutputFile
from albert_tf.data.prepare import written_files
from albert_tf.runtime.engines import is_export
from albert_tf.training.run_files import require_own_files
from tests import toy
from tests.checks import TRAIN, written

SEEDS = 80 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 12
PLANTED = [
    "config.json", "logs/notes.txt", ".work/notes.txt", ".work/teacher", "00001.txt", "00000.json", ".lock", "run.json",
    "corpus.json", "tokenizer.json", "spiece.model", "loss.png", "1/saved_model.pb", "batching.config",
]  # fmt: skip
FILES = ["mine.csv", "mine.jsonl", "mine.html", "mine.onnx", "mine.tflite"]
OUTS = [
    ".",
    "sub",
    "sub/logs",
    "new",
    "books",
    "books/00001.txt",
    "model",
    "rows.csv",
    "link.csv",
    "model.onnx",
    *FILES,
]
LIGHT = {
    "prepare": "prepare --corpus books --from model --out",
    "predict": "predict model.onnx --input rows.csv --out",
    "evaluate": "evaluate model.onnx --data rows.csv --report",
}
HEAVY = {
    "pretrain": "pretrain --corpus books --from model --steps 1 --length 16 --held-out-pairs 20 --out",
    "finetune": "finetune --train rows.csv --from tuned --epochs 0.01 --out",
    "compress": "compress tuned --train rows.csv --no-teacher --max-minutes 1e-6 --out",
    "export": "export tuned --data rows.csv --format onnx --out",
    "serve": "export tuned --data rows.csv --ids-only --format savedmodel --out",
}


@pytest.fixture
def desk(pretrained, trained, exported, tmp_path, monkeypatch):
    """The working folder, with every command's inputs."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pretrained, "model")
    shutil.copytree(trained("classify"), "tuned")
    shutil.copy(exported("classify", "onnx", "int8"), "model.onnx")
    toy.write_task("classify", tmp_path, 40).rename("rows.csv")
    (tmp_path / "link.csv").symlink_to("rows.csv")
    written(tmp_path / "books" / "00001.txt", toy.corpus(60))
    return tmp_path


def check_nothing_is_lost(desk, command, seed):
    rng = random.Random(seed)
    out, planted = rng.choice(OUTS), rng.sample(PLANTED, rng.choice([1, 1, 2, 5]))
    for name in [*FILES, *planted, *(f"sub/{name}" for name in planted)]:
        written(desk / name, '{"text": "mine", "label": "mine"}\n')
    is_input = out.split("/")[0] in command.split()
    may_be_replaced = () if is_input else (desk / out,) if out in ("model", "model.onnx") else ()
    before = {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()}
    main([*command.split(), out, *["--force"] * (rng.random() < 0.8)])
    for path, content in before.items():
        if not set(may_be_replaced) & {path, *path.parents}:
            assert path.is_file() and path.read_bytes() == content, (out, path)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", LIGHT)
def test_inputs_and_planted_files_outlive_any_out(desk, name, seed):
    check_nothing_is_lost(desk, LIGHT[name], f"{name}{seed}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS // 4))
@pytest.mark.parametrize("name", HEAVY)
def test_inputs_and_planted_files_outlive_any_out_of_a_long_command(desk, name, seed):
    check_nothing_is_lost(desk, HEAVY[name], f"{name}{seed}")


@pytest.mark.parametrize("planted", ["config.json", ".work/notes.txt", "run.json", "spiece.model"])
def test_force_does_not_train_over_a_file_of_the_users(cli, desk, planted):
    written(desk / "sub" / planted, "{}")
    assert "did not write this" in cli(*HEAVY["finetune"].split(), "sub", "--force", fails=True)
    assert [path.read_text() for path in (desk / "sub").rglob("*") if path.is_file()] == ["{}"]


@pytest.mark.parametrize(
    "name, out", [("prepare", "books"), ("predict", "a.csv"), ("predict", "a.jsonl"), ("evaluate", "a.html")]
)
def test_force_replaces_what_the_command_wrote(cli, desk, name, out):
    cli(*LIGHT[name].split(), out, "--force")
    first = {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()}
    toy.write_task("classify", desk, 30, seed=1).replace("rows.csv")
    written(desk / "books" / "00001.txt", toy.corpus(70))
    assert "--force" in cli(*LIGHT[name].split(), out, fails=True)
    cli(*LIGHT[name].split(), out, "--force")
    result = desk / out / "corpus.json" if name == "prepare" else desk / out
    assert result.read_bytes() != first[result]


def test_force_does_not_replace_a_page_that_only_starts_like_a_report(cli, desk):
    start = '<!doctype html><meta charset="utf-8"><title>a</title><style>body{font:15px sans-serif;margin:2em}'
    mine = written(desk / "mine.html", f"{start}</style><h1>My notes</h1>")
    assert "did not write this" in cli(*LIGHT["evaluate"].split(), mine, "--force", fails=True)


@pytest.mark.slow
def test_force_starts_a_run_again_and_leaves_what_was_put_into_it(cli, desk):
    notes = [written(desk / "tuned" / name, "mine") for name in ("logs/notes.txt", ".work/notes.txt", "notes.txt")]
    before = (desk / "tuned" / "model.safetensors").read_bytes()
    cli("finetune", "--train", "rows.csv", "--from", "model", "--max-minutes", 1e-6, "--out", "tuned", "--force")
    assert (desk / "tuned" / "model.safetensors").read_bytes() != before
    assert [path.read_text() for path in notes] == ["mine"] * 3


def test_python_has_the_same_guards(desk):
    with pytest.raises(albert_tf.AlbertError, match="this is the input"):
        albert_tf.load("model.onnx").evaluate("rows.csv", report="link.csv")
    with pytest.raises(albert_tf.AlbertError, match="this is the input"):
        albert_tf.export_model("tuned", "rows.csv", data="rows.csv", format="tflite", force=True)
    with pytest.raises(albert_tf.AlbertError, match="spiece.model: prepare did not write this"):
        albert_tf.prepare("books", "tuned", force=True)


def test_of_two_commands_that_want_one_new_file_the_second_fails(tmp_path):
    first, second = (OutputFile(tmp_path / "out", "export", lambda _: True, (), force=False) for _ in range(2))
    first.publish(written(tmp_path / "one", "first"))
    with pytest.raises(albert_tf.AlbertError, match="exists"):
        second.publish(written(tmp_path / "two", "second"))
    assert (tmp_path / "out").read_text() == "first"


def test_running_out_of_memory_keeps_the_tokenized_corpus(cli, desk, monkeypatch):
    def run_out(*_, **__):
        raise ResumableError("out of memory")

    monkeypatch.setattr("albert_tf.pretraining.command.fit", run_out)
    assert "out of memory" in cli(*HEAVY["pretrain"].split(), "run", fails=True)
    assert (desk / "run" / ".work" / "00000.train").is_file()


@pytest.mark.slow
def test_a_stopped_export_leaves_nothing(desk):
    process = subprocess.Popen([*TRAIN, "export", "tuned", "--out", "new/m.tflite"])
    while not list(desk.glob("new/.*.partial")) and process.poll() is None:
        time.sleep(0.02)
    with contextlib.suppress(ProcessLookupError):
        process.send_signal(signal.SIGTERM)
    assert process.wait() == 143 and not list((desk / "new").iterdir())


def test_what_the_first_release_wrote_is_known_as_ours(shared):
    old = shared / "released" / "db9a07d"
    assert is_export(old / "classify.tflite") and is_export(old / "classify.onnx") and not is_export(old / "rows.csv")
    assert written_files(old / "corpus") == set((old / "corpus").iterdir())
    for run in ("classify", "pretrained", "unfinished-finetune", "unfinished-pretrain", "unfinished-compress"):
        require_own_files(old / run, ())
