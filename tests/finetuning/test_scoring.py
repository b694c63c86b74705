"""Calibration, thresholds, and which rows the printed score comes from."""

import json

import numpy as np
import pytest
import tensorflow as tf

import albert_tf
from albert_tf.finetuning.calibration import Calibration, Calibrator
from albert_tf.finetuning.scoring import by_others_thresholds
from albert_tf.fitting.frozen import States
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import random_inputs, random_model, read_file, weight_gap


def test_a_rare_label_pulls_harder_and_its_logit_still_settles_at_its_true_odds():
    model, wanted = random_model(Card("multilabel", ("a", "b"))), np.zeros((100, 2), "float32")
    wanted[:4] = 1
    batch = {"labels": wanted, "label_weights": np.array([1, 20], "float32")}

    def slopes(logit):
        logits = tf.Variable([logit, logit])
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.task_loss(logits + 0 * wanted, batch))
        return tape.gradient(loss, logits).numpy()

    np.testing.assert_allclose(slopes(float(np.log(4 / 96))), 0, atol=1e-3)
    assert slopes(-9.0)[1] < 15 * slopes(-9.0)[0] < 0


def test_calibrating_makes_a_sure_model_as_unsure_as_its_labels(trained, tmp_path):
    predictor = albert_tf.load(trained("classify"))
    task, model = predictor.definition, predictor.engine.model
    examples = read_file(toy.write_task("classify", tmp_path, seed=1))
    examples[::4] = [Example(e.text, target={"pos": "neg", "neg": "pos"}[e.target]) for e in examples[::4]]
    Calibration(3.0).fold_into(model)
    assert np.mean([answer["score"] for answer in predictor.run(examples)]) > 0.9
    calibrator = Calibrator(States(model, task))
    calibrator.calibration([calibrator.logits(examples[:150]), calibrator.logits(examples[150:])]).fold_into(model)
    answers = Predictor(task, KerasEngine(model, task)).run(examples)
    assert np.mean([answer["score"] for answer in answers]) == pytest.approx(0.75, abs=0.04)


def test_a_calibration_is_folded_into_the_head():
    model, inputs = random_model(Card("classify", ("a", "b"))), random_inputs()
    expected = 2 * model(inputs).numpy()
    Calibration(2.0).fold_into(model)
    np.testing.assert_allclose(model(inputs), expected, atol=1e-5)


def test_no_row_chooses_its_own_thresholds():
    task, gaps = TASKS["multilabel"](None, Card("multilabel", tuple("abcd"))), []
    for rng in map(np.random.default_rng, range(10)):
        scores = rng.random((30, 4)).astype("float32")
        examples = [
            Example(str(n), target=[x for x, s in zip("abcd", row, strict=True) if rng.random() < s])
            for n, row in enumerate(scores)
        ]
        answers = [{"scores": row} for row in scores]
        fitted = task.with_thresholds(task.scorer.best_thresholds(examples, answers))
        own = [fitted.decode(example, [], [answer]) for example, answer in zip(examples, answers, strict=True)]
        flattered, fair = (
            task.scorer.score(examples, x)["f1_micro"] for x in (own, by_others_thresholds(task, examples, answers))
        )
        gaps.append(flattered - fair)
    assert np.mean(gaps) > 0.01


@pytest.mark.slow
def test_the_folds_know_nothing_of_the_rows_that_the_saved_model_has_by_heart(pretrained, tmp_path):
    rng = np.random.default_rng(0)
    rows = [(f"{name} {thing}", str(rng.integers(2))) for name in toy.NAMES + toy.CITIES for thing in toy.THINGS]
    result = albert_tf.finetune(rows, start=pretrained, out=tmp_path, epochs=100, batch_size=32, learning_rate=2e-3)
    assert result["examples"] == len(rows) and result["accuracy"] < 0.7 and not result["learnt"]
    assert "3 folds" in result["scored_on"]
    predictor = albert_tf.load(tmp_path)
    assert predictor.evaluate(rows)["trained_on"] == len(rows) and predictor.score(read_file(rows))["accuracy"] > 0.9


@pytest.mark.slow
def test_cross_validation_leaves_the_encoder_as_it_is_without(pretrained, tmp_path):
    train, new = (toy.write_task("regress", tmp_path, 60, seed) for seed in (0, 1))
    options = {"task": "regress", "start": pretrained, "epochs": 2}
    assert "3 folds" in albert_tf.finetune(train, out=tmp_path / "folds", **options)["scored_on"]
    albert_tf.finetune(train, eval=new, out=tmp_path / "eval", **options)
    assert weight_gap(tmp_path / "folds", tmp_path / "eval") == 0


@pytest.mark.slow
def test_with_held_out_rows_the_score_and_the_thresholds_are_the_saved_models(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.finetuning.recipe.MOST_CROSS_VALIDATED", 0)
    train, run = toy.write_task("multilabel", tmp_path, 150), tmp_path / "run"
    result = albert_tf.finetune(train, task="multilabel", start=pretrained, out=run, epochs=1)
    predictor, examples = albert_tf.load(run), read_file(train, "multilabel")
    held_out = [examples[index] for index in json.loads((run / "plan.json").read_text())["held_out"]]
    assert result["scored_on"].startswith(f"{len(held_out)} held-out rows")
    thresholds = predictor.definition.scorer.best_thresholds(held_out, predictor.run_scored(held_out))
    np.testing.assert_allclose(predictor.definition.card.thresholds, thresholds, atol=1e-4)
