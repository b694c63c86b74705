"""Getting a tokenizer: from a folder, from the files inside an export, or by training one."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from albert_tf.core.disk import read_json_object
from albert_tf.core.errors import AlbertError, note
from albert_tf.text import wordpiece_files
from albert_tf.text.marks import DESCRIPTION, SELF_NORMALISING, SETTINGS, TOKEN_LIST
from albert_tf.text.sentencepiece_tokenizer import SentencePieceTokenizer
from albert_tf.text.tokenizer import Tokenizer

VOCABULARY = SentencePieceTokenizer.file_name
VOCABULARY_FILES = (VOCABULARY, DESCRIPTION, TOKEN_LIST)  # any one is enough, and the first that is there is read
WRITTEN_FILES = (VOCABULARY, SETTINGS, DESCRIPTION)  # into a model folder


def open_tokenizer(folder: Path) -> Tokenizer:
    """Opens the tokenizer of a model folder."""
    settings = read_json_object(folder / SETTINGS) if (folder / SETTINGS).is_file() else {}
    found = [folder / name for name in VOCABULARY_FILES if (folder / name).is_file()]
    if not found:
        raise AlbertError(f"{folder}: no {' or '.join(VOCABULARY_FILES)}; the tokenizer's save_pretrained writes one")
    if wordpiece_files.names_wordpiece(settings):  # if a BERT replaced an ALBERT here, the ALBERT's file may remain
        found.sort(key=lambda path: path.name == VOCABULARY)
    tokenizer, sentence_settings = read_tokenizer(found[0], settings), folder / "sentence_bert_config.json"
    if tokenizer.cased and sentence_settings.is_file() and read_json_object(sentence_settings).get("do_lower_case"):
        strips = "e" in tokenizer.normalize("é") and "\u0301" not in tokenizer.normalize("é")
        tokenizer = read_tokenizer(found[0], settings | {"do_lower_case": True, "strip_accents": strips})
        if tokenizer.cased:
            raise AlbertError(
                f"{sentence_settings}: do_lower_case cannot be applied to {found[0].name}, which is cased"
            )
    return tokenizer


def read_tokenizer(path: Path, settings: dict[str, Any]) -> Tokenizer:
    """Reads a tokenizer from one vocabulary file.

    `settings` is the content of `tokenizer_config.json`. A file that we wrote needs no settings.
    """
    if path.name == TOKEN_LIST:
        return wordpiece_files.from_token_list(path.read_bytes(), settings, path)
    if path.name == VOCABULARY:
        return _read_sentencepiece(path, settings)
    description = read_json_object(path)
    model = description.get("model")
    if isinstance(model, dict) and "max_input_chars_per_word" in model:  # older files do not name their model's type
        return wordpiece_files.from_description(description, settings, path)
    from albert_tf.text import hugging_face

    return SentencePieceTokenizer(hugging_face.to_sentencepiece(description, path), path)


def _read_sentencepiece(path: Path, settings: dict[str, Any]) -> Tokenizer:
    """Reads a SentencePiece file. If we did not write it, its normalisation is first built into the vocabulary."""
    from albert_tf.text import vocabulary

    tokenizer = SentencePieceTokenizer(path.read_bytes(), path)
    if vocabulary.parse(tokenizer.file_content).normalizer_spec.name == SELF_NORMALISING:
        return tokenizer
    needs_marks = vocabulary.holds_marks(tokenizer.all_tokens)
    keep_accents = settings.get("keep_accents", needs_marks)
    if needs_marks and not keep_accents:
        note(
            f"Warning: {path.with_name(SETTINGS)}: keep_accents is false, which strips marks that the vocabulary's "
            "tokens hold, as transformers does; set it to true, unless the model was fine-tuned that way"
        )
    lower = settings.get("do_lower_case", True)
    return SentencePieceTokenizer(vocabulary.adopt(tokenizer.file_content, lower, not keep_accents), path)


def added_tokens(folder: Path, size: int) -> list[str]:
    """Returns the tokens that transformers' `add_tokens` put after a vocabulary of `size` tokens."""
    if (folder / DESCRIPTION).is_file():
        listed = read_json_object(folder / DESCRIPTION).get("added_tokens") or []
        return [token["content"] for token in listed if token["id"] >= size]
    return list(read_json_object(folder / "added_tokens.json")) if (folder / "added_tokens.json").is_file() else []


def unpack_tokenizer(files: dict[str, bytes], where: object) -> Tokenizer:
    if TOKEN_LIST in files:
        return wordpiece_files.from_token_list(files[TOKEN_LIST], dict(json.loads(files[SETTINGS])), where)
    return SentencePieceTokenizer(files[VOCABULARY], where)


def train_tokenizer(
    sentences: Iterable[str], size: int, cased: bool, keep_accents: bool, characters: str = ""
) -> Tokenizer:
    from albert_tf.text import vocabulary

    return SentencePieceTokenizer(vocabulary.train(sentences, size, cased, keep_accents, characters))
