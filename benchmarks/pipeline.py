"""The pre-training input pipeline at length 512: its rate on one core and on two, its memory, and a seek.

python -m benchmarks.pipeline
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, median_seconds, memory_mb, real_data, row

BATCH, LENGTH, STEPS = 256, 512, 100
ROUNDS = 5  # of each setting in turn: the speed of a shared machine drifts
NEEDED = 8300  # rows a second, by eight GPUs at the rate that docs/scale.md assumes


def measured(corpus: str, shard: str, cores: int, with_peer: bool) -> list[float]:
    """Seconds to open and seek, rows a second, peak MB and, if asked, the rate of keras-hub's masker."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import tensorflow as tf

    from albert_tf.data.dataset import ENDLESS, step_dataset
    from albert_tf.data.pretraining import PretrainingBatches
    from albert_tf.data.shards import Corpus, TokenStream

    began, tokenizer = time.perf_counter(), Corpus(Path(corpus)).tokenizer
    stream = TokenStream([shard], [Path(shard).stat().st_size // 2], tokenizer)
    ours = iter(step_dataset(PretrainingBatches(stream, tokenizer, BATCH, LENGTH), 10**6, ENDLESS, range(1), 1))
    ids = next(ours)["ids"]
    opened = time.perf_counter() - began

    def rate(batches: tf.data.Iterator) -> float:
        return BATCH * STEPS / median_seconds(lambda: sum(len(next(batches)) for _ in range(STEPS)), 3, 0)

    figures = [opened, rate(ours), memory_mb()]
    if with_peer:
        import keras_hub

        masker = keras_hub.layers.MaskedLMMaskGenerator(len(tokenizer), 0.15, 4, 77, unselectable_token_ids=[0, 2, 3])
        figures.append(rate(iter(tf.data.Dataset.from_tensors(ids).repeat().map(masker))))
    return figures


def main() -> None:
    import albert_tf
    from albert_tf.hub import DEFAULT_MODEL
    from albert_tf.text.corpus import find_files
    from albert_tf.text.files import read_lines

    source = real_data("wikipedia")
    with tempfile.TemporaryDirectory() as scratch:
        corpus, shard = Path(scratch) / "corpus", Path(scratch) / "shard"
        albert_tf.prepare(source, corpus, start=DEFAULT_MODEL)
        ids = np.concatenate([np.fromfile(path, "<u2") for path in sorted(corpus.glob("*.train"))])
        text_bytes = sum(len(line.encode()) for file in find_files([source]) for line in read_lines(file))
        for size in (40, 400):
            np.resize(ids, round(len(ids) * size * 1e6 / text_bytes)).tofile(f"{shard}{size}")
        runs: dict[tuple[int, int], list[list[float]]] = {(40, 1): [], (40, 2): [], (400, 1): []}
        for _ in range(ROUNDS):
            for (size, cores), found in runs.items():
                found.append(apart("pipeline.measured", corpus, f"{shard}{size}", cores, (size, cores) == (40, 1)))
    row("MB of text, in one shard", "Cores", "Seek, s", "Rows a second", "Peak MB", "keras-hub's masker")
    for setting, found in runs.items():
        row(*setting, *np.median(found, axis=0))
    one, two = (np.array(runs[40, cores])[:, 1] for cores in (1, 2))
    print(f"Two cores over one: {np.median(two) / np.median(one):.2f}; in each round: {np.round(two / one, 2)}")
    print(f"Eight GPUs need {NEEDED:,} rows a second: {NEEDED / np.median(one):.1f} cores")


if __name__ == "__main__":
    main()
