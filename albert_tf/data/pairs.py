"""Two consecutive segments of one document."""

import itertools
import random

from albert_tf.data.shards import TokenStream
from albert_tf.tasks.features import pair_lengths

Pair = tuple[list[int], list[int]]


def _sentences_around(stream: TokenStream, position: int, reach: int) -> tuple[list[list[int]], int]:
    """The nearby sentences of the document at a position, and which of them holds it."""
    ids, at = stream.around(position, reach)
    sentence_end, document_end = stream.marks
    while ids[at] in stream.marks:
        at -= 1
    sentences: list[list[int]] = []
    ids.append(sentence_end)
    start = holder = 0
    while start < len(ids):
        if ids[start] == document_end:
            if start > at:
                break
            sentences, start = [], start + 1
        end = ids.index(sentence_end, start)
        if start <= at:
            holder = len(sentences)
        if end > start:
            sentences.append(ids[start:end])
        start = end + 1
    return sentences, holder


def consecutive_segments(stream: TokenStream, position: int, target: int, rng: random.Random) -> Pair:
    """Whole sentences from `position` on, to at least `target` pieces where the document has them."""
    sentences, first = _sentences_around(stream, position, 2 * target + 64)
    last, size = first + 1, len(sentences[first])
    while (size < target or last - first < 2) and last - first < len(sentences):
        if last < len(sentences):
            size, last = size + len(sentences[last]), last + 1
        else:
            size, first = size + len(sentences[first - 1]), first - 1
    ids = list(itertools.chain.from_iterable(sentences[first:last]))
    if last - first == 1:  # a lone sentence is cut in two, so that its label still means order
        cut = rng.randrange(1, len(ids))
    else:
        cut = sum(map(len, sentences[first : rng.randrange(first + 1, last)]))
    return ids[:cut], ids[cut:]


def fit_pair(pair: Pair, target: int, rng: random.Random) -> Pair:
    """Trims the longer side at both ends, so that a ragged end does not tell which came first."""

    def trimmed(ids: list[int], keep: int) -> list[int]:
        start = rng.randint(0, len(ids) - keep)
        return ids[start : start + keep]

    first, second = pair_lengths(len(pair[0]), len(pair[1]), target)
    return trimmed(pair[0], first), trimmed(pair[1], second)
