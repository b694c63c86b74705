import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

from albert_tf.finetuning import calibration, linear
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.finetuning.targets import START_GAIN
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, load
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tables.columns import Columns
from albert_tf.tasks.features import pad_rows
from tests import toy
from tests.checks import quick_for, random_inputs, random_model


def noisy_classes(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    return rng.normal(size=(count, 100)) + 1.5 * np.eye(3, 100)[labels], labels


def test_the_head_is_as_sure_of_new_rows_as_it_is_right():
    fitted = linear.fit_classes(*noisy_classes(300, 0), np.arange(300) % 5, 3)
    features, labels = noisy_classes(5000, 1)
    scores = softmax(fitted.head(features), axis=1)
    assert scores.max(1).mean() == pytest.approx(np.mean(scores.argmax(1) == labels), abs=0.06) and fitted.loss < 0.9


def test_cross_validated_outputs_have_not_seen_their_labels():
    features, labels = noisy_classes(100, 0)
    shuffled = np.random.default_rng(0).permutation(labels)
    fitted = linear.fit_classes(features, shuffled, np.arange(100) % 5, 3)
    assert np.mean(fitted.outputs.argmax(1) == shuffled) < 0.45 and fitted.loss > 0.97


def test_a_class_with_one_row_or_none_is_no_obstacle():
    features, labels = noisy_classes(100, 0)
    labels[0] = 3
    fitted = linear.fit_classes(features, labels, np.arange(100) % 5, 5)
    assert np.isfinite(fitted.outputs).all() and 4 not in fitted.head(features).argmax(1)


@pytest.mark.parametrize("task", quick_for(["classify", "regress", "tag"]))
def test_the_model_starts_with_the_probes_answers(trained, pretrained, tmp_path, task):
    definition = load(trained(task)).definition
    examples = list(definition.reader.read(toy.write_task(task, tmp_path, 60), Columns()))
    encoder = FrozenEncoder(ModelFolder.open(pretrained), definition, "float32")
    probe, card = encoder.probe(examples, 0), definition.card
    probe.start(encoder.model)
    expected = probe.fitted_outputs[7] * (START_GAIN if card.labels else card.value_scale) + card.value_mean
    logits = encoder.model(pad_rows(definition.rows(examples[7])))
    np.testing.assert_allclose(np.reshape(logits, expected.shape), expected, atol=5e-3)


def test_calibrating_makes_a_sure_model_as_unsure_as_its_labels(trained, tmp_path):
    predictor = load(trained("classify"))
    task, model = predictor.definition, predictor.engine.model
    rows = toy.write_task("classify", tmp_path, seed=1).read_text().splitlines()
    rows[1::4] = [row[:-3] + {"pos": "neg", "neg": "pos"}[row[-3:]] for row in rows[1::4]]
    (tmp_path / "noisy.csv").write_text("\n".join(rows))
    examples = list(task.reader.read(tmp_path / "noisy.csv", Columns()))
    for weight in model.classifier.weights:
        weight.assign(3 * weight.numpy())
    assert np.mean([answer["score"] for answer in predictor.run(examples)]) > 0.9
    calibration.calibrate_on(model, task, examples)
    answers = Predictor(task, KerasEngine(model, task)).run(examples)
    assert np.mean([answer["score"] for answer in answers]) == pytest.approx(0.75, abs=0.04)


def test_leaning_finds_more_of_a_rare_class_at_about_the_same_accuracy():
    rng = np.random.default_rng(0)
    labels = (rng.random(20_000) < 0.1).astype(int)
    evidence = 1.5 * rng.normal(1.5 * labels - 0.75) + np.log(1 / 9)  # the true log odds
    logits = np.stack([0 * evidence, evidence], axis=1)
    plain, leaning = logits.argmax(1), linear.lean_to_rare(logits, labels)(logits).argmax(1)
    assert f1_score(labels, leaning) > f1_score(labels, plain) + 0.08
    assert np.mean(leaning == labels) > np.mean(plain == labels) - 0.03
    assert linear.lean_to_rare(logits, np.arange(20_000) % 2) is None


def test_the_lean_is_folded_into_the_head():
    model, inputs = random_model(Card("classify", ("a", "b"))), random_inputs()
    lean = linear.Affine(2 * np.eye(2), np.array([0.0, 1.0]))
    expected = lean(model(inputs).numpy())
    calibration.fold_into_head(model, lean)
    np.testing.assert_allclose(model(inputs), expected, atol=1e-5)
