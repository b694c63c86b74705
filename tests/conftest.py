import dataclasses
import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import huggingface_hub
import hypothesis
import pytest

import albert_tf
from albert_tf.cli.main import YOUNG_OBJECTS, main
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks import FINETUNING_TASKS
from albert_tf.text.loading import open_tokenizer
from tests import toy
from tests.checks import random_model

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
for name in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # each core has its test process
    os.environ.setdefault(name, "1")
gc.set_threshold(YOUNG_OBJECTS)
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.register_profile("long", deadline=None, max_examples=5000, database=None)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(items):
    """The README's example is by far the longest quick test. It goes first, so that no process waits for it."""
    items.sort(key=lambda item: item.path.name != "test_manual.py")


@pytest.fixture(scope="session")
def shared():
    """Real data and reference outputs, which are not part of the project."""
    if not (ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the real data sets are not in ../shared")
    return ROOT.parent / "shared"


def _from_hub(name):
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub does not give {name}: {error}")
    return ModelFolder.open(name).path


@pytest.fixture(scope="session")
def released():
    return _from_hub("albert-base-v2")


@pytest.fixture(scope="session")
def paraphrase_model():
    return _from_hub("sentence-transformers/paraphrase-albert-small-v2")


@pytest.fixture(scope="session")
def large_checkpoints():
    if not os.environ.get("LARGE_CHECKPOINTS"):
        pytest.skip("LARGE_CHECKPOINTS=1 allows 1.9 GB of downloads (docs/development.md)")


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
def older_tensorflow():
    """The Python of an environment with TensorFlow 2.20, which TF Serving's image and TPUs have."""
    if not os.environ.get("TF220_PYTHON"):
        pytest.skip("TF220_PYTHON does not name an environment with TensorFlow 2.20 (docs/development.md)")
    return os.environ["TF220_PYTHON"]


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder of this process's own, with the toy's raw text."""
    folder = tmp_path_factory.mktemp("world")
    (folder / "days.txt").write_text(toy.corpus(), encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives the path `name`, which `make` writes the first time that any of the test processes asks for it."""
    own = tmp_path_factory.getbasetemp()
    folder = Path(os.environ.get("TEST_FIXTURES") or (own if worker_id == "master" else own.parent) / "made")
    folder.mkdir(exist_ok=True)

    def path(name, make):
        with filelock.FileLock(folder / f"{name}.lock"):
            if not (folder / f"{name}.done").exists():
                make(folder / name)
                (folder / f"{name}.done").touch()
        return folder / name

    return path


@pytest.fixture(scope="session")
def corpus(world, made_once):
    return made_once("corpus", lambda out: albert_tf.prepare(world / "days.txt", out, vocab_size=120))


@pytest.fixture(scope="session")
def tokenizer(corpus):
    return open_tokenizer(corpus)


@pytest.fixture(scope="session")
def pretrained(corpus, made_once):
    options = {"architecture": toy.MICRO, "steps": 400, "length": 32}
    return made_once("pretrained", lambda out: albert_tf.pretrain(corpus, out=out, **options))


@pytest.fixture(scope="session")
def trained(world, pretrained, made_once):
    """The folder of a model for a task."""

    def folder(task):
        if task not in FINETUNING_TASKS:
            return pretrained
        options = {"task": task, **toy.TUNING}
        return made_once(
            task, lambda out: albert_tf.finetune(toy.write_task(task, world), start=pretrained, out=out, **options)
        )

    return folder


@pytest.fixture(scope="session")
def any_model(tokenizer, trained, made_once):
    """The folder of a model for a task, for tests of parity, to which it is all the same what it has learnt."""

    def folder(task):
        if task == "classify" or task not in FINETUNING_TASKS:
            return trained(task)
        labels = {"tag": ("O", "B-LOC", "I-LOC", "B-PER"), "multilabel": ("a", 'b "', "c")}.get(task, ())
        card = Card(task, labels, 48, pair=task == "regress", no_answer=True, iob2=task == "tag")
        if task == "multilabel":
            card = dataclasses.replace(card, thresholds=(0.2, 0.5, 0.3))
        if task == "intent":
            tags, slots = (
                ("O", "B-LOC", "I-LOC", "B-PER", "I-PER"),
                {"a": ("LOC", "PER"), 'b "': ("LOC",), "c": ("PER",)},
            )
            card = dataclasses.replace(
                card, labels=tuple(slots), tags=tags, slots=slots, head_pooling="mean", iob2=True
            )
        return made_once(
            f"random-{task}",
            lambda out: save_folder(random_model(card, **toy.MICRO, vocab_size=len(tokenizer)), tokenizer, out),
        )

    return folder


@pytest.fixture(scope="session")
def installed(made_once):
    """The working tree as pip installs it."""

    def install(site):
        source = shutil.copytree(ROOT, site.with_name("source"), ignore=shutil.ignore_patterns(".*", "runs", "build"))
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True
        )

    return made_once("site", install)


@pytest.fixture(scope="session")
def exported(trained, any_model, made_once):
    """The path of a task's export: of `any_model` in float32, or else of the trained one."""

    def path(task, format, quantize="none", **options):
        name = "-".join(map(str, (task, quantize, *options, *options.values()))) + f".{format}"
        model = any_model if quantize == "none" else trained
        options |= {"format": format, "task": task, "quantize": quantize}
        return made_once(name, lambda out: albert_tf.export_model(model(task), out, **options))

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
