import os
import subprocess
import sys

import keras
import numpy as np
import pytest

import albert_tf
from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.fitting.off_topic import label_means, min_score, wants_gate
from albert_tf.schema.card import Card
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests.checks import ROOT


def test_no_mean_is_one_rows_vector():
    vectors = np.eye(8)
    means = label_means(vectors, np.array([0, 0, 0, 0, 0, 1, 2, 2]))
    assert (means @ vectors.T).max() < 0.6 and means[1, 5] > 0


def test_min_score_keeps_95_in_100_new_rows():
    samples = np.random.default_rng(0).random((400, 60))  # of uniform scores, a threshold is the share that it refuses
    assert np.mean([min_score([{"score": x} for x in row]) for row in samples]) == pytest.approx(0.05, abs=0.005)


def test_swapped_values_keep_their_types_and_words():
    rows = [
        Example("to New York now", target=[("city", 3, 11)], words=((0, 2), (3, 6), (7, 11), (12, 15))),
        Example("Oslo at 5", target=[("city", 0, 4), ("time", 8, 9)], words=((0, 4), (5, 7), (8, 9))),
    ]
    copies = with_swapped_values(rows, 20, 0)
    assert {row.text for row in copies} == {"to New York now", "to Oslo now", "Oslo at 5", "New York at 5"}
    for row in copies:
        assert [row.text[a:b] for a, b in row.words] == row.text.split()
        assert all(row.text[a:b] in {"city": ("Oslo", "New York"), "time": ("5",)}[kind] for kind, a, b in row.target)


def test_a_row_without_an_entity_is_not_copied():
    rows = [Example("nothing here", target=[]), Example("to Oslo", target=[("city", 3, 7)])]
    assert [row.text for row in with_swapped_values(rows, 3, 0)] == ["nothing here", *["to Oslo"] * 4]


@pytest.mark.slow
def test_the_example_assistant_acts_and_refuses(paraphrase_model, tmp_path):
    example, run, file = ROOT / "examples/assistant", tmp_path / "run", tmp_path / "assistant.tflite"
    result = albert_tf.finetune(example / "requests.yml", task="intent", epochs=4, out=run)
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


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("refund,delivery,login", True),
        ("0,1,2,3,4,5,6", True),
        ("spam,ham", False),
        ("1,2,3,4,5", False),
        ("Very negative,neutral,POS", False),
    ],
)
def test_labels_that_cover_all_text_get_no_gate(labels, expected):
    assert wants_gate(Classify(None, Card("classify", tuple(labels.split(","))))) == expected
