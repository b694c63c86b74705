"""The manual's commands and links."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import albert_tf
from albert_tf.cli import reference
from albert_tf.cli.arguments import COMMANDS, command_options, parse
from tests.checks import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "examples/README.md",
    ROOT / "albert_tf/mini/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
OFF_TOPIC = [
    "",
    "zzzz",
    "48213",
    "?!?",
    "who painted that chapel",
    "play some jazz",
    "my aunt keeps bees",
]


def commands(page):
    found = re.findall(r"^(?:\$ | *|.*\| )python train\.py (.+)$", page.read_text(), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def test_the_readmes_first_example_runs_as_written_with_no_download(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("web"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("albert_tf.storage.hub._Download", None)
    tuned, exported, answer = (cli(*command)[0] for command in commands(PAGES[0])[:3])
    assert tuned["start"] == "mini" and tuned["accuracy"] > tuned["baseline"]["tfidf"] + 0.1
    assert exported["bytes"] <= 6_200_000 and answer["label"] == "order_status"

    model = albert_tf.load("support.tflite")
    real = [each["score"] >= model.min_score for each in model.predict_file("examples/support-new.csv")]
    assert sum(real) >= 0.9 * len(real)
    assert [text for text in OFF_TOPIC if model.predict(text)["score"] >= model.min_score] == []


@pytest.mark.slow
def test_the_tutorial_runs_as_written_from_an_installed_wheel(large_checkpoints, installed, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("web"))
    shutil.copy(ROOT / "train.py", tmp_path)
    tutorial, env = ROOT / "docs/tutorial.md", os.environ | {"PYTHONPATH": str(installed)}
    app = re.search(r"(?s)```python\n(.*?)```", tutorial.read_text())[1]
    for arguments in [*(["train.py", *command] for command in commands(tutorial)), ["-c", app]]:
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        print(arguments, done.stderr, done.stdout, sep="\n")
        assert done.returncode == 0
    assert done.stdout.startswith("payment_problem")


def test_the_reference_is_current_and_every_option_has_help():
    assert (ROOT / "docs/reference.md").read_text() == reference.page(), reference.__doc__
    assert not [option.name for name in COMMANDS for option in command_options(name) if not option.flag.help]


def test_every_command_in_the_manual_has_known_flags():
    found = [command for page in PAGES for command in commands(page) if "--config" not in command]
    assert len(found) > 20
    for command in found:
        assert parse(command)["command"] == command[0]


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", page.read_text())  # what looks like a link in code is none
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, name, anchor)


def test_the_python_page_has_every_public_name():
    assert not [name for name in albert_tf.__all__ if f"`{name}" not in (ROOT / "docs/python.md").read_text()]
