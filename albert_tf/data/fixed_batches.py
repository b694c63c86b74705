"""Pre-training batches of fixed examples of similar length. Only the masks are drawn afresh at each step."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from albert_tf.data.buckets import LengthPlan
from albert_tf.data.dataset import Batch, without_autograph
from albert_tf.data.draws import Draws
from albert_tf.data.fixed_corpus import EncodedExamples
from albert_tf.data.masking import Masking, masked_rows
from albert_tf.data.pretraining import SCORED_BATCH, SCORED_SEED
from albert_tf.tasks.features import INPUTS, Arrays
from albert_tf.text.tokenizer import Tokenizer

POOL = 400  # batches that are sorted together; a corpus's lengths differ more than a labelled file's
PER_MASK = ("positions", "words", "word_weights")


@dataclass(frozen=True)
class FixedBatches:
    examples: EncodedExamples
    tokenizer: Tokenizer
    size: int
    masking: Masking
    seed: int = 0
    shapes: str = "any"  # as `LengthPlan` takes it
    # Gives a teacher's targets for the chosen examples and padded length.
    targets: Callable[[tf.Tensor, tf.Tensor | int], Batch] | None = None

    @without_autograph
    def dataset(self, start: int, stop: int, rows: range) -> tf.data.Dataset:
        return self._dataset(self.examples.lengths, start, stop, rows)

    def scored(self, count: int) -> Iterator[Arrays]:
        """Returns batches of the first `count` examples, once each, with the same masks for every model."""
        lengths = self.examples.lengths[:count]
        batches = dataclasses.replace(self, size=SCORED_BATCH, seed=SCORED_SEED, shapes="any")
        return batches._dataset(lengths, 0, -(-len(lengths) // SCORED_BATCH), range(SCORED_BATCH)).as_numpy_iterator()

    def _dataset(self, lengths: np.ndarray, start: int, stop: int, rows: range) -> tf.data.Dataset:
        def made(members: tf.Tensor, length: tf.Tensor | int, step: tf.Tensor) -> Batch:
            # All rows are masked, so that each gets the same masks however the batch is split.
            is_real = members < len(lengths)
            members, kept = tf.where(is_real, members, 0), slice(rows.start, rows.stop)
            batch = self._rows(members, is_real, length, Draws(self.seed, "rows", step))
            own = {name: values[kept] for name, values in batch.items()}
            return own | (self.targets(members[kept], length) if self.targets else {})

        return LengthPlan(lengths, self.size, self.seed, self.shapes, POOL).steps(start, stop, made)

    def _rows(self, members: tf.Tensor, is_real: tf.Tensor, length: tf.Tensor | int, draws: Draws) -> Batch:
        """Returns a masked batch of the chosen examples, cut to `length`.

        Masking needs a static shape, so the masks are drawn at the longest length, and the rows are cut afterwards.
        """
        examples, masking = self.examples, self.masking
        longest = int(examples.lengths.max())
        tokens = examples.ids.padded(members, longest - 2, 0)[0]
        joins, sizes = tf.gather(examples.first_sizes, members), tf.gather(examples.sizes, members)
        batch = masked_rows(tokens, joins, sizes, longest, self.tokenizer, masking, draws)
        slots_at = np.array([max(math.ceil(masking.rate * (each - 2)), 1) for each in range(longest + 1)], np.int32)
        slots = int(slots_at[length]) if isinstance(length, int) else tf.gather(slots_at, length)
        batch |= {name: batch[name][:, :length] for name in INPUTS}
        batch |= {name: batch[name][:, :slots] for name in PER_MASK}
        weight = tf.cast(is_real, tf.float32)  # 0 for a row that only fills the batch up
        return batch | {
            "word_weights": batch["word_weights"] * weight[:, None],
            "swapped": tf.gather(examples.swapped, members),
            "pair_weights": weight * tf.cast(sizes > joins, tf.float32),
            "weight": weight,
        }
