"""Fits a sentence-order head on a frozen encoder. The released ALBERT, for example, ships without that head."""

import dataclasses
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

from albert_tf.core.errors import AlbertError, note
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.runtime.progress import Meter
from albert_tf.tasks.features import INPUTS, Arrays
from albert_tf.tasks.scoring.intervals import accuracy_interval

ORDER_HEAD_STEPS = 32


def fit_order_head(
    model: AlbertPretrainer, train: PretrainingBatches, steps: int, held_out: PretrainingBatches, pairs: int
) -> dict[str, Any]:
    """Fits the order head, and returns the run's result with the held-out accuracy.

    The pairs are whole, unmasked sentences, as the `order` task will see them. Each pair is encoded once, and the fit
    is convex.
    """
    train, held_out = (dataclasses.replace(each, mask_cap=0, whole_sentences=True) for each in (train, held_out))
    backbone, began = model.backbone, time.monotonic()
    pooled = tf.function(
        lambda x: backbone.pool(backbone.encode(x, positions=1)), reduce_retracing=True, autograph=False
    )

    def features(batches: Iterable[Arrays]) -> tuple[np.ndarray, np.ndarray]:
        vectors, labels = [], []
        for batch in batches:
            vectors.append(pooled({name: batch[name] for name in INPUTS}).numpy())
            labels.append(batch["swapped"])
            meter.advance(len(labels[-1]))
        return np.concatenate(vectors), np.concatenate(labels)

    meter = Meter("Encoding", steps * train.size + pairs)
    note(f"Encoding {steps * train.size:,} pairs to fit the order head on, and up to {pairs:,} to score it")
    with meter.shown():
        vectors, labels = features(train.dataset(0, steps, range(train.size)).as_numpy_iterator())
        new_vectors, new_labels = features(held_out.scored(pairs))
    if labels.min() == labels.max():
        raise AlbertError("too few pairs to fit the order head; raise --steps")
    fitted = LogisticRegression(C=0.03, max_iter=1000).fit(vectors, labels)
    model.order.kernel.assign(np.stack([-fitted.coef_[0], fitted.coef_[0]], 1) / 2)
    model.order.bias.assign(np.array([-1, 1]) * fitted.intercept_ / 2)
    accuracy = float(np.mean(model.order(new_vectors).numpy().argmax(1) == new_labels))
    return {
        "finished": True,
        "steps": steps,
        "minutes": round((time.monotonic() - began) / 60, 1),
        "examples": len(new_labels),
        "sop_accuracy": accuracy,
        "sop_interval": accuracy_interval(accuracy, len(new_labels)),
    }
