"""The `prepare` command: a prepared corpus in a local or remote folder."""

import re
from collections.abc import Sequence
from typing import Any

from albert_tf.data.prepare import open_for_training, prepare_folder, written_files
from albert_tf.data.shards import SPLITS
from albert_tf.disk import PARTIAL, StrPath
from albert_tf.errors import AlbertError
from albert_tf.hub import locate
from albert_tf.text.corpus import find_files
from albert_tf.text.loading import open_tokenizer
from albert_tf.training.remote import Mirror, local_copy


def as_list(corpus: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return list(corpus) if isinstance(corpus, list | tuple) else [corpus]  # type: ignore[list-item]


def prepare(
    corpus: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    start: StrPath | None = None,
    vocab_size: int | None = None,
    cased: bool = False,
    keep_accents: bool = False,
    layout: str = "auto",
    shard: str = "0/1",
    force: bool = False,
) -> dict[str, Any]:
    """Tokenizes raw text into `out`, with the vocabulary of the model `start` or a new one."""
    share = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not share or int(share[1]) >= int(share[2]):
        raise AlbertError(f"--shard must be I/N, with I from 0 to N-1, not {shard!r}")
    if start and (vocab_size or cased or keep_accents):
        raise AlbertError("--from brings its own vocabulary: leave out --vocab-size, --cased and --keep-accents")
    tokenizer = open_tokenizer(locate(local_copy(start), weights=False)) if start else None
    mirror, whole = Mirror(out), share[2] == "1"
    files = find_files(map(local_copy, as_list(corpus)))
    # A corpus folder may hold its own prepared form.
    own = {path.resolve() for path in written_files(mirror.path)}
    files = [file for file in files if file.resolve() not in own and file.suffix != PARTIAL]
    if not files:
        raise AlbertError(f"{out}: this corpus is prepared already; give the raw text as --corpus")
    folder = mirror.pull(skip=() if whole else tuple(f".{split}" for split in SPLITS))
    part = int(share[1]), int(share[2])
    prepare_folder(files, folder, tokenizer, vocab_size or 30000, cased, keep_accents, layout, part, force)
    mirror.push()
    if not whole:
        return {"out": str(out), "shard": shard}
    prepared = open_for_training(folder, files)
    sizes = {"train_pieces": len(prepared.train), "held_out_pieces": len(prepared.held_out)}
    return {"out": str(out), "documents": prepared.documents, "vocab_size": len(prepared.tokenizer), **sizes}
