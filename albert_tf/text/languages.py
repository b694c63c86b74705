"""How well a vocabulary spells a language, and which part of a multilingual one that language needs."""

import functools
import unicodedata
from collections.abc import Iterable, Set

import numpy as np

from albert_tf.text.tokenizer import Tokenizer

MULTILINGUAL_FROM = 200_000  # tokens
UNREADABLE_FROM = 0.3  # the share of a text's characters that is unknown


def is_multilingual(tokenizer: Tokenizer) -> bool:
    return len(tokenizer) >= MULTILINGUAL_FROM


def words_of(texts: list[str]) -> list[str]:
    """Returns the texts' words, without numbers, addresses, tags and the like, which every vocabulary cuts up."""
    found = (word.strip(".,;:!?\"'()") for text in texts for word in text.split())
    return [word for word in found if word and (word.isalpha() or not word.isascii()) and script_of(word)]


def tokens_per_word(tokenizer: Tokenizer, words: list[str]) -> float:
    return sum(map(len, tokenizer.encode_many(words))) / max(len(words), 1)


def unknown_characters(tokenizer: Tokenizer, text: str) -> str:
    """Returns the characters of `text` for which the vocabulary has no token.

    Counting tokens would mislead, since one unknown token can stand for a whole sentence.
    """
    ids, spans = tokenizer.encode_with_spans(text)
    unknown = (text[start:end] for id_, (start, end) in zip(ids, spans, strict=True) if id_ == tokenizer.special.unk)
    return "".join("".join(unknown).split())


def is_unreadable(tokenizer: Tokenizer, text: str) -> bool:
    """Returns whether so much of the text is unknown that a model's answer means little."""
    return len(unknown_characters(tokenizer, text)) > UNREADABLE_FROM * len("".join(text.split()))


def scripts_of(texts: Iterable[str]) -> set[str]:
    return set(filter(None, map(script_of, texts)))


def script_of(text: str) -> str:
    """Returns the script of the text's first letter, or "" if it has no letter.

    A script is the first word of the letter's Unicode name, such as LATIN, CYRILLIC or CJK.
    """
    return next(filter(None, map(_script_of_character, text)), "")


@functools.cache
def _script_of_character(character: str) -> str:
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "").partition(" ")[0] if is_letter else ""


def alphabets_of(texts: Iterable[str]) -> set[str]:
    """Returns the scripts of all letters in the texts.

    Most tokens are Latin, so each Latin letter beyond A to Z also counts as an alphabet of its own.
    """
    letters = set("".join(texts).lower())
    return scripts_of(letters) | {letter for letter in letters if script_of(letter) == "LATIN" and not letter.isascii()}


def tokens_in_alphabets(tokenizer: Tokenizer, alphabets: Set[str]) -> np.ndarray:
    """Returns the ids of all tokens that are written in these alphabets.

    With these tokens, text in those alphabets is tokenized just as the whole vocabulary tokenizes it. Single Latin
    letters stay too, so that a foreign name is not unknown.
    """
    texts = map(tokenizer.plain_text, tokenizer.all_tokens)
    kept = [alphabets_of(text) <= alphabets or (len(text) == 1 and script_of(text) == "LATIN") for text in texts]
    return np.union1d(np.flatnonzero(kept), list(tokenizer.special))
