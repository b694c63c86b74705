"""Early exits: the rule, its threshold, and the same answers in every engine."""

import dataclasses

import numpy as np
import pytest
from albert_tf.export.sample import CheckSet
from albert_tf.export.savedmodel import predict_text
from albert_tf.export.text_check import is_same
from albert_tf.export.verify import Reference, near_exit_engines
from hypothesis import given, settings
from hypothesis import strategies as st

import albert_tf
from albert_tf.compression.exits import Trial
from albert_tf.compression.plan import Given, decide, most_changed_by_exits, next_attempt, shortfall
from albert_tf.modeling.exits import NEVER
from albert_tf.modeling.weights import load_keras, save_folder
from albert_tf.options.training import CompressOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example, pad_rows
from tests import toy
from tests.checks import random_model

TEXTS = ["", *toy.raw_sentences()[:24]]


def with_exits(tokenizer, name):
    """A random model, with a threshold at which the texts leave at different layers; and those layers."""
    labels = ("a", "b", "c") if TASKS[name].has_labels else ()
    card = Card(name, labels, 48, value_mean=3.0 * (not labels), value_scale=1.0 + (not labels), exit_threshold=NEVER)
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
    model, task, _ = with_exits(tokenizer, "classify")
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


@settings(max_examples=20)
@given(st.integers(0, 99), st.floats(1, 3), st.floats(0, 0.3))
def test_the_threshold_gives_the_speed_unless_too_many_answers_would_change(seed, speedup, most_changed):
    rng = np.random.default_rng(seed)
    certainty = rng.random((40, 5))
    agreement = np.pad(rng.random((40, 5)) < certainty**0.3, ((0, 0), (0, 1)), constant_values=True)
    trial = Trial(certainty, agreement, rng.integers(3, 30, 40))
    threshold = trial.threshold_for(speedup, most_changed)
    assert trial.changed(threshold) <= most_changed
    assert trial.speedup(trial.threshold_for(speedup, 1.0)) >= speedup
    assert threshold >= trial.threshold_for(speedup, 1.0)


def twelve_layers(tokenizer, folder, sharing):
    """What `compress` has read with no flag."""
    card = Card("classify", ("a", "b"), 48)
    save_folder(random_model(card, vocab_size=len(tokenizer), num_hidden_layers=12, sharing=sharing), tokenizer, folder)
    source, task = ModelFolder.open(folder), TASKS["classify"](tokenizer, card)
    examples = [Example(text, target="ab"[number % 2]) for number, text in enumerate(TEXTS[1:])]
    return Given(CompressOptions(folder, "rows.csv"), source, task, examples, [], [])


@pytest.mark.parametrize(
    ("sharing", "new_rows", "results", "tried"),
    [
        ("all", True, [(4, True)], [1]),
        ("all", True, [(4, False)], [1]),
        ("all", True, [(9, True), (7, True)], [1, 1.5]),
        ("all", True, [(9, True), (7, False), (9, True)], [1, 1.5, 1]),
        ("all", False, [(7, True)], [1.5]),
        ("none", True, [(7, False), (9, False)], [1.5, 1]),
    ],
)
def test_the_next_student_follows_from_the_layers_and_the_loss(tokenizer, tmp_path, sharing, new_rows, results, tried):
    read = twelve_layers(tokenizer, tmp_path, sharing)
    if new_rows:
        read = dataclasses.replace(read, eval_examples=[Example("a row that no model saw", target="a")])
    plans = [decide(read)]
    for layers, within in results:
        if shortfall(read, plans[-1], {"finished": True, "layers": layers, "within_max_drop": within}):
            plans.append(next_attempt(read, plans[-1]))
    assert [plan.pruning for plan in plans] == tried
    assert not shortfall(read, plans[0], {"finished": False, "layers": 12})


@pytest.mark.parametrize(
    ("sharing", "new_rows", "flags", "share"),
    [
        ("all", True, {}, 0.02),
        ("none", True, {}, 0.01),
        ("none", True, {"max_drop": 6}, 0.02),
        ("none", False, {}, 0.03),
        ("none", True, {"speedup": 4, "exits": True}, 1),
    ],
)
def test_exits_leave_part_of_the_allowed_loss_to_pruning_and_int8(tokenizer, tmp_path, sharing, new_rows, flags, share):
    read = dataclasses.replace(
        twelve_layers(tokenizer, tmp_path, sharing),
        options=CompressOptions(tmp_path, "rows.csv", **flags),
        eval_examples=[Example("a row that no model saw", target="a")] * new_rows,
    )
    assert most_changed_by_exits(read, decide(read), new_rows) == pytest.approx(share)


@pytest.mark.parametrize("sharing", ["all", "none"])
def test_a_given_speedup_never_needs_texts_to_stop_before_the_second_layer(tokenizer, tmp_path, sharing):
    plain = twelve_layers(tokenizer, tmp_path, sharing)
    for speedup in (1, 1.5, 4, 5, 6, 8, 20, 100):
        read = dataclasses.replace(plain, options=CompressOptions(tmp_path, "rows.csv", speedup=speedup, exits=True))
        pruning = decide(read).pruning
        layers = read.method(pruning).shape(reads_all=True).num_hidden_layers
        sure_from_second = Trial(np.arange(layers - 1)[None], np.ones((1, layers)), np.ones(1))
        assert pruning * sure_from_second.speedup(1) >= speedup - 1e-6
        assert speedup > 4 or pruning == max(speedup / 2, 1)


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
