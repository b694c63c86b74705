"""Getting a tokenizer: from a folder, from the files inside an export, or by training one."""

from collections.abc import Iterable
from pathlib import Path

from albert_tf.disk import read_json
from albert_tf.errors import AlbertError
from albert_tf.text.marks import SELF_NORMALISING
from albert_tf.text.sentencepiece_tokenizer import SentencePieceTokenizer
from albert_tf.text.tokenizer import Tokenizer

VOCABULARY = SentencePieceTokenizer.file_name
SETTINGS = "tokenizer_config.json"
FOLDER_FILES = (VOCABULARY, SETTINGS)  # that `open_tokenizer` may read


def vocabulary_file(folder: Path) -> Path:
    """The one that the folder has, or where a new vocabulary goes."""
    return folder / VOCABULARY


def open_tokenizer(folder: Path) -> Tokenizer:
    """A foreign vocabulary gets its normalisation folded in."""
    path = folder / VOCABULARY
    if not path.is_file():
        raise AlbertError(f"{folder}: no {VOCABULARY}")
    tokenizer = SentencePieceTokenizer(path.read_bytes(), path)
    from albert_tf.text import vocabulary

    if vocabulary.parse(tokenizer.file_content).normalizer_spec.name == SELF_NORMALISING:
        return tokenizer
    settings = read_json(folder / SETTINGS) if (folder / SETTINGS).is_file() else {}
    lower, keep_accents = settings.get("do_lower_case", True), settings.get("keep_accents", False)
    return SentencePieceTokenizer(vocabulary.adopt(tokenizer.file_content, lower, not keep_accents), path)


def unpack_tokenizer(files: dict[str, bytes], where: object) -> Tokenizer:
    return SentencePieceTokenizer(files[VOCABULARY], where)


def train_tokenizer(sentences: Iterable[str], size: int, cased: bool, keep_accents: bool) -> Tokenizer:
    from albert_tf.text import vocabulary

    return SentencePieceTokenizer(vocabulary.train(sentences, size, cased, keep_accents))
