"""Each guide's commands and code run as they are written, and print what the page shows."""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import albert_tf
from albert_tf.cli.main import main
from tests import toy
from tests.checks import ROOT, written

pytestmark = pytest.mark.slow
NOT_RUN = ("docker ", "curl -d ", "cd examples/web")  # TF Serving is untested, and the web page has its own tests
TYPED = "switch off the lamp in the shed\n"  # for a script that reads the keyboard


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("web"))
    written(tmp_path / "books/days.txt", toy.corpus())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return tmp_path


@pytest.fixture
def project_with_model(project, made_once):
    """The README's run has finished here, so the command that makes it only prints its result."""

    def train(folder):
        shutil.copytree(project / "examples", folder / "examples")
        albert_tf.finetune(folder / "examples/support.csv", out=folder / "runs/support")

    shutil.copytree(made_once("readme", train) / "runs", project / "runs")


def run_line(line, servers):
    """Returns what a line of the shell prints."""
    if line.endswith(" &"):
        servers.callback(subprocess.Popen(["bash", "-c", f"exec env {line[:-2]}"]).terminate)
        return ""
    if line.startswith("python train.py "):
        arguments = shlex.split(line, comments=True)[2:]
        with contextlib.redirect_stdout(printed := io.StringIO()):
            assert main([*arguments, *["--steps", "10"] * (arguments[0] == "pretrain")]) == 0, line
        return printed.getvalue()
    line = line.replace("curl ", "curl --fail --retry 30 --retry-connrefused --retry-delay 1 --noproxy localhost ")
    return subprocess.run(line, shell=True, input=TYPED, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_shell(block, servers):
    """In a console block, the lines under a command are its output. Each must begin as a printed line does."""
    block = block.replace("\\\n", "")
    steps = re.split(r"(?m)^\$ ", block)[1:] if block.startswith("$ ") else block.splitlines()
    for line, *shown in (step.strip().splitlines() for step in steps):
        if not line.startswith(NOT_RUN):
            printed = run_line(line, servers)
            print(f"$ {line}\n{printed}")
            assert {first_word(each) for each in shown if each != "..."} <= set(map(first_word, printed.splitlines()))


def first_word(line):
    return re.match(r"[\W\d]*(\w*)", line)[1]


def run_python(block, names):
    """A comment after `print` is its output."""
    with contextlib.redirect_stdout(printed := io.StringIO()):
        exec(block, names)
    assert set(re.findall(r"(?m)^print.*  # (.*)", block)) <= set(printed.getvalue().splitlines())


def follow(guide):
    blocks, names = re.findall(r"(?s)```(sh|console|python)\n(.*?)```", (ROOT / guide).read_text()), {}
    assert blocks
    with contextlib.ExitStack() as servers:
        for language, block in blocks:
            if language == "python":
                run_python(block, names)
            else:
                run_shell(block.strip(), servers)


@pytest.mark.parametrize("guide", ["classify", "search", "compress", "serve"])
def test_a_guide_that_starts_from_the_readmes_model(project_with_model, guide):
    follow(f"docs/{guide}.md")


@pytest.mark.parametrize("guide", ["no-labels", "keras"])
def test_a_guide_that_makes_its_own_model(project, guide):
    follow(f"docs/{guide}.md")


@pytest.mark.parametrize("guide", ["assistant", "entities", "phones"])
def test_a_guide_that_downloads_a_model(large_checkpoints, project_with_model, guide):
    follow(f"docs/{guide}.md")


def test_the_guide_to_pretraining_with_ten_steps_in_each_run(large_checkpoints, project):
    for name in ("wikipedia/text.txt", "german/text.txt", "messages.txt"):
        written(project / name, toy.corpus())
    follow("docs/pretrain.md")


def test_the_keras_lines_of_the_readme(project):
    run_python(re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1], {})
    assert albert_tf.load("mine.tflite").predict("I was charged twice")["best_labels"] == {"outputs": "payment_problem"}


def test_the_notebook_runs_from_top_to_bottom(project, monkeypatch):
    monkeypatch.chdir("examples")
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: shown.append(1))
    shown, names = [], {}
    for cell in json.loads(Path("albert.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(shown) >= 2 and names["history"] and Path("runs/own.tflite").stat().st_size < 7e6


def test_the_search_example_finds_adds_and_removes_notes(project):
    assert albert_tf.export_model("mini", "search.tflite", task="embed", text=True)["bytes"] <= 7e6
    note = "The violin lesson is on Thursday"
    typed = f"when is my violin class\n+ {note}\nwhen is my violin class\n- {note}\nwhen is my violin class\n"
    command = [sys.executable, "examples/search/search.py", "search.tflite", "examples/search/notes.txt"]
    lines = subprocess.run(command, input=typed, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[3].endswith(note) and lines[6] == "removed" and lines[7:] == lines[:3]
