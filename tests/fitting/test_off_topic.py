import os
import subprocess
import sys

import keras
import numpy as np
import pytest

import albert_tf
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.off_topic import background, background_texts, gate_shift, min_score
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests.checks import ROOT, read_file


def test_background_texts_on_the_users_own_topic_are_left_out():
    mini, examples = ModelFolder.open("mini"), read_file(ROOT / "examples/assistant/requests.yml", "intent")
    task = Classify(mini.tokenizer(), Card("classify", ("a",), 128, head_pooling="mean"))
    real = [task.samples(Example(example.text, target="a"))[0] for example in examples]
    kept = {tuple(sample.rows[0].ids) for sample in background(FrozenEncoder.of(mini, task), real)}
    left_out = [text.lower() for text in background_texts() if tuple(task.rows(Example(text))[0].ids) not in kept]
    assert any("timer" in text for text in left_out) and "" not in left_out and len(left_out) < 150


def test_the_gate_is_only_ever_made_milder():
    assert gate_shift(np.linspace(-3, 7, 101)) == pytest.approx(2.6) and gate_shift(np.linspace(2, 7, 101)) == 0


def test_min_score_keeps_95_in_100_new_rows():
    samples = np.random.default_rng(0).random((400, 60))  # of uniform scores, a threshold is the share that it refuses
    assert np.mean([min_score([{"score": x} for x in row]) for row in samples]) == pytest.approx(0.05, abs=0.005)
    assert min_score([{"score": 0.9999}] * 60) == 0.5


@pytest.mark.slow
def test_the_example_assistant_acts_and_refuses(tmp_path):
    example, run, file = ROOT / "examples/assistant", tmp_path / "run", tmp_path / "assistant.tflite"
    result = albert_tf.finetune(example / "requests.yml", task="intent", start="mini", out=run)
    albert_tf.export_model(run, file)
    assert albert_tf.load(file).min_score == result["min_score"]
    lines = "turn off the garage lights\nset a timer for nine minutes\nwho wrote Moby Dick\n"
    command, env = [sys.executable, example / "assistant.py", file], os.environ | {"PYTHONPATH": str(ROOT)}
    said = subprocess.run(command, input=lines, capture_output=True, text=True, check=True, env=env).stdout
    expected = ["Switching the lights off in the garage.", "Timer set: nine minutes.", "I can't help with that."]
    assert said.splitlines() == expected

    model = albert_tf.load_keras(run)
    assert model.card.off_topic
    model.compile()
    model.save(tmp_path / "model.keras")
    assert not keras.saving.load_model(tmp_path / "model.keras").card.off_topic
