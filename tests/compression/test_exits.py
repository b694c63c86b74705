"""Early exits: the rule, its threshold, and the same answers in every engine."""

import dataclasses

import numpy as np
import pytest
from albert_tf.export.check.sample import CheckSet
from albert_tf.export.check.text_check import is_same
from albert_tf.export.check.verify import Reference, near_exit_engines
from albert_tf.export.serving.savedmodel import predict_text
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import albert_tf
from albert_tf.compression.exits import Trial
from albert_tf.modeling.exits import NEVER
from albert_tf.modeling.weights import load_keras, save_folder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example, pad_rows
from tests import toy
from tests.checks import random_model

TEXTS = ["", *toy.raw_sentences()[:24]]


def with_exits(tokenizer, name, off_topic=False):
    """A random model, with a threshold at which the texts leave at different layers; and those layers."""
    labels = ("a", "b", "c") if TASKS[name].has_labels else ()
    card = Card(name, labels, 48, value_mean=3.0 * (not labels), value_scale=1.0 + (not labels), exit_threshold=NEVER)
    card = dataclasses.replace(card, off_topic=off_topic)
    model, task = random_model(card, vocab_size=len(tokenizer)), TASKS[name](tokenizer, card)
    trial = Trial.of(model, task, list(map(Example, TEXTS)))
    near = np.sort(trial.certainty.max(axis=1))[6:18]
    widest = np.diff(near).argmax()
    model.card = dataclasses.replace(card, exit_threshold=float(near[widest : widest + 2].mean()))
    layers = trial.layers(model.card.exit_threshold)
    assert layers.min() < 4 == layers.max()
    return model, task, layers


@pytest.mark.parametrize("name", ["classify", "multilabel", "regress"])
def test_each_text_gets_the_answer_of_its_first_sure_exit_in_any_batch(tokenizer, name):
    model, task, layers = with_exits(tokenizer, name)
    rows = [task.rows(Example(text))[0] for text in TEXTS]
    hidden, means = model.encode_with_means(inputs := pad_rows(rows), None)
    every = np.stack([*model.exit_logits(means), model.head(hidden, inputs, None)], axis=1)
    expected = every[np.arange(len(rows)), layers - 1]
    np.testing.assert_allclose(model(inputs), expected, atol=1e-4)
    for index in (layers.argmin(), layers.argmax()):
        np.testing.assert_allclose(model(pad_rows([rows[index]]))[0], expected[index], atol=1e-4)


def test_with_a_gate_an_exit_gives_its_own_chance_of_being_on_topic_and_the_last_layer_the_gates(tokenizer):
    model, task, layers = with_exits(tokenizer, "classify", off_topic=True)
    inputs = pad_rows([task.rows(Example(text))[0] for text in TEXTS])
    found, at_exit = (
        np.asarray(model.answer(inputs)["scores"]),
        softmax(np.pad(model(inputs), ((0, 0), (0, 1))), axis=1),
    )
    model.card = dataclasses.replace(model.card, exit_threshold=None)
    expected = np.where(layers[:, None] < 4, at_exit[:, :-1], model.answer(inputs)["scores"])
    np.testing.assert_allclose(found, expected, atol=1e-4)


FORMS = {
    "ids.tflite": {},
    "text.tflite": {"text": True},
    "looped.tflite": {"looped": True},
    "padded.tflite": {"padded": True},
    "model.onnx": {},
    "served": {},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_every_engine_takes_the_same_exits(tokenizer, tmp_path, name):
    model, task, _ = with_exits(tokenizer, "classify", off_topic=True)
    save_folder(model, tokenizer, tmp_path / "model")
    expected = list(albert_tf.load(tmp_path / "model").predict_many(TEXTS))
    albert_tf.export_model(tmp_path / "model", tmp_path / name, quantize="none", **FORMS[name])
    file = albert_tf.load(tmp_path / name)
    assert is_same([file.predict(text) for text in TEXTS], expected)
    if not name.endswith("tflite"):
        scores = file.engine(pad_rows([task.rows(Example(text))[0] for text in TEXTS]))["scores"]
        np.testing.assert_allclose(scores, [list(each["scores"].values()) for each in expected], atol=1e-3)
    if name == "served":
        found = predict_text(file.engine, task, list(map(Example, TEXTS)))
        assert is_same([each["scores"] for each in found], [each["scores"] for each in expected])


def test_the_check_forgives_an_exit_that_was_nearly_taken_but_not_a_wrong_answer(tokenizer):
    model, task, _ = with_exits(tokenizer, "classify")
    engine, near = KerasEngine(model, task), near_exit_engines(model, task)

    def risk(export, near_exits):
        checked = CheckSet("rows", list(map(Example, TEXTS)))
        reference = Reference(task, engine, checked, TrainedRows(), 0, Predictor(task, engine), near_exits)
        return reference.compare(export, max_drift=9, max_drop=100, min_agreement=1e-9)["points_at_risk"]

    class Mislabelled(KerasEngine):
        def __call__(self, inputs):
            return {"scores": np.roll(engine(inputs)["scores"], 1, axis=1)}

    assert risk(near[0], []) > 2 and risk(near[0], near) == 0
    assert risk(Mislabelled(model, task), near) > 10


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 99), st.floats(1, 3), st.floats(0, 0.3))
def test_the_threshold_gives_the_speed_unless_too_many_answers_would_change(seed, speedup, most_changed):
    rng = np.random.default_rng(seed)
    certainty = rng.random((40, 5))
    agreement = np.pad(rng.random((40, 5)) < certainty**0.3, ((0, 0), (0, 1)), constant_values=True)
    trial = Trial(certainty, agreement, rng.integers(30, 90, 40))
    threshold = trial.threshold_for(speedup, most_changed)
    assert trial.changed(threshold) <= most_changed
    assert trial.speedup(trial.threshold_for(speedup, 1.0)) >= speedup
    assert threshold >= trial.threshold_for(speedup, 1.0)


@pytest.mark.slow
def test_compress_gives_exits_that_save_layers_and_further_training_drops_them(pretrained, tmp_path):
    files = {"train": toy.write_task("classify", tmp_path), "eval": toy.write_task("classify", tmp_path, 100, seed=1)}
    deep = albert_tf.pretrain(
        pretrained.with_name("corpus"),
        out=tmp_path / "deep",
        architecture=toy.MICRO | {"num_hidden_layers": 6},
        steps=1,
    )
    albert_tf.finetune(files["train"], start=deep["out"], out=tmp_path / "teacher", **toy.TUNING)
    result = albert_tf.compress(tmp_path / "teacher", **files, out=tmp_path / "student", epochs=2)
    student = load_keras(tmp_path / "student")
    assert result["within_max_drop"] and result["layers"] < 0.6 * student.config.num_hidden_layers
    assert result["table"][1]["ms_p95"] > 0 and student.card.exit_threshold < 1
    albert_tf.finetune(files["train"], start=tmp_path / "student", out=tmp_path / "further", epochs=0.1)
    student.compile("adam")
    assert student.card.exit_threshold is load_keras(tmp_path / "further").card.exit_threshold is None


def test_a_label_with_a_very_low_threshold_is_unsure_at_that_threshold(tokenizer):
    card = Card("multilabel", ("rare", "common"), 48, thresholds=(1e-4, 0.5), exit_threshold=NEVER)
    logits = np.array([[np.log(1e-4 / (1 - 1e-4)), 9.0]], "float32")
    assert float(random_model(card, vocab_size=len(tokenizer)).certainty(logits, logits)[0, 0]) == pytest.approx(
        0.5, 1e-3
    )
