"""A corpus as a sequence of chunks: a few million tokens at a time, from places all over its shards.

TensorFlow reaches an offset in a file only by reading up to it. So each shard is divided into runs, which are long
enough to be worth that cost. A visit reads several runs side by side, and takes one block from each of them for every
chunk. An epoch visits each run once.
"""

import math

import numpy as np
import tensorflow as tf

from albert_tf.data.draws import Draws
from albert_tf.data.shards import TokenStream

BLOCK = 1 << 16  # tokens, at most
LANES = 32  # runs that are read side by side
RUNS_PER_SHARD = 8  # in the largest shard, if the corpus has enough runs for every lane


class Chunks:
    def __init__(self, stream: TokenStream, least_tokens: int, seed: int) -> None:
        self.stream, self.seed = stream, seed
        lanes = max(LANES, math.ceil(least_tokens / BLOCK))
        longest_run = max(BLOCK, math.ceil(min(max(stream.sizes) / RUNS_PER_SHARD, len(stream) / lanes)))
        self.per_visit = math.ceil(longest_run / BLOCK)
        runs = []  # for each run: its shard, the tokens before it, its block size, and the tokens after it
        for shard, size in enumerate(stream.sizes):
            count = math.ceil(size / longest_run)
            block = size // max(count * self.per_visit, 1)
            run = block * self.per_visit
            runs += [(shard, index * run, block, size - (index + 1) * run) for index in range(count) if block]
        self.runs = np.array(runs, np.int64)
        self.lanes = math.ceil(len(runs) / math.ceil(len(runs) / lanes))  # so that an epoch is nearly whole visits
        self.mean_tokens = self.lanes * self.runs[:, 2].mean()

    def of_visit(self, visit: tf.Tensor) -> tf.data.Dataset:
        """Returns the chunks of one visit, as int32 ids with their sentence and document marks.

        The end of a block counts as the end of a document.
        """
        stream, count = self.stream, len(self.runs)
        end = np.array(stream.marks, stream.dtype).tobytes()

        def blocks(number: tf.Tensor) -> tf.data.Dataset:
            seed = Draws(self.seed, "runs", number // count).seed()
            run = tf.gather(self.runs, tf.random.experimental.index_shuffle(number % count, seed, count - 1))
            before, block, after = tf.unstack(run[1:] * stream.dtype.itemsize)
            return tf.data.FixedLengthRecordDataset(tf.gather(stream.paths, run[0]), block, before, after)

        def joined(parts: tf.Tensor) -> tf.Tensor:
            content = tf.strings.reduce_join(tf.concat([parts, [b""]], 0), separator=end)
            return tf.cast(tf.io.decode_raw(content, tf.uint16 if stream.dtype.itemsize == 2 else tf.int32), tf.int32)

        runs = tf.data.Dataset.range(visit * self.lanes, (visit + 1) * self.lanes)
        # The lanes are read in parallel, since each must first read up to its offset, which is slow in a bucket.
        lanes = runs.interleave(blocks, self.lanes, num_parallel_calls=self.lanes, deterministic=True)
        return lanes.batch(self.lanes).map(joined)
