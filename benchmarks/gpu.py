"""The model on a GPU through Keras's JAX backend: against the CPU, in half precision, and beside transformers.

    KERAS_BACKEND=jax XLA_PYTHON_CLIENT_PREALLOCATE=false python -m benchmarks.gpu [MODEL]

This needs JAX, PyTorch and transformers, and no TensorFlow; it says nothing of TensorFlow's GPU path.
"""

import dataclasses
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from albert_tf.modeling.heads.pretrain import AlbertPretrainer
from albert_tf.modeling.objectives import Pretraining
from albert_tf.modeling.weights import load_into
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import BASE_MODEL
from albert_tf.training.optimizers import WarmupDecay
from benchmarks.batches import pretraining_batch
from benchmarks.jax_loop import JaxLoop
from benchmarks.peers.transformers_training import pretraining_step

BATCH, LENGTH, STEPS = 128, 128, 30


def pretrainer(folder: ModelFolder, policy: str) -> AlbertPretrainer:
    model = AlbertPretrainer(folder.config, folder.card, dtype=policy)
    load_into(model, folder)
    model.card = dataclasses.replace(folder.card, heads=("mlm", "sop"))
    return model


def tokens_per_second(step: Callable[[], Any]) -> float:
    for _ in range(3):
        float(step())
    began = time.perf_counter()
    for _ in range(STEPS):
        loss = step()
    float(loss)
    return STEPS * BATCH * LENGTH / (time.perf_counter() - began)


def main(model: str = BASE_MODEL) -> None:
    folder = ModelFolder.open(model)
    print(jax.devices("gpu")[0].device_kind)
    small, hidden = pretraining_batch(4, 64, folder.config.vocab_size), []
    for kind in ("cpu", "gpu"):
        with jax.default_device(jax.devices(kind)[0]), jax.default_matmul_precision("highest"):
            hidden.append(np.asarray(pretrainer(folder, "float32").backbone.encode(small)))
    print(f"float32 hidden states, largest difference from the CPU: {np.abs(hidden[0] - hidden[1]).max():.1e}")

    batch = pretraining_batch(BATCH, LENGTH, folder.config.vocab_size)
    on_device = jax.device_put(batch)
    for precision, scale in (("bfloat16", 1.0), ("float16", 256.0)):
        loop = JaxLoop(Pretraining(pretrainer(folder, f"mixed_{precision}")), WarmupDecay(1e-4, 10, 100), scale)
        steps = np.array([loop.step(on_device) for _ in range(20)])
        print(f"{precision}: 20 steps finite: {np.isfinite(steps).all()}; loss {steps[0, 0]:.2f} to {steps[-1, 0]:.2f}")
        ours = tokens_per_second(lambda loop=loop: loop.step(on_device)[0])  # type: ignore[misc]
        theirs = tokens_per_second(pretraining_step(folder.config.to_json(), batch, precision, "cuda"))
        print(f"{precision}: {ours:,.0f} tokens/s, transformers {theirs:,.0f}: {ours / theirs:.2f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
