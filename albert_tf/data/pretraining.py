"""Pre-training batches. Example number i is a function of the seed and i alone."""

import functools
import math
import random
from dataclasses import dataclass

import numpy as np

from albert_tf.data.masking import MASK_RATE, choose_positions, corrupted
from albert_tf.data.pairs import Pair, consecutive_segments, fit_pair
from albert_tf.data.shards import TokenStream
from albert_tf.tasks.features import Arrays, make_row, pad_rows
from albert_tf.text.tokenizer import Tokenizer

SHORT_ROWS = 0.1


@functools.lru_cache(8)
def _permutation(slots: int, seed: int, passes: int) -> tuple[int, int]:
    """A stride and a start that visit every slot once, with neighbours in a batch far apart."""
    rng = random.Random(f"{seed} {passes}")
    stride = int(slots * rng.uniform(0.2, 0.8)) or 1
    while math.gcd(stride, slots) != 1:
        stride += 1
    return stride, rng.randrange(slots)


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
    fixed_length = True

    @property
    def most_masks(self) -> int:
        most = math.ceil(MASK_RATE * (self.length - 3))
        return most if self.mask_cap is None else min(most, self.mask_cap)

    def _position(self, index: int, rng: random.Random) -> int:
        """A pass visits each row-sized slot of the text once, at a new place within it."""
        slots = max(len(self.stream) // self.length, 1)
        passes, place = divmod(index, slots)
        stride, start = _permutation(slots, self.seed, passes)
        return ((start + stride * place) % slots * len(self.stream) + rng.randrange(len(self.stream))) // slots

    def _pair(self, index: int, rng: random.Random) -> tuple[Pair, bool]:
        room = self.length - 3
        target = rng.randint(2, room) if rng.random() < SHORT_ROWS else room
        target, room = (room // 2, room) if self.whole_sentences else (target, target)
        first, second = consecutive_segments(self.stream, self._position(index, rng), target, rng)
        swapped = rng.random() < 0.5
        if swapped and self.sentence_task == "sop":
            first, second = second, first
        elif swapped:
            _, second = consecutive_segments(self.stream, rng.randrange(len(self.stream)), target, rng)
        return fit_pair((first, second), room, rng), swapped

    def __call__(self, step: int, part: int = 0, parts: int = 1) -> Arrays:
        """One replica's `part` of the batch for `step`."""
        size, special = self.size // parts, self.tokenizer.special
        first = step * self.size + part * size
        rngs = {index: random.Random(index << 32 | self.seed) for index in range(first, first + size)}
        pairs, swapped = zip(*(self._pair(index, rng) for index, rng in rngs.items()), strict=True)
        rows = [make_row(special, a, b, self.length) for a, b in pairs]
        batch = pad_rows(rows, self.length)
        starts = self.tokenizer.word_starts(batch["ids"]) & (batch["mask"] == 1)

        most, counts, places, shown = self.most_masks, [], [], []
        for row, row_starts, rng in zip(rows, starts, rngs.values(), strict=True):
            chosen = choose_positions(row.ids, row_starts.nonzero()[0].tolist(), special.sep, most, rng)
            counts.append(len(chosen))
            places += chosen
            shown += [corrupted(row.ids[place], self.tokenizer, rng) for place in chosen]

        used = np.arange(most) < np.array(counts)[:, None]
        positions, words = np.zeros((2, size, most), np.int32)
        masked = used.nonzero()[0], np.array(places, int)
        positions[used], words[used] = masked[1], batch["ids"][masked]
        batch["ids"][masked] = shown
        targets = {"positions": positions, "words": words, "word_weights": used.astype(np.float32)}
        return {**batch, **targets, "swapped": np.array(swapped, np.int32), "weight": np.ones(size, np.float32)}
