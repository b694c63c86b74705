import functools
import json
import os
import subprocess
from pathlib import Path

import hypothesis
import pytest

import albert_tf
from albert_tf.cli.main import main
from albert_tf.folder import ModelFolder
from albert_tf.text.tokenizer import Tokenizer
from tests import toy

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """Real data and reference outputs, which are not part of the project."""
    if not (ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the real data sets are not in ../shared")
    return ROOT.parent / "shared"


def _from_hub(name):
    try:
        return ModelFolder.open(name).path
    except albert_tf.AlbertError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def released():
    return _from_hub("albert-base-v2")


@pytest.fixture(scope="session")
def paraphrase_model():
    return _from_hub("sentence-transformers/paraphrase-albert-small-v2")


@pytest.fixture(scope="session")
def peer():
    """Runs a script of tests/peers in the peers' own environment, with JSON in and out."""
    python = os.environ.get("PEER_PYTHON")
    if not python:
        pytest.skip("PEER_PYTHON does not name the peers' environment (docs/development.md)")

    def run(script, request, prefix=()):
        command = [*prefix, python, ROOT / "tests" / "peers" / script]
        done = subprocess.run(command, input=json.dumps(request, default=str), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return tmp_path_factory.mktemp("world")


@pytest.fixture(scope="session")
def corpus(world):
    text = world / "days.txt"
    text.write_text(toy.corpus(), encoding="utf-8")
    albert_tf.prepare(text, world / "corpus", vocab_size=120)
    return world / "corpus"


@pytest.fixture(scope="session")
def tokenizer(corpus):
    return Tokenizer.open(corpus)


@pytest.fixture(scope="session")
def pretrained(world, corpus):
    albert_tf.pretrain(corpus, out=world / "pretrained", architecture=toy.MICRO, steps=400, length=32)
    return world / "pretrained"


@pytest.fixture(scope="session")
def trained(world, pretrained):
    """The folder of a model for a task."""

    @functools.cache
    def folder(task):
        if task in ("fill-mask", "order", "embed-tokens"):
            return pretrained
        options = {"epochs": 6, "batch_size": 16, "length": 48, "learning_rate": 2e-3, "keep": "last"}
        albert_tf.finetune(toy.write_task(task, world), task=task, start=pretrained, out=world / task, **options)
        return world / task

    return folder


@pytest.fixture(scope="session")
def exported(world, trained):
    """The path of a task's export; float32 unless `quantize` says otherwise."""

    @functools.cache
    def path(task, format, quantize="none", **options):
        out = world / "-".join(map(str, (task, quantize, *options, *options.values()))) / f"model.{format}"
        albert_tf.export_model(trained(task), out, format=format, task=task, quantize=quantize, **options)
        return out

    return path


@pytest.fixture
def cli(capsys):
    """Runs a command; gives its JSON objects, or with `fails` its one line of error."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        assert (status != 0) == fails, err
        if fails:
            assert "Traceback" not in err and err.splitlines()[-1].startswith("Error: ")
            return err.splitlines()[-1]
        return [json.loads(line) for line in out.splitlines()]

    return run
