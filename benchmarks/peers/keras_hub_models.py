"""keras-hub's training steps and its LiteRT export."""

from typing import Any

import keras
import keras_hub
import tensorflow as tf

import albert_tf
from benchmarks.batches import Arrays, tokens_per_second, workload

NAMES = {"ids": "token_ids", "mask": "padding_mask", "segment_ids": "segment_ids", "positions": "mask_positions"}


def speed(kind: str, config: dict[str, Any], precision: str, xla: bool) -> float:
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    backbone = albert_tf.to_keras_nlp(albert_tf.AlbertBackbone(albert_tf.AlbertConfig.from_json(config)))
    if kind == "pretrain":
        model = keras_hub.models.AlbertMaskedLM(backbone)
    else:
        model = keras_hub.models.AlbertTextClassifier(backbone, num_classes=2)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer=keras.optimizers.AdamW(1e-5, global_clipnorm=1.0), loss=loss, jit_compile=xla)

    def step(batch: Arrays) -> None:
        inputs = {theirs: batch[ours] for ours, theirs in NAMES.items() if ours in batch}
        model.train_on_batch(inputs, batch["words" if kind == "pretrain" else "label"])

    return tokens_per_second(step, workload(kind, config["vocab_size"], None))


def export_int8(folder: str, path: str) -> None:
    ours = albert_tf.load_keras(folder)
    model = keras_hub.models.AlbertTextClassifier(albert_tf.to_keras_nlp(ours.backbone), len(ours.card.labels))
    model.output_dense.set_weights(ours.classifier.get_weights())
    model.export(path, format="litert", optimizations=[tf.lite.Optimize.DEFAULT])
