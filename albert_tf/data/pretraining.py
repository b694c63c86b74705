"""Pre-training batches, in TensorFlow ops alone. Each is a function of the seed and its step."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import tensorflow as tf

from albert_tf.data.chunks import Chunks
from albert_tf.data.dataset import ENDLESS, Batch, without_autograph, without_autotuning
from albert_tf.data.draws import Draws
from albert_tf.data.masking import Masking, masked_rows
from albert_tf.data.pairs import Segment, Text, consecutive_segments, find_sentences, fit_pair
from albert_tf.data.shards import TokenStream
from albert_tf.tasks.features import Arrays
from albert_tf.text.tokenizer import Tokenizer

SHORT_ROWS = 0.1
SCORED_BATCH, SCORED_SEED = 20, 1
LARGEST_GROUP = 128  # rows that are made at once
CHUNKS_AHEAD = 8  # each is 8 MB; training uses them while the next visit opens its files


@dataclass(frozen=True)
class PretrainingBatches:
    stream: TokenStream
    tokenizer: Tokenizer
    size: int
    length: int
    seed: int = 0
    mask_cap: int | None = None  # 0 masks nothing
    sentence_task: str = "sop"
    whole_sentences: bool = False  # fill half of the row, so that few pairs need trimming

    @functools.cached_property
    def _chunks(self) -> Chunks:
        return Chunks(self.stream, self.size * self.length, self.seed)

    @property
    def _steps_per_chunk(self) -> int:
        return max(round(self._chunks.mean_tokens / self.length / self.size), 1)

    @without_autograph
    def dataset(self, start: int, stop: int, rows: range) -> tf.data.Dataset:
        """Returns the given `rows` of each step's batch.

        Rows are made in groups that depend only on the batch size, so they are the same however the batch is split.
        """
        size = max(count for count in range(1, LARGEST_GROUP + 1) if self.size % count == 0)
        needed, steps = range(rows.start // size, -(-rows.stop // size)), self._steps_per_chunk

        def groups_of(chunk_number: tf.Tensor, text: Text, positions: tf.Tensor) -> tf.data.Dataset:
            def group(index: tf.Tensor) -> tuple[Text, tf.Tensor, tf.Tensor]:
                number = index // len(needed) * (self.size // size) + needed.start + index % len(needed)
                by_group = tf.reshape(positions, [steps * self.size // size, size])
                return text, by_group[number % by_group.shape[0]], number

            first, last = tf.maximum(chunk_number * steps, start), tf.minimum((chunk_number + 1) * steps, stop)
            return tf.data.Dataset.range(first * len(needed), last * len(needed)).map(group)

        def made(text: Text, positions: tf.Tensor, number: tf.Tensor) -> Batch:
            return self._rows(text, positions, Draws(self.seed, "rows", number))

        def joined(groups: Batch) -> Batch:
            kept = slice(rows.start % size, rows.start % size + len(rows))
            return {name: tf.reshape(x, [len(needed) * size, *x.shape[2:]])[kept] for name, x in groups.items()}

        chunks = self._numbered_chunks(start, stop).prefetch(CHUNKS_AHEAD).map(self._prepared).prefetch(1)
        groups = without_autotuning(chunks.flat_map(groups_of).map(made, tf.data.AUTOTUNE))
        return groups if len(rows) == size == len(needed) * size else groups.batch(len(needed), True).map(joined)

    def scored(self, pairs: int) -> Iterator[Arrays]:
        """Yields batches to score on. Every model gets the same rows, and at most one epoch of the text."""
        pairs = min(pairs, max(len(self.stream) // self.length, 1))
        for step, batch in enumerate(_scored_dataset(self).take(math.ceil(pairs / SCORED_BATCH)).as_numpy_iterator()):
            yield {name: array[: pairs - step * SCORED_BATCH] for name, array in batch.items()}

    def _numbered_chunks(self, start: int, stop: int) -> tf.data.Dataset:
        """Returns the chunks that steps `start` to `stop` need, each with its number.

        The data set's only source is a range of visits, so the tf.data service can share them among its workers.
        """
        chunks, steps = self._chunks, self._steps_per_chunk

        def chunks_of(visit: tf.Tensor) -> tf.data.Dataset:
            numbers = tf.data.Dataset.range(visit * chunks.per_visit, (visit + 1) * chunks.per_visit)
            numbered = tf.data.Dataset.zip(numbers, chunks.of_visit(visit))
            return numbered.filter(lambda number, _: (number >= start // steps) & (number * steps < stop))

        per_visit = steps * chunks.per_visit
        return tf.data.Dataset.range(start // per_visit, -(-stop // per_visit)).flat_map(chunks_of)

    def _prepared(self, number: tf.Tensor, chunk: tf.Tensor) -> tuple[tf.Tensor, Text, tf.Tensor]:
        """Returns the chunk's number, its sentences, and the position at which each of its rows starts.

        The chunk is divided into row-sized slots. One row starts in each slot, and the slots are shuffled.
        """
        text, draws = find_sentences(chunk, self.stream.marks), Draws(self.seed, "positions", number)
        count = self._steps_per_chunk * self.size
        slots = tf.random.experimental.stateless_shuffle(tf.range(count, dtype=tf.float64), draws.seed())
        shares = (slots + draws.uniform([count], tf.float64)) / count
        return number, text, tf.cast(shares * tf.cast(tf.size(text.ids), tf.float64), tf.int32)

    def _pairs(self, text: Text, positions: tf.Tensor, draws: Draws) -> tuple[Segment, Segment, tf.Tensor]:
        capacity = tf.fill(positions.shape, self.length - 3)
        targets = tf.where(draws.uniform(capacity.shape) < SHORT_ROWS, 2 + draws.below(capacity - 1), capacity)
        targets, capacity = (capacity // 2, capacity) if self.whole_sentences else (targets, targets)
        first, second = pair = consecutive_segments(text, positions, targets, draws)
        other = second, first
        if self.sentence_task == "nsp":
            elsewhere = draws.below(tf.fill(capacity.shape, tf.size(text.ids)))
            other = first, consecutive_segments(text, elsewhere, targets, draws)[1]
        swapped = draws.uniform(capacity.shape) < 0.5
        first, second = tf.nest.map_structure(functools.partial(tf.where, swapped), other, pair)
        return *fit_pair(first, second, capacity, draws), swapped

    def _rows(self, text: Text, positions: tf.Tensor, draws: Draws) -> Batch:
        first, second, swapped = self._pairs(text, positions, draws)
        join, places = first.size[:, None], tf.range(self.length - 3)
        sources = places + tf.where(places < join, first.start[:, None], second.start[:, None] - join)
        tokens = tf.gather(text.ids, tf.minimum(sources, tf.size(text.ids) - 1))  # [rows, length - 3]
        sizes, masking = first.size + second.size, Masking(self.mask_cap)
        batch = masked_rows(tokens, first.size, sizes, self.length, self.tokenizer, masking, draws)
        return batch | {"swapped": tf.cast(swapped, tf.int32), "weight": tf.ones(positions.shape)}


@functools.lru_cache(1)  # a run scores the same rows several times, and tracing takes a while
def _scored_dataset(source: PretrainingBatches) -> tf.data.Dataset:
    return dataclasses.replace(source, size=SCORED_BATCH, seed=SCORED_SEED).dataset(0, ENDLESS, range(SCORED_BATCH))
