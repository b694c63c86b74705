"""A vocabulary and fixed examples in a run's work folder, for a run with a teacher or with one text on each line."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from albert_tf.core.disk import write_whole
from albert_tf.core.errors import AlbertError, note
from albert_tf.data.documents import corpus_documents
from albert_tf.data.fixed_examples import TextExample, sample_examples
from albert_tf.data.samples import Lists
from albert_tf.data.shards import TokenCounts
from albert_tf.text.tokenizer import Tokenizer

EXAMPLES = "examples.json"


class EncodedExamples:
    """Examples with their token ids. The ids include no special tokens yet."""

    def __init__(self, examples: Sequence[TextExample], tokenizer: Tokenizer) -> None:
        self.examples = examples
        firsts = tokenizer.encode_many([example.first for example in examples])
        seconds = tokenizer.encode_many([example.second for example in examples])
        self.ids = Lists([first.tolist() + second.tolist() for first, second in zip(firsts, seconds, strict=True)])
        self.first_sizes = np.array(list(map(len, firsts)), np.int32)
        self.sizes = self.ids.extents.sizes.numpy().astype(np.int32)
        self.is_pair = self.sizes > self.first_sizes
        self.lengths = self.sizes + 2 + self.is_pair  # with [CLS] and each [SEP]
        self.swapped = np.array([example.swapped for example in examples], np.int32)

    def __len__(self) -> int:
        return len(self.examples)


class FixedCorpus(TokenCounts):
    def __init__(self, train: Sequence[TextExample], held_out: Sequence[TextExample], tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.train, self.held_out = EncodedExamples(train, tokenizer), EncodedExamples(held_out, tokenizer)
        self.counts = np.bincount(self.train.ids.values[:-1], minlength=len(tokenizer))


@dataclass(frozen=True)
class Sampling:
    layout: str
    length: int
    most: int  # examples to train on
    seed: int


def open_fixed_corpus(files: list[Path], tokenizer: Tokenizer, sampling: Sampling, work: Path) -> FixedCorpus:
    """Reads the examples stored in `work`. If there are none yet, it first cuts them from `files` and stores them."""
    path = work / EXAMPLES
    if not path.exists():
        note(f"Cutting up to {sampling.most:,} examples from {len(files):,} files")
        documents = itertools.chain.from_iterable(corpus_documents(file, sampling.layout) for file in files)
        train, held_out = sample_examples(documents, tokenizer, sampling.length, sampling.most, sampling.seed)
        if not train or not held_out:
            raise AlbertError(
                f"{files[0]}{' and the other files' if files[1:] else ''}: empty, or too little text: "
                "some is held out, so at least two different lines or documents are needed"
            )
        write_whole(path, msgspec.json.encode([train, held_out]))
    train, held_out = msgspec.json.decode(path.read_bytes(), type=list[list[TextExample]])
    corpus = FixedCorpus(train, held_out, tokenizer)
    note(
        f"{len(train):,} examples to train on ({corpus.train.lengths.sum():,} tokens, "
        f"{corpus.train.is_pair.sum():,} pairs), and {len(held_out):,} held out"
    )
    return corpus
