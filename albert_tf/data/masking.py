"""Whole-word n-gram masking."""

import bisect
import random

from albert_tf.text.tokenizer import Tokenizer

MASK_RATE = 0.15
_SPAN_WORDS = (1,) * 6 + (2,) * 3 + (3,) * 2  # n words with weight 1/n


def choose_positions(ids: list[int], bounds: list[int], sep: int, most: int, rng: random.Random) -> list[int]:
    """15% of the pieces of a row, at most `most`, in spans of whole words that cross no [SEP].

    The row is a pair, and `bounds` are the places where [CLS], each word and each [SEP] start.
    """
    budget = min(most, max(1, int(MASK_RATE * (len(ids) - 3) + rng.random())))
    free, middle = [True] * len(bounds), bisect.bisect_left(bounds, ids.index(sep))
    free[0] = free[middle] = free[-1] = False
    candidates = [*range(1, middle), *range(middle + 1, len(bounds) - 1)]
    chosen: list[int] = []
    while candidates and len(chosen) < budget:
        pick = int(rng.random() * len(candidates))
        candidates[pick], candidates[-1] = candidates[-1], candidates[pick]
        first = last = candidates.pop()
        stop, room = first + _SPAN_WORDS[int(rng.random() * len(_SPAN_WORDS))], budget - len(chosen)
        while last < stop and free[last] and bounds[last + 1] - bounds[first] <= room:
            free[last] = False
            last += 1
        chosen += range(bounds[first], bounds[last])
    return sorted(chosen)


def corrupted(piece: int, tokenizer: Tokenizer, rng: random.Random) -> int:
    """80% become [MASK], 10% a random piece, and 10% stay."""
    draw = rng.random()
    if draw < 0.8:
        return tokenizer.special.mask
    return rng.choice(tokenizer.ordinary_ids) if draw < 0.9 else piece
