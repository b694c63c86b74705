import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from albert_tf.compression.augmentation import augment
from albert_tf.tasks.features import Sample, make_row
from tests.checks import SPECIAL

WORDS = np.random.default_rng(0).normal(size=(60, 8))
tokens = st.lists(st.integers(1, 59), max_size=12)


def frame(row):
    return row.segment_b_start, tuple(min(token, 5) for token in row.ids)


@given(st.lists(st.tuples(tokens, st.none() | tokens), min_size=1, max_size=5), st.integers(0, 9))
def test_only_words_change_and_a_seed_repeats(texts, seed):
    samples = [Sample([make_row(SPECIAL, first, second, 32)]) for first, second in texts]
    varied = augment(samples, WORDS, SPECIAL, 3, seed)
    assert varied == augment(samples, WORDS, SPECIAL, 3, seed)
    assert samples == [Sample([make_row(SPECIAL, first, second, 32)]) for first, second in texts]
    assert {frame(sample.rows[0]) for sample in varied} <= {frame(sample.rows[0]) for sample in samples}
    assert all(token < len(WORDS) for sample in varied for token in sample.rows[0].ids)


def test_the_amount_counts_tokens_and_new_words_are_near_the_old():
    words = WORDS + 100 * np.eye(8)[np.arange(60) // 20]  # three clusters of twenty
    samples = [Sample([make_row(SPECIAL, [25] * size, None, 64)]) for size in (3, 40) * 200]
    assert augment(samples, words, SPECIAL, 0, 0) == []
    ids = np.concatenate([sample.rows[0].ids for sample in augment(samples, words, SPECIAL, 2, 0)])
    assert abs(len(ids) / (200 * 47) - 2) < 0.1
    new = ids[(ids >= 5) & (ids != 25)]
    assert 0.1 < len(new) / len(ids) < 0.25 and set(new // 20) == {1}
