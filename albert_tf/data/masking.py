"""Whole-word n-gram masking."""

import random

import numpy as np

from albert_tf.text.tokenizer import MASK, SEP, SPECIAL_PIECES, Tokenizer

MASK_RATE = 0.15
_SPAN_WORDS = (1,) * 6 + (2,) * 3 + (3,) * 2  # n words with weight 1/n


def choose_positions(ids: list[int], tokenizer: Tokenizer, most: int, chance: random.Random) -> list[int]:
    """15% of the pieces of a row, at most `most`, in spans of whole words that cross no [SEP]."""
    bounds = np.flatnonzero(tokenizer.word_starts(np.array(ids))).tolist()  # of [CLS], the words and each [SEP]
    budget = min(most, max(1, int(MASK_RATE * (len(ids) - 3) + chance.random())))
    free = [ids[start] != SEP for start in bounds]
    free[0] = free[-1] = False
    candidates = [word for word, is_free in enumerate(free) if is_free]
    chosen: list[int] = []
    while candidates and len(chosen) < budget:
        pick = int(chance.random() * len(candidates))
        candidates[pick], candidates[-1] = candidates[-1], candidates[pick]
        first = last = candidates.pop()
        stop, room = first + _SPAN_WORDS[int(chance.random() * len(_SPAN_WORDS))], budget - len(chosen)
        while last < stop and free[last] and bounds[last + 1] - bounds[first] <= room:
            free[last] = False
            last += 1
        chosen += range(bounds[first], bounds[last])
    return sorted(chosen)


def corrupt(ids: list[int], positions: list[int], vocab_size: int, chance: random.Random) -> None:
    """In place: 80% become [MASK], 10% a random piece, and 10% stay."""
    for position in positions:
        draw = chance.random()
        if draw < 0.8:
            ids[position] = MASK
        elif draw < 0.9:
            ids[position] = chance.randrange(len(SPECIAL_PIECES), vocab_size)
