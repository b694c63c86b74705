"""The model that comes with the package."""

import json
import os
import shutil
import string
import subprocess
import sys

import numpy as np
import pytest

import albert_tf
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MINI_FOLDER
from albert_tf.tasks.features import Example
from tests.checks import ROOT


def test_it_is_a_small_standard_albert_that_knows_all_of_ascii():
    folder = ModelFolder.open("mini")
    assert folder.config.is_standard and folder.config.has_one_block and folder.card.length >= 128
    assert sum(path.stat().st_size for path in MINI_FOLDER.iterdir()) <= 12_000_000
    tokenizer = folder.tokenizer()
    assert tokenizer.special.unk not in tokenizer.encode(" ".join(string.printable) + string.printable)


def test_a_local_folder_of_that_name_comes_first(cli, pretrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("info", "mini")[0]["tasks"][0] == "fill-mask" and ModelFolder.open("mini").path == MINI_FOLDER
    shutil.copytree(pretrained, "mini")
    assert cli("info", "mini")[0]["shape"]["hidden"] == 64


def test_it_fills_a_mask_and_finds_the_text_that_means_the_same():
    (guesses,) = albert_tf.load("mini").predict("I would like to book a [MASK] for two people tonight.")["masks"]
    assert "table" in [guess["token"] for guess in guesses]
    texts = ["my parcel has not arrived", "the package never came", "my password has not changed", "I love this song"]
    vectors = np.array([answer["embedding"] for answer in albert_tf.load("mini", "embed").predict_many(texts)])
    assert (vectors[1:] @ vectors[0]).argmax() == 0


def test_transformers_gives_the_same_ids_and_states(peer):
    model, inputs = albert_tf.load("mini", "embed-tokens"), [["Ask @bob_2 for {it}, café!"], ["It rained.", "We left."]]
    theirs = peer("transformers_states.py", {"folder": MINI_FOLDER, "inputs": inputs})
    for given, found, expected in zip(inputs, model.predict_many(map(tuple, inputs)), theirs, strict=True):
        assert model.definition.rows(Example(*given))[0].ids == expected["ids"]
        np.testing.assert_allclose(found["embeddings"], expected["states"], atol=1e-4)


@pytest.mark.slow
def test_an_installed_wheel_tunes_and_exports_it_with_no_network(installed, tmp_path):
    env = os.environ | {"PYTHONPATH": str(installed), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}

    def run(*arguments):
        command = [sys.executable, installed / "bin/albert-tf", *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout)

    tuned = run("finetune", "--from", "mini", "--train", ROOT / "examples/support.csv")
    assert tuned["accuracy"] > tuned["baseline"]["tfidf"]
    assert run("export", "runs/support", "--out", "a.tflite")["bytes"] <= 6_200_000
    assert run("predict", "a.tflite", "the parcel never showed up")["label"] == "order_status"
