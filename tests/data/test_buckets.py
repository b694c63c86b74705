import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from albert_tf.data.buckets import LengthBatches
from albert_tf.data.dataset import step_dataset
from albert_tf.tasks.features import PerToken, Row, Sample
from tests.checks import dataset_ops


def samples_of(lengths):
    return [Sample([Row([5] * length, length)], {"label": index}) for index, length in enumerate(lengths)]


@given(st.lists(st.integers(2, 99), min_size=1, max_size=200), st.integers(1, 9), st.booleans())
def test_each_epoch_has_every_sample_once(lengths, size, static):
    batches = LengthBatches(samples_of(lengths), size, 0, "few" if static else "any")
    epoch = [batches(batches.steps_per_epoch + step) for step in range(batches.steps_per_epoch)]
    seen = [(b["label"][i], b["mask"][i].sum()) for b in epoch for i in np.flatnonzero(b["weight"])]
    assert sorted(seen) == list(enumerate(lengths))
    assert not static or len({batch["ids"].shape for batch in epoch}) <= 4


def test_little_is_padding():
    batches = LengthBatches(samples_of(np.random.default_rng(0).geometric(0.1, 5000) + 2), 32, 0)
    masks = np.concatenate([batches(step)["mask"].ravel() for step in range(batches.steps_per_epoch)])
    assert masks.mean() > 0.88


def test_the_dataset_has_no_python_and_splits_each_batch_among_the_replicas():
    samples = [Sample([Row([5] * n, 2)], {"tags": PerToken(range(n)), "value": n / 2}) for n in range(2, 40)]
    batches = LengthBatches(samples, 6, 0)
    data = step_dataset(batches, 5, 20, range(1, 3), 3)
    assert not [op for op in dataset_ops(data) if "Py" in op or "Generator" in op]
    parts = list(data.as_numpy_iterator())
    assert len(parts) == 30
    for step, second, third in zip(range(5, 20), parts[0::2], parts[1::2], strict=True):
        for name, whole in batches(step).items():
            assert np.array_equal(whole[2:], np.concatenate([second[name], third[name]]))
        assert np.array_equal(second["tags"].max(1) + 1, 2 * second["value"])
    for_a_tpu = step_dataset(LengthBatches(samples, 6, 0, "one"), 0, 9, range(2), 2).element_spec
    assert all(spec.shape.is_fully_defined() for spec in for_a_tpu.values())
