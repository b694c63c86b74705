"""The tf.data pipeline over any source whose batch is a function of the step."""

from collections.abc import Callable

import tensorflow as tf

from albert_tf.tasks.features import Arrays

Batches = Callable[[int, int, int], Arrays]  # (step, this replica, replicas) to its part of the batch


def step_dataset(batches: Batches, start: int, stop: int, parts: range, replicas: int) -> tf.data.Dataset:
    """For each step from `start`, the batch of each replica in `parts`. Seeking costs nothing."""
    example = batches(start, parts[0], replicas)
    names, dtypes = list(example), [array.dtype for array in example.values()]
    length = example["ids"].shape[-1]
    fixed = getattr(batches, "fixed_length", False)

    def make(index: int) -> list:
        step, part = divmod(int(index), len(parts))
        batch = batches(step, parts[part], replicas)
        return [batch[name] for name in names]

    def element(index: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = dict(zip(names, tf.numpy_function(make, [index], dtypes, stateful=False), strict=True))
        for name, tensor in batch.items():
            size, *rest = example[name].shape
            tensor.set_shape([size, *(None if n == length and not fixed else n for n in rest)])
        return batch

    indices = tf.data.Dataset.range(start * len(parts), stop * len(parts))
    return indices.map(tf.autograph.experimental.do_not_convert(element)).prefetch(2 * len(parts))
