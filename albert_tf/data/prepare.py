"""Turns raw text into a prepared corpus: a vocabulary and token shards. It uses all cores, and can resume."""

import itertools
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.disk import PARTIAL, json_bytes, read_json, write_whole
from albert_tf.core.errors import AlbertError, note
from albert_tf.core.outputs import require_replaceable
from albert_tf.data.documents import corpus_documents
from albert_tf.data.shards import Corpus, shard_path, write_shard
from albert_tf.schema.card import FORMAT_VERSION
from albert_tf.storage.corpus_files import MANIFEST, SPLITS, vocabulary_file
from albert_tf.storage.fingerprints import fingerprint
from albert_tf.storage.migrate import has_fingerprint
from albert_tf.text.corpus import SECTION
from albert_tf.text.loading import VOCABULARY, train_tokenizer
from albert_tf.text.tokenizer import Tokenizer

SHARD_BYTES, MOST_SHARDS = 1 << 25, 128  # so that opening a corpus stays quick
SAMPLE_CHARACTERS = 20_000_000  # to train the vocabulary on; the trainer needs about 30 bytes for each


def group_files(files: list[Path]) -> list[list[Path]]:
    """Groups consecutive files, one group for each shard."""
    sizes = [path.stat().st_size for path in files]
    most = max(SHARD_BYTES, sum(sizes) // MOST_SHARDS + 1)
    starts = itertools.accumulate([0, *sizes])
    grouped = itertools.groupby(zip(starts, files, strict=False), lambda item: item[0] // most)
    return [[path for _, path in group] for _, group in grouped]


def sample_sentences(files: list[Path], layout: str, characters: int = SAMPLE_CHARACTERS) -> list[str]:
    """Returns a seeded sample of sentences, with at most `characters` characters in all.

    The sample is drawn evenly from up to 50 times that much text.
    """
    rng, kept, held, rate = random.Random(0), list[tuple[float, str]](), 0, 1.0
    shuffled = rng.sample(files, len(files))

    def sentences() -> Iterator[str]:
        for path in shuffled:
            for document in corpus_documents(path, layout):
                yield from document.sentences

    for sentence in sentences():
        if (draw := rng.random()) < rate:
            kept.append((draw, sentence))
            held += len(sentence)
        while held > characters:
            rate *= 0.9
            kept = [item for item in kept if item[0] < rate]
            held = sum(len(text) for _, text in kept)
        if rate < 1 / 50:
            break
    # Repeated boilerplate would become tokens, and slows the trainer to a crawl.
    return list(dict.fromkeys(text for _, text in kept))


def new_vocabulary(
    files: list[Path],
    layout: str,
    size: int,
    cased: bool,
    keep_accents: bool,
    more_text: Callable[[list[str]], list[str]] = lambda _: [],
    characters: str = "",
) -> Tokenizer:
    """Trains a vocabulary on a sample of the files' sentences, and on what `more_text` makes from that sample."""
    sentences = sample_sentences(files, layout)
    if len(sentences) < 2:
        raise too_little_text(files)
    note(f"Training a vocabulary of up to {size:,} tokens on {len(sentences):,} sentences")
    return train_tokenizer(sentences + more_text(sentences), size, cased, keep_accents, characters)


def prepare_folder(
    files: list[Path],
    folder: Path,
    tokenizer: Tokenizer | None,
    vocab_size: int = 30000,
    cased: bool = False,
    keep_accents: bool = False,
    layout: str = "auto",
    shard: tuple[int, int] = (0, 1),
    force: bool = False,
) -> None:
    """Writes the missing shards, with `tokenizer` or a new vocabulary.

    `shard` is (i, n): this call writes every n-th shard, starting from the i-th.
    """
    import joblib

    groups = group_files(files)
    settings = {"text": fingerprint(files), "layout": layout}
    own = {"vocab_size": vocab_size, "cased": cased, "keep_accents": keep_accents}
    settings["vocabulary"] = tokenizer.digest if tokenizer else own  # type: ignore[assignment]
    file_name = tokenizer.file_name if tokenizer else VOCABULARY
    if file_name != VOCABULARY:
        settings["vocabulary_file"] = file_name
    manifest = {"format_version": FORMAT_VERSION, "shards": len(groups), "settings": settings}
    if not _resumes(folder, manifest, files, force):
        stale = written_files(folder)
        for path in [*_corpus_files(folder / file_name, len(groups)), *stale]:
            require_replaceable(path, path in stale, files, "prepare")
        if tokenizer is None and shard[0]:
            raise AlbertError(f"{folder}: no vocabulary yet; start --shard 0/{shard[1]} first, or give --from")
        tokenizer = tokenizer or new_vocabulary(files, layout, vocab_size, cased, keep_accents)
        for path in stale - {folder / MANIFEST}:  # the manifest stays, to show that `prepare` wrote the rest
            path.unlink(missing_ok=True)
        write_whole(folder / tokenizer.file_name, tokenizer.file_content)
        write_whole(folder / MANIFEST, json_bytes(manifest))

    mine = range(shard[0], len(groups), shard[1])
    if todo := [index for index in mine if not shard_path(folder, index, "json").exists()]:
        cores = joblib.cpu_count()
        jobs = min(cores, len(todo))
        note(f"Tokenizing {sum(len(groups[index]) for index in todo):,} files on {cores} cores")
        # Each job gets twice its share of threads, so that the last shards still use the whole machine.
        threads = min(cores, 2 * cores // jobs)
        write = joblib.delayed(write_shard)
        joblib.Parallel(jobs)(write(folder, i, groups[i], layout, threads, os.getpid()) for i in todo)


def written_files(folder: Path) -> set[Path]:
    """Returns the files that `prepare` wrote, according to the folder's manifest.

    The set is empty if the folder has no manifest of ours.
    """
    try:
        manifest = read_json(folder / MANIFEST)
        is_ours = manifest.keys() == {"format_version", "shards", "settings"}
        return set(_corpus_files(vocabulary_file(folder), manifest["shards"])) if is_ours else set()
    except (AlbertError, OSError, AttributeError, TypeError):
        return set()


def _corpus_files(vocabulary: Path, shards: int) -> list[Path]:
    folder = vocabulary.parent
    parts = [shard_path(folder, index, suffix) for index in range(shards) for suffix in (*SPLITS, "json")]
    return [folder / MANIFEST, vocabulary, *parts]


def _resumes(folder: Path, manifest: dict[str, Any], files: list[Path], force: bool) -> bool:
    if force or not folder.exists():
        return False
    if written_files(folder):
        stored = read_json(folder / MANIFEST)
        if has_fingerprint(stored["settings"].get("text"), files):
            stored["settings"]["text"] = manifest["settings"]["text"]
        if stored != manifest:
            raise AlbertError(f"{folder}: prepared from other text or settings; choose another --out, or add --force")
        return True
    if not folder.is_dir() or any(path.suffix != PARTIAL for path in folder.iterdir()):
        raise AlbertError(
            f"{folder}: not an empty folder; choose another --out, or add --force to write beside its files"
        )
    return False


def too_little_text(sources: list[Any]) -> AlbertError:
    return AlbertError(
        f"{sources[0]}{' and the other files' if sources[1:] else ''}: empty, or too little text: some is held "
        f"out, so two documents are needed, or over {SECTION:,} characters of plain text"
    )


def open_for_training(folder: Path, sources: list[Any], url: str | None = None) -> Corpus:
    corpus = Corpus(folder, url)
    if not len(corpus.train) or not len(corpus.held_out):
        raise too_little_text(sources)
    note(f"{corpus.documents:,} documents: {len(corpus.train):,} tokens to train on, {len(corpus.held_out):,} held out")
    if corpus.sentences < 1.5 * corpus.documents:
        note("Warning: most documents are one sentence, so order is learnt on halves of sentences; see --layout")
    return corpus
