"""Training speed beside keras-hub and transformers, all at one precision.

python -m benchmarks.training finetune|pretrain|keras [PRECISION]
"""

import sys
from typing import Any

import numpy as np

from albert_tf import AlbertConfig
from albert_tf.data.buckets import LengthBatches
from albert_tf.schema.card import Card
from albert_tf.storage.hub import BASE_MODEL, locate
from albert_tf.tables.columns import Columns
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import INPUTS
from albert_tf.text.loading import open_tokenizer
from benchmarks.batches import Arrays, spread, tokens_per_second, workload
from benchmarks.measure import apart, median_seconds, real_data, row

BATCH = 32
TURNS = 3  # of each contender beside stock `fit`, since one turn differs from the next by a tenth


def our_step(kind: str, config: AlbertConfig, precision: str, recompute: bool = False) -> Any:
    """The step that `fit` runs."""
    import tensorflow as tf

    from albert_tf.modeling.heads import new_model
    from albert_tf.modeling.objectives import Finetuning, Pretraining
    from albert_tf.options.shared import Execution
    from albert_tf.training.execution import Devices
    from albert_tf.training.optimizers import AlbertOptimizer
    from albert_tf.training.step import Trainer

    devices = Devices(Execution(precision=precision, recompute=recompute))
    model = new_model(config, Card(kind, ("0", "1")), devices.policy(config))
    trainer = Trainer((Pretraining if kind == "pretrain" else Finetuning)(model), AlbertOptimizer(1e-5), devices, 0)
    trainer.make_train_function()
    run = tf.function(trainer.train_step, reduce_retracing=True, autograph=False)

    def step(batch: Arrays) -> float:
        if kind != "pretrain":
            batch = {name: x[:, None] if x.ndim == 2 else x for name, x in batch.items()}
            batch["weight"] = np.ones(len(batch["ids"]), np.float32)
        return float(run(batch, tf.constant(1.0), tf.constant(0.0))["loss"])

    return step


def speed(kind: str, config: dict[str, Any], precision: str, plan: Any = None) -> float:
    step = our_step(kind, AlbertConfig.from_json(config), precision)
    return tokens_per_second(step, workload(kind, config["vocab_size"], plan))


def stock_speed(config: dict[str, Any], precision: str) -> float:
    """That of Keras's own step, on a task's model that was compiled with no arguments."""
    from albert_tf.modeling.heads import new_model

    dtype = precision if precision == "float32" else f"mixed_{precision}"
    model = new_model(AlbertConfig.from_json(config), Card("classify", ("0", "1")), dtype)
    model.compile()

    def step(batch: Arrays) -> Any:
        return model.train_on_batch({name: batch[name] for name in INPUTS}, batch["label"])

    return tokens_per_second(step, workload("classify", config["vocab_size"], None))


def _stock_fit(precision: str) -> None:
    for preset in ("mini", "base"):
        config = AlbertConfig.preset(preset).to_json()
        contenders: list[tuple[Any, ...]] = [
            ("training.stock_speed", config, precision),
            ("training.speed", "classify", config, precision),
            ("peers.keras_hub_models.speed", "classify", config, precision, False),
        ]
        stock, *peers = np.median([[apart(*each) for each in contenders] for _ in range(TURNS)], axis=0).tolist()
        for name, theirs in zip(("our finetune", "keras-hub"), peers, strict=True):
            row(f"stock fit, {preset}", name, stock, theirs, stock / theirs)


def matmul_peak(precision: str) -> float:
    import tensorflow as tf

    x = tf.cast(tf.random.normal((2048, 2048)), precision)
    return 2 * 2048**3 / median_seconds(lambda: tf.matmul(x, x), 9)


def _beside_peers(kind: str, preset: str, precision: str) -> float:
    config = AlbertConfig.preset(preset).to_json()
    ours = apart("training.speed", kind, config, precision)
    peers = {"transformers": apart("peers.transformers_training.speed", kind, config, precision)}
    for xla in (False, True) if preset == "base" else ():
        peers["keras-hub" + ", XLA" * xla] = apart("peers.keras_hub_models.speed", kind, config, precision, xla)
    for name, theirs in peers.items():
        row(f"{kind}, {preset}", name, ours, theirs, ours / theirs)
    return ours


def _on_real_rows(precision: str) -> None:
    task = Classify(open_tokenizer(locate(BASE_MODEL, weights=False)), Card("classify", ("0", "1"), 128))
    samples = [
        task.samples(example)[0] for example in task.reader.read(real_data("glue/SST-2/train.tsv.gz"), Columns())
    ]
    rows, batches = [sample.rows[0].ids for sample in samples], LengthBatches(samples, BATCH, 0)
    plan = [[rows[index] for index in batches.members(step)] for step in range(batches.steps_per_epoch)]
    config = AlbertConfig.preset("base").to_json()
    ours = apart("training.speed", "classify", config, precision, spread(plan))
    for grouped, name in enumerate(("shuffled", "grouped by length")):
        theirs = apart("peers.transformers_training.speed_on_rows", config, precision, rows, BATCH, grouped)
        row("SST-2 rows, base", f"transformers, {name}", ours, theirs, ours / theirs)


def main(job: str, precision: str = "bfloat16") -> None:
    row("Work", "Peer", "Ours, tokens/s", "Theirs", "Ratio")
    if job == "keras":
        _stock_fit(precision)
        return
    if job == "finetune":
        _beside_peers("classify", "base", precision)
        _on_real_rows(precision)
        return
    peak = apart("training.matmul_peak", precision)
    for preset in ("small", "base"):
        config, rate = AlbertConfig.preset(preset), _beside_peers("pretrain", preset, precision)
        hidden, passes = config.hidden_size, config.num_hidden_layers
        # Only what is done: the last pass and the output layer run on about 15% of the tokens.
        skipped = 0.85 * (config.flops_per_token(128) / passes - 4 * hidden * hidden)
        flops = 3 * (config.flops_per_token(128) - skipped + 0.15 * 2 * config.embedding_size * config.vocab_size)
        print(
            f"{preset}: {rate * flops / 1e9:.0f} GFLOPS, {rate * flops / peak:.0%} of a {peak / 1e9:.0f} GFLOPS matmul"
        )
    bert = apart("training.speed", "pretrain", AlbertConfig.preset("bert-base").to_json(), precision)
    row("pretrain, base", "our own bert-base", rate, bert, rate / bert)


if __name__ == "__main__":
    main(*sys.argv[1:])
