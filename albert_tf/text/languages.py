"""How well a vocabulary spells a language, and which part of a multilingual one that language needs."""

import functools
import unicodedata
from collections.abc import Iterable, Set

import numpy as np

from albert_tf.text.tokenizer import Tokenizer

MULTILINGUAL_FROM = 200_000  # tokens
UNREADABLE_FROM = 0.3  # of a text's characters


def is_multilingual(tokenizer: Tokenizer) -> bool:
    return len(tokenizer) >= MULTILINGUAL_FROM


def words_of(texts: list[str]) -> list[str]:
    """Without numbers, addresses, tags and the like, which every vocabulary cuts up."""
    found = (word.strip(".,;:!?\"'()") for text in texts for word in text.split())
    return [word for word in found if word and (word.isalpha() or not word.isascii()) and script_of(word)]


def tokens_per_word(tokenizer: Tokenizer, words: list[str]) -> float:
    return sum(map(len, tokenizer.encode_many(words))) / max(len(words), 1)


def unknown_characters(tokenizer: Tokenizer, text: str) -> str:
    """Those for which the vocabulary has no token. One unknown token can stand for a whole sentence of them."""
    ids, spans = tokenizer.encode_with_spans(text)
    unknown = (text[start:end] for id_, (start, end) in zip(ids, spans, strict=True) if id_ == tokenizer.special.unk)
    return "".join("".join(unknown).split())


def is_unreadable(tokenizer: Tokenizer, text: str) -> bool:
    """Whether so much of it is unknown that a model's answer means little."""
    return len(unknown_characters(tokenizer, text)) > UNREADABLE_FROM * len("".join(text.split()))


def scripts_of(texts: Iterable[str]) -> set[str]:
    return set(filter(None, map(script_of, texts)))


def script_of(text: str) -> str:
    """That of its first letter, as Unicode's names begin: LATIN, CYRILLIC, CJK. Empty where it has none."""
    return next(filter(None, map(_script_of_character, text)), "")


@functools.cache
def _script_of_character(character: str) -> str:
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "").partition(" ")[0] if is_letter else ""


def alphabets_of(texts: Iterable[str]) -> set[str]:
    """The script of each letter. Most tokens are Latin, so each Latin letter beyond A to Z also counts by itself."""
    letters = set("".join(texts).lower())
    return scripts_of(letters) | {letter for letter in letters if script_of(letter) == "LATIN" and not letter.isascii()}


def tokens_in_alphabets(tokenizer: Tokenizer, alphabets: Set[str]) -> np.ndarray:
    """The ids of all tokens that these alphabets spell, so that text in them is cut as the whole vocabulary cuts it.

    Single Latin letters stay too, so that a foreign name is not unknown.
    """
    texts = map(tokenizer.plain_text, tokenizer.all_tokens)
    kept = [alphabets_of(text) <= alphabets or (len(text) == 1 and script_of(text) == "LATIN") for text in texts]
    return np.union1d(np.flatnonzero(kept), list(tokenizer.special))
