"""Pre-training examples that are cut once and kept with their text: single texts, and pairs from real documents."""

import hashlib
import heapq
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from albert_tf.data.shards import is_held_out
from albert_tf.tasks.features import pair_lengths
from albert_tf.text.corpus import Document
from albert_tf.text.tokenizer import Span, Tokenizer

LONG_SHARE = 0.15  # the share of a document's examples that have several sentences
PAIR_SHARE = 0.6  # the share of those longer examples that are cut in two for the sentence-order task
MOST_HELD_OUT = 2000


class TextExample(NamedTuple):
    first: str
    second: str = ""  # empty for a single text
    swapped: bool = False  # whether `second` stands before `first` in the document

    @property
    def text(self) -> str:
        return f"{self.first} {self.second}" if self.second else self.first

    def encode(self, tokenizer: Tokenizer) -> tuple[list[int], int, list[Span]]:
        """Returns the ids of both parts, the number of ids in the first part, and each token's span in `text`."""
        ids, spans = tokenizer.encode_with_spans(self.first)
        if not self.second:
            return ids, len(ids), spans
        more_ids, more_spans = tokenizer.encode_with_spans(self.second)
        shift = len(self.first) + 1
        return ids + more_ids, len(ids), spans + [(start + shift, end + shift) for start, end in more_spans]


class _Sample:
    """Keeps the `most` distinct examples with the highest hashes. This gives a seeded sample in bounded memory."""

    def __init__(self, most: int, seed: int) -> None:
        self.most, self.key = most, str(seed).encode()
        self.heap: list[tuple[bytes, TextExample]] = []
        self.ranks: set[bytes] = set()

    def add(self, example: TextExample, other: "_Sample") -> None:
        """Adds the example, unless this sample or `other` already holds the same text."""
        rank = hashlib.blake2b(example.text.encode(), digest_size=8, key=self.key).digest()
        if rank in self.ranks or rank in other.ranks:
            return
        self.ranks.add(rank)
        heapq.heappush(self.heap, (rank, example))
        if len(self.heap) > self.most:
            self.ranks.remove(heapq.heappop(self.heap)[0])

    def examples(self) -> list[TextExample]:
        """Returns the kept examples in a random order."""
        return [example for _, example in sorted(self.heap)]


def sample_examples(
    documents: Iterable[Document], tokenizer: Tokenizer, length: int, most: int, seed: int
) -> tuple[list[TextExample], list[TextExample]]:
    """Returns up to `most` distinct examples to train on, and held-out examples from other documents.

    Each example fits in `length` tokens.
    """
    train, held_out, rng, number = _Sample(most, seed), _Sample(MOST_HELD_OUT, seed), random.Random(seed), 0
    for document in documents:
        number += not document.continues
        own, other = (held_out, train) if is_held_out(number) else (train, held_out)
        for example in _cut(document.sentences, tokenizer, length, rng):
            own.add(example, other)
    return fitted(train.examples(), tokenizer, length), fitted(held_out.examples(), tokenizer, length)


def _cut(sentences: list[str], tokenizer: Tokenizer, length: int, rng: random.Random) -> Iterator[TextExample]:
    """Cuts a document into examples, so that each sentence is in exactly one."""
    start = 0
    while start < len(sentences):
        end = start + 1
        if end < len(sentences) and rng.random() < LONG_SHARE:
            remaining = rng.randint(length // 4, length) - len(tokenizer.encode(sentences[start]))
            while end < len(sentences) and (remaining > 0 or end == start + 1):
                remaining -= len(tokenizer.encode(sentences[end]))
                end += 1
        run, start = sentences[start:end], end
        if len(run) > 1 and rng.random() < PAIR_SHARE:
            cut, swapped = rng.randrange(1, len(run)), rng.random() < 0.5
            earlier, later = " ".join(run[:cut]), " ".join(run[cut:])
            yield TextExample(later, earlier, True) if swapped else TextExample(earlier, later)
        else:
            yield TextExample(" ".join(run))


def fitted(examples: Iterable[TextExample], tokenizer: Tokenizer, length: int) -> list[TextExample]:
    """Truncates the examples that are longer than `length`, and drops those that have an empty part."""
    kept = []
    for example in examples:
        texts = [example.first, example.second] if example.second else [example.first]
        capacity = length - 1 - len(texts)
        # A truncated text may be tokenized differently, so its tokens are counted again.
        while sum(sizes := [len(tokenizer.encode(text)) for text in texts]) > capacity and all(sizes):
            wanted = pair_lengths(sizes[0], sizes[1], capacity) if example.second else (capacity,)
            texts = [_before_token(text, tokenizer, count) for text, count in zip(texts, wanted, strict=True)]
        if all(sizes):
            kept.append(TextExample(texts[0], "".join(texts[1:]), example.swapped))
    return kept


def _before_token(text: str, tokenizer: Tokenizer, index: int) -> str:
    spans = tokenizer.encode_with_spans(text)[1]
    return text[: min(spans[index][0], len(text) - 1)].rstrip() if index < len(spans) else text
