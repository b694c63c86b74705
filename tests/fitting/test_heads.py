import numpy as np
import pytest
from scipy.special import softmax

from albert_tf.fitting import heads, splits
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.label_names import name_rows
from albert_tf.fitting.linear import Affine, Classes
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor, load
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import read_file


def noisy_classes(count, seed, classes=3, spread=1.5):
    rng = np.random.default_rng(seed)
    labels, centres = rng.integers(classes, size=count), np.random.default_rng(9).normal(size=(classes, 100)) / 10
    return rng.normal(size=(count, 100)) + spread * centres[labels], labels


def classes_of(features, labels, classes=3):
    return Classes(features, labels, np.ones(len(labels)), classes)


def test_out_of_fold_scores_are_as_sure_as_they_are_right():
    features, labels = noisy_classes(1000, 0)
    scores = softmax(classes_of(features, labels).out_of_fold(np.arange(1000) % 5), axis=1)
    assert scores.max(1).mean() == pytest.approx(np.mean(scores.argmax(1) == labels), abs=0.04)


def test_the_cross_validated_loss_has_not_seen_its_labels():
    (features, labels), folds = noisy_classes(300, 0), np.arange(300) % 5
    shuffled = np.random.default_rng(0).permutation(labels)
    assert classes_of(features, labels).relative_loss(folds) < 0.9
    assert classes_of(features, shuffled).relative_loss(folds) > 0.97


def test_a_class_with_one_row_or_none_is_no_obstacle():
    features, labels = noisy_classes(100, 0)
    labels[0] = 3
    outputs = classes_of(features, labels, 5).out_of_fold(np.arange(100) % 5)
    assert np.isfinite(outputs).all() and 4 not in outputs.argmax(1)


def test_hundreds_of_classes_get_a_good_head():
    head = classes_of(*noisy_classes(2000, 0, 400, spread=8), 400).fit()
    features, labels = noisy_classes(1000, 1, 400, spread=8)
    assert np.mean(head(features).argmax(1) == labels) > 0.9


def test_hundreds_of_easy_classes_leave_a_text_between_two_of_them_in_doubt():
    features, labels = noisy_classes(2000, 0, 200, spread=40)
    head = classes_of(features, labels, 200).fit()
    assert (head(features).argmax(1) == labels).all()
    assert np.median(softmax(head(0.55 * features[:100] + 0.45 * features[100:200]), axis=1).max(1)) < 0.9


def test_taking_out_the_background_changes_no_probability():
    rng = np.random.default_rng(0)
    head, features = Affine(rng.normal(size=(5, 4)), rng.normal(size=4)), rng.normal(size=(9, 5))
    logits = heads.without_background(head, TASKS["classify"](None, Card("classify", tuple("abc"))))(features)
    np.testing.assert_allclose(softmax(np.pad(logits, ((0, 0), (0, 1))), axis=1), softmax(head(features), axis=1))


def test_a_sample_of_a_large_file_has_rows_of_every_class(tokenizer, monkeypatch):
    monkeypatch.setattr(splits, "SAMPLE_TOKENS", 100)
    examples = [Example(f"film {n}", target=str(n % 300)) for n in range(3000)]
    sample = splits.probe_sample(TASKS["classify"](tokenizer, Card("classify")), examples, 0)
    assert len(sample) < 1600 and np.bincount([int(example.target) for example in sample]).min() == 5


@pytest.mark.parametrize("task", ["classify", "regress", "intent"])
def test_the_probe_of_a_frozen_encoder_answers_new_rows_through_the_models_own_layers(tmp_path, task):
    examples, new = (read_file(toy.write_task(task, tmp_path, 100, seed), task) for seed in (0, 1))
    mini = ModelFolder.open("mini")
    card = TASKS[task](mini.tokenizer(), Card(task, length=48)).reader.describe(examples)
    definition = TASKS[task](mini.tokenizer(), card).with_card(head_pooling="mean")
    encoder = FrozenEncoder.of(mini, definition)
    heads.fit_heads(encoder, [sample for example in examples for sample in definition.samples(example)])
    scores = Predictor(definition, KerasEngine(encoder.model, definition)).score(new)
    assert scores["pearson" if task == "regress" else definition.metric] > 0.85


def test_long_documents_are_probed_within_a_budget_of_tokens(trained, pretrained, monkeypatch):
    monkeypatch.setattr(heads, "MOST_TOKENS", 500)
    examples = [Example(f"{name} went to Oslo on day {'1 2 3 ' * 300}", target=[("PER", 0, 4)]) for name in toy.NAMES]
    task, read = load(trained("tag")).definition, []
    encoder = FrozenEncoder.of(ModelFolder.open(pretrained), task)
    monkeypatch.setattr(encoder, "_read", lambda samples, own=encoder._read: read.extend(samples) or own(samples))
    heads.fit_heads(encoder, [sample for example in examples for sample in task.samples(example)])
    assert 400 < sum(len(sample.rows[0].ids) for sample in read) <= 500


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("card_arrival,GetWeather,top-up,7", ["card arrival", "Get Weather", "top up"]),
        ("LABEL_0,LABEL_1,LABEL_2", []),
        ("spam,ham", []),
    ],
)
def test_names_that_are_words_become_rows(labels, expected):
    task = TASKS["classify"](None, Card("classify", tuple(labels.split(","))))
    assert [row.text for row in name_rows(task, [Example("a row", target=x) for x in task.card.labels] * 2)] == expected
