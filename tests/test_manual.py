"""The manual's commands and links."""

import gzip
import re
import shlex

import pytest

import albert_tf
from albert_tf.cli.arguments import parse
from tests import toy, wordpiece
from tests.checks import ROOT, written

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(page):
    found = re.findall(r"^(?:\$ | *|.*\| )python train\.py (.+)$", page.read_text(), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


@pytest.mark.slow
def test_the_readmes_commands_run_on_tiny_models(cli, pretrained, tmp_path, monkeypatch):
    rows = toy.write_task("classify", tmp_path).read_text()
    written(tmp_path / "examples/support.csv", rows)
    written(tmp_path / "SST-2/dev.tsv", toy.write_task("classify", tmp_path, 60, seed=1).read_text().replace(",", "\t"))
    (tmp_path / "SST-2/train.tsv.gz").write_bytes(gzip.compress(rows.replace(",", "\t").encode()))
    wordpiece.saved_bert(tmp_path / "intfloat/e5-small-v2", num_hidden_layers=4, max_position_embeddings=128)
    monkeypatch.chdir(tmp_path)
    found = commands(PAGES[0])
    assert [command[0] for command in found] == ["finetune", "export", "predict", "finetune", "compress", "export"]
    found[0] += ["--from", pretrained]  # in place of a download
    for command in found:
        assert cli(*command, *(["--learning-rate", 2e-3] if command[0] in ("finetune", "compress") else []))
    assert albert_tf.load("e5-4x.tflite").predict("Anna saw a great film.")["label"] == "pos"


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
