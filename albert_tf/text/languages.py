"""How well a vocabulary spells a language, and which part of a multilingual one that language needs."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from albert_tf.text.tokenizer import Tokenizer

MULTILINGUAL_FROM = 200_000  # tokens
FOR_ONE_SCRIPT = 85_000  # tokens that stay, where all of the text is in one script
WITHOUT_LETTERS = 3000  # tokens that stay: digits, punctuation and emoji
FOREIGN_LETTER = 8  # a token with a letter that the text lacks counts as this many times rarer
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


def tokens_for_language(tokenizer: Tokenizer, used: Collection[str]) -> np.ndarray:
    """The ids of the `used` tokens, and of the commonest others of their scripts. Low ids are common tokens."""
    texts = list(map(tokenizer.plain_text, tokenizer.all_tokens))
    is_used = np.isin(tokenizer.all_tokens, list(used))
    own = [texts[index] for index in np.flatnonzero(is_used)]
    alphabet = set("".join(own).lower())
    counts = Counter(filter(None, map(script_of, own)))
    allowed = {script: round(FOR_ONE_SCRIPT * (count / counts.total()) ** 0.5) for script, count in counts.items()}

    scripts = np.array(list(map(script_of, texts)))
    scripts[list(tokenizer.special)] = ""
    is_foreign = np.array([not (text.isascii() or alphabet.issuperset(text.lower())) for text in texts])
    is_character = np.array([len(text) <= 1 for text in texts])
    rarity = np.arange(len(texts)) * np.where(is_foreign, FOREIGN_LETTER, 1)
    kept = is_used | np.array([text.isascii() for text in texts]) & is_character
    kept[list(tokenizer.special)] = True
    for script, count in (allowed | {"": WITHOUT_LETTERS}).items():
        members = np.flatnonzero(scripts == script)
        kept[members[is_character[members]]] = True  # so that no word becomes unknown
        longer = members[~is_character[members]]
        kept[longer[np.argsort(rarity[longer], kind="stable")[:count]]] = True
    return np.flatnonzero(kept)
