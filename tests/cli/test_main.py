import json
import os
import subprocess

import numpy as np
import pytest

from albert_tf import AlbertError
from albert_tf.cli.arguments import COMMANDS, parse
from albert_tf.options.flags import options_of
from albert_tf.training.inputs import checked_length
from tests import toy
from tests.checks import ROOT, TRAIN, run_python


def test_help_info_and_tokenize_do_not_import_tensorflow(pretrained):
    code = (
        "import contextlib, sys; from albert_tf.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "assert main(['info', 'base']) == main(['tokenize', sys.argv[1], 'a']) == 0\n"
        "print({'tensorflow', 'keras', 'sklearn'} & set(sys.modules))"
    )
    assert run_python(code, pretrained).endswith("set()\n")


@pytest.mark.slow
def test_installed_beside_a_users_export_py_the_demo_writes_both_exports_and_answers(installed, tmp_path):
    (tmp_path / "export.py").write_text("raise SystemExit('the wrong export was imported')")
    command = [installed / "bin" / "albert-tf", "demo", "--steps", "300", "--json"]
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}{os.pathsep}{installed}"}
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert result["mlm_loss"] < result["unigram_loss"] - 0.15 and len(result["masks"][0]) == 5
    assert (tmp_path / "runs/demo/model.tflite").is_file() and (tmp_path / "runs/demo/serving/1").is_dir()
    assert "Next:" in done.stderr and "WARNING" not in done.stderr


@pytest.mark.slow
def test_no_command_means_pretrain_and_an_error_is_one_line(tmp_path):
    done = subprocess.run([*TRAIN, "--corpus", "absent.txt"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "Error: absent.txt: no such file or folder\n")


def test_an_ascii_terminal_gets_escapes(pretrained):
    command, environment = [*TRAIN, "tokenize", pretrained, "a"], {"PYTHONIOENCODING": "ascii"}
    assert b"\\u2581" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def test_flags_override_a_settings_file(tmp_path):
    (tmp_path / "a.toml").write_bytes(
        b'\xef\xbb\xbfsteps = 5\r\nbatch_size = 4\r\n[architecture]\r\nsharing = "none"\r\n'
    )
    options = parse(["pretrain", "--config", str(tmp_path / "a.toml"), "--corpus", "x", "--steps", "7"])
    assert (options["steps"], options["batch_size"], options["architecture"]) == (7, 4, {"sharing": "none"})
    (tmp_path / "a.toml").write_text("stepz = 5")
    with pytest.raises(AlbertError, match="'stepz' is not a setting"):
        parse(["pretrain", "--config", str(tmp_path / "a.toml")])


@pytest.mark.parametrize("path", sorted((ROOT / "examples" / "recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_each_published_recipe_is_valid(path):
    command = ["pretrain", "--corpus", "x"] if path.stem.startswith("pretrain") else ["finetune", "--train", "x"]
    given = parse([*command, "--config", str(path)])
    options = COMMANDS[given.pop("command")](**given)
    assert checked_length(options.length, 128, limit=512) == options.length


@pytest.mark.parametrize("setting", ['task = "nonsense"', "batch_size = -4", "seed = -1", "keep = 3"])
def test_a_wrong_setting_is_named(cli, tmp_path, setting):
    (tmp_path / "a.toml").write_text(setting)
    message = cli("finetune", "--train", "x", "--config", tmp_path / "a.toml", fails=True)
    assert "--" + setting.split()[0].replace("_", "-") in message


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_lists_every_option(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    printed = capsys.readouterr().out
    flagged = [each for each in options_of(COMMANDS[command]) if each.name not in ("columns", "callbacks")]
    assert "--json" in printed and all(option.flag_name in printed for option in flagged)


def test_a_label_column_does_not_swallow_the_model():
    given = parse(["evaluate", "--label-column", "a,b", "m", "--data", "d"])
    assert (given["model"], given["columns"]) == ("m", {"label": "a,b"})


@pytest.mark.parametrize("wrong", [{"force": 1}, {"batch_size": 1e3}, {"epochs": float("nan")}, {"start": 3}], ids=str)
def test_a_value_of_another_type_is_refused_in_python(wrong):
    with pytest.raises(AlbertError, match="cannot be"):
        COMMANDS["finetune"]("a.csv", **wrong)


def test_numpys_numbers_become_pythons():
    options = COMMANDS["finetune"]("a.csv", seed=np.int64(3), learning_rate=np.float32(0.5))
    assert json.dumps([options.seed, options.learning_rate]) == "[3, 0.5]"


@pytest.mark.parametrize(
    "flags",
    [["--steps", "0"], ["--length", "9999"], ["--preset", "huge"], ["--accumulate", "3"], ["--seed", "-1"]],
    ids=str,
)
def test_a_wrong_value_is_named(cli, corpus, tmp_path, flags):
    assert flags[0].strip("-") in cli("pretrain", "--corpus", corpus, "--out", tmp_path / "run", *flags, fails=True)


@pytest.mark.slow
def test_training_whose_reader_has_gone_does_not_exit_with_0(pretrained, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*TRAIN, "finetune", "--train", toy.write_task("classify", tmp_path), "--from", pretrained]
    assert subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer).returncode == 141
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_disk_behind_standard_output_is_named():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*TRAIN, "info", "base"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: standard output: No space left on device\n")


def test_a_shard_that_does_not_fit_is_named(corpus, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "a.txt").write_text("In the morning Anna went to Oslo with a lovely book.\n" * 60_000)
    done = subprocess.run(
        [*TRAIN, "prepare", "--corpus", tmp_path / "a.txt", "--from", corpus, "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and f"{tmp_path}/out/00000." in done.stderr and "File too large" in done.stderr
