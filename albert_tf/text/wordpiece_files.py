"""Reading a WordPiece tokenizer from the files of Hugging Face."""

from typing import Any

from albert_tf.core.errors import AlbertError
from albert_tf.text.wordpiece_tokenizer import CONTINUES, Normalisation, WordPieceTokenizer

CLASSES = ("BertTokenizer", "DistilBertTokenizer")  # of transformers; each may end in "Fast"


def names_wordpiece(settings: dict[str, Any]) -> bool:
    return str(settings.get("tokenizer_class")).removesuffix("Fast") in CLASSES


def from_token_list(content: bytes, settings: dict[str, Any], where: object) -> WordPieceTokenizer:
    """Builds a tokenizer from the `content` of `vocab.txt` and the `settings` in `tokenizer_config.json`."""
    if settings.get("tokenizer_class") and not names_wordpiece(settings):
        raise AlbertError(f"{where}: it is read by {settings['tokenizer_class']}, which is not supported")
    try:
        lines = content.decode("utf-8-sig").removesuffix("\n").split("\n")  # `splitlines` would split some tokens
    except UnicodeDecodeError:
        raise AlbertError(f"{where}: not UTF-8 text") from None
    return WordPieceTokenizer([line.removesuffix("\r") for line in lines], _normalisation(settings, where), where)


def from_description(description: dict[str, Any], settings: dict[str, Any], where: object) -> WordPieceTokenizer:
    """Builds a tokenizer from the content of `tokenizer.json`.

    As in transformers, `settings` override its normaliser.
    """
    try:
        model, normalizer = description["model"], description["normalizer"]
        steps = normalizer["type"], description["pre_tokenizer"]["type"], model["continuing_subword_prefix"]
        if steps != ("BertNormalizer", "BertPreTokenizer", CONTINUES):
            raise AlbertError(f"{where}: only BERT's own steps before WordPiece are supported, not {steps}")
        by_id = {index: token for token, index in model["vocab"].items()}
        tokens = [by_id.get(index, f"[unused {index}]") for index in range(min(max(by_id) + 1, 2 * len(by_id)))]
        own = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise AlbertError(f"{where}: not a tokenizer of Hugging Face, or damaged ({error!r:.80})") from None
    return WordPieceTokenizer(tokens, _normalisation(own | settings, where), where)


def _normalisation(settings: dict[str, Any], where: object) -> Normalisation:
    if settings.get("never_split") or settings.get("do_basic_tokenize") is False:
        raise AlbertError(f"{where}: never_split, and WordPiece without do_basic_tokenize, are not supported")
    lower, strip = bool(settings.get("do_lower_case", True)), settings.get("strip_accents")
    return Normalisation(
        lower, lower if strip is None else bool(strip), bool(settings.get("tokenize_chinese_chars", True))
    )
