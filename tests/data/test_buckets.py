import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from albert_tf.data.buckets import LengthBatches
from albert_tf.tasks.features import Row, Sample


def samples_of(lengths):
    return [Sample([Row([5] * length, length)], {"label": index}) for index, length in enumerate(lengths)]


@given(st.lists(st.integers(2, 99), min_size=1, max_size=200), st.integers(1, 9), st.booleans())
def test_each_epoch_has_every_sample_once(lengths, size, static):
    batches = LengthBatches(samples_of(lengths), size, 0, static)
    epoch = [batches(batches.steps_per_epoch + step) for step in range(batches.steps_per_epoch)]
    seen = [(b["label"][i], b["mask"][i].sum()) for b in epoch for i in np.flatnonzero(b["weight"])]
    assert sorted(seen) == list(enumerate(lengths))
    assert not static or len({batch["ids"].shape for batch in epoch}) <= 4


def test_little_is_padding():
    batches = LengthBatches(samples_of(np.random.default_rng(0).geometric(0.1, 5000) + 2), 32, 0)
    masks = np.concatenate([batches(step)["mask"].ravel() for step in range(batches.steps_per_epoch)])
    assert masks.mean() > 0.88
