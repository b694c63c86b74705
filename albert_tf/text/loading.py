"""Getting a tokenizer: from a folder, from the files inside an export, or by training one."""

from collections.abc import Iterable
from pathlib import Path

from albert_tf.disk import read_json_object
from albert_tf.errors import AlbertError, note
from albert_tf.text.marks import SELF_NORMALISING
from albert_tf.text.sentencepiece_tokenizer import SentencePieceTokenizer
from albert_tf.text.tokenizer import Tokenizer

VOCABULARY = SentencePieceTokenizer.file_name
SETTINGS, DESCRIPTION = "tokenizer_config.json", "tokenizer.json"
FOLDER_FILES = (VOCABULARY, SETTINGS)  # that `open_tokenizer` reads; without the first, DESCRIPTION
WRITTEN_FILES = (VOCABULARY, SETTINGS, DESCRIPTION)  # into a model folder


def vocabulary_file(folder: Path) -> Path:
    """The one that the folder has, or where a new vocabulary goes."""
    return folder / VOCABULARY


def open_tokenizer(folder: Path) -> Tokenizer:
    """A foreign vocabulary gets its normalisation folded in."""
    path = folder / VOCABULARY
    if not path.is_file() and not (folder / DESCRIPTION).is_file():
        raise AlbertError(f"{folder}: no {VOCABULARY} or {DESCRIPTION}; the tokenizer's save_pretrained writes one")
    from albert_tf.text import hugging_face, vocabulary

    if not path.is_file():
        path = folder / DESCRIPTION
        return SentencePieceTokenizer(hugging_face.to_sentencepiece(read_json_object(path), path), path)
    tokenizer = SentencePieceTokenizer(path.read_bytes(), path)
    if vocabulary.parse(tokenizer.file_content).normalizer_spec.name == SELF_NORMALISING:
        return tokenizer
    settings = read_json_object(folder / SETTINGS) if (folder / SETTINGS).is_file() else {}
    needs_marks = vocabulary.holds_marks(tokenizer.all_pieces)
    keep_accents = settings.get("keep_accents", needs_marks)
    if needs_marks and not keep_accents:
        note(
            f"Warning: {folder / SETTINGS}: keep_accents is false, which strips marks that the vocabulary's pieces "
            "hold, as transformers does; set it to true, unless the model was fine-tuned that way"
        )
    lower = settings.get("do_lower_case", True)
    return SentencePieceTokenizer(vocabulary.adopt(tokenizer.file_content, lower, not keep_accents), path)


def added_tokens(folder: Path, size: int) -> list[str]:
    """Those that transformers' `add_tokens` put after a vocabulary of `size` pieces."""
    if (folder / DESCRIPTION).is_file():
        listed = read_json_object(folder / DESCRIPTION).get("added_tokens") or []
        return [token["content"] for token in listed if token["id"] >= size]
    return list(read_json_object(folder / "added_tokens.json")) if (folder / "added_tokens.json").is_file() else []


def unpack_tokenizer(files: dict[str, bytes], where: object) -> Tokenizer:
    return SentencePieceTokenizer(files[VOCABULARY], where)


def train_tokenizer(sentences: Iterable[str], size: int, cased: bool, keep_accents: bool) -> Tokenizer:
    from albert_tf.text import vocabulary

    return SentencePieceTokenizer(vocabulary.train(sentences, size, cased, keep_accents))
