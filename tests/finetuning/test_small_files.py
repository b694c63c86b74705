"""What each default for a small file does."""

import json

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import f1_score

import albert_tf
from albert_tf.finetuning.calibration import Calibration, calibrate, rare_class_shift
from albert_tf.finetuning.finish import by_others_thresholds
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.modeling.objectives import Finetuning
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import SPECIAL, random_inputs, random_model, read_file


def test_token_dropout_hides_its_share_of_the_words_and_no_special_token():
    ids = np.tile([SPECIAL.cls, *range(10, 58), SPECIAL.sep], (100, 1, 1)).astype("int32")
    objective = Finetuning(random_model(Card("classify", ("a", "b"))), 0.0, 0.1, SPECIAL)
    batch = {"ids": ids, "mask": ids * 0 + 1, "segment_ids": ids * 0}
    mask = np.asarray(objective.inputs(batch, tf.constant([1, 2]))["mask"])
    assert mask[:, [0, -1]].all() and mask[:, 1:-1].mean() == pytest.approx(0.9, abs=0.02)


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
    calibrate(model, task, examples, None).fold_into(model)
    answers = Predictor(task, KerasEngine(model, task)).run(examples)
    assert np.mean([answer["score"] for answer in answers]) == pytest.approx(0.75, abs=0.04)


def test_favouring_finds_more_of_a_rare_class_at_about_the_same_accuracy():
    rng = np.random.default_rng(0)
    labels = (rng.random(20_000) < 0.1).astype(int)
    evidence = 1.5 * rng.normal(1.5 * labels - 0.75) + np.log(1 / 9)  # the true log odds
    logits = np.stack([0 * evidence, evidence], axis=1)
    plain, favouring = logits.argmax(1), (logits + rare_class_shift([180, 20])).argmax(1)
    assert f1_score(labels, favouring) > f1_score(labels, plain) + 0.08
    assert np.mean(favouring == labels) > np.mean(plain == labels) - 0.03
    assert rare_class_shift([100, 90]) is None


def test_a_calibration_is_folded_into_the_head():
    model, inputs = random_model(Card("classify", ("a", "b"))), random_inputs()
    expected = 2 * model(inputs).numpy() + [0, 1]
    Calibration(2.0, np.array([0.0, 1.0])).fold_into(model)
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
def test_the_saved_head_is_fitted_to_all_rows_and_the_score_is_from_before_that(pretrained, tmp_path):
    """Labels that can only be learnt by heart."""
    rng = np.random.default_rng(0)
    rows = [(f"{name} {thing}", str(rng.integers(2))) for name in toy.NAMES + toy.CITIES for thing in toy.THINGS]
    result = albert_tf.finetune(rows, start=pretrained, out=tmp_path, epochs=100, learning_rate=2e-3)
    assert result["accuracy"] < 0.8 and not result["learnt"] and "fitted again, on all rows" in result["scored_on"]
    predictor, examples = albert_tf.load(tmp_path), read_file(rows)
    assert predictor.evaluate(rows)["trained_on"] == len(rows)

    model, plan = predictor.engine.model, json.loads((tmp_path / "plan.json").read_text())
    saved, encoder = (
        model.classifier.kernel.numpy().ravel(),
        FrozenEncoder(model, "", predictor.definition, examples, 0),
    )
    likeness = []
    for fitted in (examples, [examples[index] for index in plan["trained"]]):
        encoder.refit(fitted, balanced=False).write_into(encoder.model)
        likeness.append(np.corrcoef(saved, model.classifier.kernel.numpy().ravel())[0, 1])
    assert likeness[0] > 0.999 > 0.99 > likeness[1]
    assert predictor.score([examples[index] for index in plan["held_out"]])["accuracy"] == result["accuracy"]
