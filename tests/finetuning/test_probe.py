import numpy as np
import pytest
from scipy.special import softmax

from albert_tf.finetuning import probe as probing
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.linear import START_GAIN, Classes
from albert_tf.runtime.predictor import load
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.features import Example, pad_rows
from tests import toy
from tests.checks import quick_for, read_file


def noisy_classes(count, seed, classes=3, spread=1.5):
    rng = np.random.default_rng(seed)
    labels, centres = rng.integers(classes, size=count), np.random.default_rng(9).normal(size=(classes, 100)) / 10
    return rng.normal(size=(count, 100)) + spread * centres[labels], labels


def cross_validate(features, labels, classes=3):
    return Classes(features, labels, np.ones(len(labels)), classes).cross_validate(np.arange(len(labels)) % 5)


def test_the_head_is_as_sure_of_new_rows_as_it_is_right():
    head, loss, p_value = cross_validate(*noisy_classes(300, 0))
    features, labels = noisy_classes(5000, 1)
    scores = softmax(head(features) / START_GAIN, axis=1)
    assert scores.max(1).mean() == pytest.approx(np.mean(scores.argmax(1) == labels), abs=0.06)
    assert loss < 0.9 and p_value < 0.005


def test_the_cross_validated_loss_has_not_seen_its_labels():
    features, labels = noisy_classes(100, 0)
    _, loss, p_value = cross_validate(features, np.random.default_rng(0).permutation(labels))
    assert loss > 0.97 and p_value > 0.05


def test_a_class_with_one_row_or_none_is_no_obstacle():
    features, labels = noisy_classes(100, 0)
    labels[0] = 3
    outputs = cross_validate(features, labels, 5)[0](features)
    assert np.isfinite(outputs).all() and 4 not in outputs.argmax(1)


def test_hundreds_of_classes_get_a_good_head():
    head = cross_validate(*noisy_classes(2000, 0, 400, spread=8), 400)[0]
    features, labels = noisy_classes(1000, 1, 400, spread=8)
    assert np.mean(head(features).argmax(1) == labels) > 0.9


def test_hundreds_of_easy_classes_leave_a_text_between_two_of_them_in_doubt():
    features, labels = noisy_classes(2000, 0, 200, spread=40)
    head = Classes(features, labels, np.ones(len(labels)), 200).refit()
    assert (head(features).argmax(1) == labels).all()
    assert np.median(softmax(head(0.55 * features[:100] + 0.45 * features[100:200]), axis=1).max(1)) < 0.9


def test_a_sample_of_a_large_file_has_rows_of_every_class(trained, monkeypatch):
    monkeypatch.setattr(probing, "TRIAL_TOKENS", 100)
    examples = [Example(f"film {n}", target=str(n % 300)) for n in range(3000)]
    sample = probing.trial_sample(load(trained("classify")).definition, examples, 0)
    assert len(sample) < 1600 and np.bincount([int(example.target) for example in sample]).min() == 5


@pytest.mark.parametrize("task", quick_for(["classify", "regress", "tag"]))
def test_the_model_starts_with_the_probes_answers(trained, pretrained, tmp_path, task):
    definition, examples = load(trained(task)).definition, read_file(toy.write_task(task, tmp_path, 60), task)
    encoder = FrozenEncoder.of(ModelFolder.open(pretrained), definition, examples, 0, "float32")
    probe, card, inputs = encoder.probe(), definition.card, pad_rows(definition.rows(examples[7]))
    probe.write_into(encoder.model)
    states = encoder.model.backbone(inputs)["sequence"][0, : None if definition.per_token else 1]
    features = np.tanh(probe.pooler(np.asarray(states))) if probe.pooler else np.asarray(states)
    expected = probe.head(features) * card.value_scale + card.value_mean
    np.testing.assert_allclose(np.reshape(encoder.model(inputs), expected.shape), expected, atol=5e-3)


def test_long_documents_are_probed_within_a_budget_of_tokens(trained, pretrained, monkeypatch):
    monkeypatch.setattr(probing, "MOST_POSITIONS", 500)
    examples = [Example(f"{name} went to Oslo on day {'1 2 3 ' * 300}", target=[("PER", 0, 4)]) for name in toy.NAMES]
    encoder = FrozenEncoder.of(ModelFolder.open(pretrained), load(trained("tag")).definition, examples, 0, "float32")
    read = []
    monkeypatch.setattr(encoder, "_read", lambda samples, own=encoder._read: read.extend(samples) or own(samples))
    encoder.probe()
    assert 400 < sum(len(sample.rows[0].ids) for sample in read) <= 500
