"""A prepared corpus: flat files of token ids that are read in place, and never loaded whole.

No text yields [SEP] or [CLS], so they serve as marks: [SEP] follows each sentence, and [CLS] each
document. A shard is `NNNNN.train`, `NNNNN.held` and, written last, `NNNNN.json`.
"""

import collections
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from albert_tf.core.disk import json_bytes, read_json, replacing, write_whole
from albert_tf.core.errors import AlbertError
from albert_tf.data.documents import corpus_documents
from albert_tf.schema.card import check_version
from albert_tf.storage.corpus_files import MANIFEST, SPLITS, vocabulary_file
from albert_tf.text.corpus import Document
from albert_tf.text.loading import read_tokenizer
from albert_tf.text.tokenizer import Tokenizer

BLOCK = 1 << 19  # characters that are tokenized at once
SENTENCE_COST = 20  # the memory that a sentence takes on top of its text, in characters


class Marks(NamedTuple):
    sentence_end: int
    document_end: int

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Marks":
        return cls(tokenizer.special.sep, tokenizer.special.cls)


def token_dtype(vocab_size: int) -> np.dtype:
    return np.dtype("<u2" if vocab_size <= 1 << 16 else "<u4")


def shard_path(folder: Path, index: int, suffix: str) -> Path:
    return folder / f"{index:05d}.{suffix}"


def is_held_out(document: int) -> bool:
    """Returns whether a document is held out, given its number in its shard, counted from 1.

    The second document is held out, so that two documents are enough.
    """
    one_in = 10 if document < 200 else 25 if document < 5000 else 200
    return document % one_in == 2


def _blocks(documents: Iterable[Document]) -> Iterator[list[Document]]:
    block, size = [], 0
    for document in documents:
        block.append(document)
        size += sum(len(sentence) + SENTENCE_COST for sentence in document.sentences)
        if size >= BLOCK:
            yield block
            block, size = [], 0
    yield block


def _encoded(
    blocks: Iterable[list[Document]], tokenizer: Tokenizer, threads: int
) -> Iterator[tuple[list[Document], Iterator[np.ndarray]]]:
    """Yields each block with the ids of its sentences.

    Each thread encodes whole blocks. A few more blocks are queued, so that no thread waits.
    """

    def encode(block: list[Document]) -> tuple[list[Document], Iterator[np.ndarray]]:
        texts = [sentence for document in block for sentence in document.sentences]
        return block, iter(tokenizer.encode_many(texts))

    with ThreadPoolExecutor(threads) as pool:
        waiting: collections.deque[Future] = collections.deque()
        for block in blocks:
            waiting.append(pool.submit(encode, block))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def write_shard(
    folder: Path, index: int, files: list[Path], layout: str, threads: int, owner: int | None = None
) -> None:
    """Tokenizes `files` into one shard.

    `owner` is the id of the process that asked for the shard. A worker exits when that process is gone, since it would
    otherwise collide with the next run.
    """
    tokenizer = read_tokenizer(vocabulary_file(folder), {})
    sentence_end, document_end = (np.array([mark], np.int32) for mark in Marks.of(tokenizer))
    dtype, counts = token_dtype(len(tokenizer)), np.zeros(len(tokenizer), np.int64)
    totals = dict.fromkeys((*SPLITS, "documents", "sentences"), 0)
    documents = itertools.chain.from_iterable(corpus_documents(file, layout) for file in files)
    with (
        replacing(shard_path(folder, index, "train")) as train_path,
        replacing(shard_path(folder, index, "held")) as held_path,
        train_path.open("wb") as train,
        held_path.open("wb") as held,
    ):
        for block, encoded in _encoded(_blocks(documents), tokenizer, threads):
            if owner not in (None, os.getpid(), os.getppid()) and os.name == "posix":
                os._exit(1)
            parts: dict[str, list[np.ndarray]] = {split: [np.zeros(0, np.int32)] for split in SPLITS}
            for document in block:
                sentences = [ids for ids in itertools.islice(encoded, len(document.sentences)) if len(ids)]
                if sentences and (len(sentences) > 1 or len(sentences[0]) > 1):  # a pair needs two tokens
                    totals["documents"] += not document.continues
                    totals["sentences"] += len(sentences)
                    split = "held" if is_held_out(totals["documents"]) else "train"
                    parts[split] += [part for ids in sentences for part in (ids, sentence_end)]
                    parts[split].append(document_end)
            tokens = {split: np.concatenate(parts[split]) for split in SPLITS}
            for split, file in (("held", held), ("train", train)):
                file.write(tokens[split].astype(dtype).tobytes())  # `tofile` would not say that the disk is full
                totals[split] += len(tokens[split])
            counts += np.bincount(tokens["train"], minlength=len(counts))
    write_whole(shard_path(folder, index, "json"), json_bytes({**totals, "counts": counts.tolist()}))


class TokenStream:
    """One split of all shards: their paths, which may be remote, and their sizes in tokens."""

    def __init__(self, paths: list[str], sizes: list[int], tokenizer: Tokenizer) -> None:
        self.paths, self.sizes = paths, sizes
        self.dtype, self.marks = token_dtype(len(tokenizer)), Marks.of(tokenizer)
        for path, size in zip(paths, sizes, strict=True):
            if _file_size(path) != size * self.dtype.itemsize:
                raise AlbertError(f"{path}: missing or cut off; delete its .json file and run prepare again")

    def __len__(self) -> int:
        return sum(self.sizes)


def _file_size(path: str) -> int | None:
    if "://" not in path:
        return os.path.getsize(path) if os.path.isfile(path) else None
    from tensorflow.io import gfile

    return gfile.stat(path).length if gfile.exists(path) else None


class TokenCounts:
    """A training text's vocabulary, and how often each token occurs in that text."""

    tokenizer: Tokenizer
    counts: np.ndarray

    @property
    def unknown_share(self) -> float:
        no_text = self.counts[self.tokenizer.bare_space] if self.tokenizer.bare_space >= 0 else 0
        return float(self.counts[self.tokenizer.special.unk] / max(self.counts.sum() - no_text, 1))

    @property
    def log_unigram(self) -> np.ndarray:
        """Returns each token's smoothed log probability in the training text."""
        return np.log((self.counts + 0.5) / (self.counts + 0.5).sum())


class Corpus(TokenCounts):
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """Opens a prepared corpus. With `url`, the shards are read from there, and `folder` holds the other files."""
        self.manifest: dict[str, Any] = read_json(folder / MANIFEST)
        check_version(self.manifest, folder / MANIFEST)
        self.tokenizer = read_tokenizer(vocabulary_file(folder), {})
        indices = range(self.manifest["shards"])
        if missing := [i for i in indices if not shard_path(folder, i, "json").is_file()]:
            raise AlbertError(
                f"{folder}: {len(missing)} of {len(indices)} shards are not prepared yet; run prepare again"
            )
        self.counts, shards = np.zeros(len(self.tokenizer)), []
        for index in indices:
            shards.append(read_json(shard_path(folder, index, "json")))
            self.counts += shards[-1].pop("counts")
        self.counts[list(Marks.of(self.tokenizer))] = 0
        self.documents, self.sentences = (sum(shard[key] for shard in shards) for key in ("documents", "sentences"))
        self.train, self.held_out = (
            TokenStream(
                [f"{url or folder.resolve()}/{shard_path(folder, index, split).name}" for index in indices],
                [shard[split] for shard in shards],
                self.tokenizer,
            )
            for split in SPLITS
        )
