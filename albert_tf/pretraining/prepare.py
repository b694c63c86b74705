"""The `prepare` command, which writes a tokenized corpus to a local or remote folder."""

from collections.abc import Sequence

from albert_tf.core.disk import PARTIAL, StrPath
from albert_tf.core.errors import AlbertError
from albert_tf.data.prepare import open_for_training, prepare_folder, written_files
from albert_tf.options.flags import takes
from albert_tf.options.training import PrepareOptions
from albert_tf.schema.results import PrepareResult
from albert_tf.storage.corpus_files import SPLITS
from albert_tf.storage.hub import locate
from albert_tf.storage.remote import Mirror, local_copy
from albert_tf.text.corpus import find_files
from albert_tf.text.loading import open_tokenizer
from albert_tf.training.inputs import check_unknown_share


def as_list(corpus: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return list(corpus) if isinstance(corpus, list | tuple) else [corpus]  # type: ignore[list-item]


@takes(PrepareOptions)
def prepare(options: PrepareOptions) -> PrepareResult:
    """Tokenizes raw text into `out`, with the vocabulary of the model `start` or a new one."""
    tokenizer = open_tokenizer(locate(local_copy(options.start), weights=False)) if options.start else None
    out, mirror, whole = options.out, Mirror(options.out), options.part[1] == 1
    files = find_files(map(local_copy, as_list(options.corpus)))
    # The prepared files may lie inside the folder of the raw text, and must not be read as text.
    own = {path.resolve() for path in written_files(mirror.path)}
    files = [file for file in files if file.resolve() not in own and file.suffix != PARTIAL]
    if not files:
        raise AlbertError(f"{out}: this corpus is prepared already; give the raw text as --corpus")
    folder = mirror.pull(skip=() if whole else tuple(f".{split}" for split in SPLITS))
    vocabulary = options.vocab_size or 30000, options.cased, options.keep_accents
    prepare_folder(files, folder, tokenizer, *vocabulary, options.layout, options.part, options.force)
    mirror.push()
    if not whole:
        return {"out": str(out), "shard": options.shard}
    prepared = open_for_training(folder, files)
    if options.start:
        check_unknown_share(prepared.unknown_share, options.start)
    return {
        "out": str(out),
        "documents": prepared.documents,
        "vocab_size": len(prepared.tokenizer),
        "train_pieces": len(prepared.train),
        "held_out_pieces": len(prepared.held_out),
    }
