"""The pre-training input pipeline at length 512: its rate on one core and on two, its memory, and a seek.

python -m benchmarks.pipeline
"""

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measure import memory_mb, real_data, row

BATCH, LENGTH, STEPS = 256, 512, 100
PREFETCHED = 5  # batches that may be ready when a turn begins, and so are not timed
ROUNDS = 20  # of short turns: on a shared machine, a core's speed changes by half within seconds
NEEDED = 8300  # rows a second, by eight GPUs at the rate that docs/scale.md assumes
CONTENDERS = (("ours", 40, 1), ("ours", 40, 2), ("ours", 400, 1), ("keras-hub", 40, 1))  # with MB of text, and cores

batches: Iterator[object]  # of the contender whose process this is


def start(corpus: Path, shard: Path, name: str, cores: int) -> float:
    """Returns the seconds to open the shard and seek."""
    global batches
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import tensorflow as tf

    from albert_tf.data.dataset import ENDLESS, step_dataset, without_autotuning
    from albert_tf.data.pretraining import PretrainingBatches
    from albert_tf.data.shards import Corpus, TokenStream

    began, tokenizer = time.perf_counter(), Corpus(corpus).tokenizer
    stream = TokenStream([str(shard)], [shard.stat().st_size // 2], tokenizer)
    ours = iter(step_dataset(PretrainingBatches(stream, tokenizer, BATCH, LENGTH), 10**6, ENDLESS, range(1), 1))
    batches, ids = ours, next(ours)["ids"]
    opened = time.perf_counter() - began
    if name == "keras-hub":
        import keras_hub

        masker = keras_hub.layers.MaskedLMMaskGenerator(len(tokenizer), 0.15, 4, 77, unselectable_token_ids=[0, 2, 3])
        masked = tf.data.Dataset.from_tensors(ids).repeat().map(masker)
        batches = iter(without_autotuning(masked))  # or it would fill a buffer during the others' turns
    return opened


def turn() -> float:
    """Rows a second."""
    for _ in range(PREFETCHED):
        next(batches)
    began = time.perf_counter()
    for _ in range(STEPS):
        next(batches)
    rate = BATCH * STEPS / (time.perf_counter() - began)
    time.sleep(0.3)  # prefetching ends before another's turn
    return rate


def write_shards(scratch: Path) -> None:
    import albert_tf
    from albert_tf.storage.hub import BASE_MODEL
    from albert_tf.text.corpus import find_files
    from albert_tf.text.files import read_lines

    source = real_data("wikipedia")
    albert_tf.prepare(source, scratch / "corpus", start=BASE_MODEL)
    ids = np.concatenate([np.fromfile(path, "<u2") for path in sorted(scratch.glob("corpus/*.train"))])
    text_bytes = sum(len(line.encode()) for file in find_files([source]) for line in read_lines(file))
    for size in {size for _, size, _ in CONTENDERS}:
        np.resize(ids, round(len(ids) * size * 1e6 / text_bytes)).tofile(scratch / str(size))


def main() -> None:
    with contextlib.ExitStack() as stack:
        scratch, spawn = Path(stack.enter_context(tempfile.TemporaryDirectory())), multiprocessing.get_context("spawn")
        write_shards(scratch)
        processes = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in CONTENDERS]
        seeks = [
            process.submit(start, scratch / "corpus", scratch / str(size), name, cores).result()
            for process, (name, size, cores) in zip(processes, CONTENDERS, strict=True)
        ]
        rates = np.array([[process.submit(turn).result() for process in processes] for _ in range(ROUNDS)])
        peaks = [process.submit(memory_mb).result() for process in processes]
    one, two, _, peer = medians = np.median(rates, axis=0)
    row("Pipeline", "MB of text, in one shard", "Cores", "Seek, s", "Rows a second", "Peak MB")
    for contender, *figures in zip(CONTENDERS[:-1], seeks, medians, peaks, strict=False):
        row(*contender, *figures)
    low, high = np.percentile(rates[:, 1] / rates[:, 0], [25, 75])
    print(f"Two cores over one: {two / one:.2f}; the middle half of the rounds gave {low:.2f} to {high:.2f}")
    print(f"One core over keras-hub's masker ({peer:,.0f} rows a second): {one / peer:.2f}")
    print(f"Eight GPUs need {NEEDED:,} rows a second: {NEEDED / one:.1f} cores")


if __name__ == "__main__":
    main()
