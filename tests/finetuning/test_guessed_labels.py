import numpy as np
import pytest

from albert_tf.finetuning.guessed_labels import with_guessed_labels
from albert_tf.fitting.linear import Classes


def rows_at(places, labels, width=2):
    return Classes(np.array(places, float), np.array(labels), np.ones(len(labels)), width)


def test_neighbours_overrule_an_unsure_head():
    rows = rows_at([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]], [0, 0, 0, 1, 1, 1])
    texts = np.array([[1, 1], [0.5, 0.5], [0, 2], [8, 8], [8.5, 8.5], [9, 7]])
    logits = np.array([[0, 0.5], [2, 0], [2, 0], [0.5, 0], [0, 2], [0, 2]])
    assert with_guessed_labels(rows, texts, logits).targets.tolist() == [0, 0, 0, 1, 1, 1] * 2


@pytest.mark.parametrize("seed", range(20))
def test_the_rows_stay_and_no_label_has_more_weight_from_guesses_than_from_rows(seed):
    rng = np.random.default_rng(seed)
    count, width, texts = rng.integers(2, 12), rng.integers(2, 6), rng.choice([1, 3, 200])
    rows = rows_at(rng.normal(size=(count, 4)), rng.integers(width, size=count), width)
    found = with_guessed_labels(rows, rng.normal(size=(texts, 4)), 3 * rng.normal(size=(texts, width)))
    assert len(found.features) == len(found.targets) == len(found.weights) == count + texts
    assert np.array_equal(found.targets[:count], rows.targets) and (found.weights[:count] == 1).all()
    guessed = np.bincount(found.targets[count:], found.weights[count:], width)
    assert (guessed <= np.bincount(rows.targets, minlength=width) + 1e-9).all()
