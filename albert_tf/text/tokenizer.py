"""What the rest of the package may ask of a tokenizer, whatever its kind."""

import functools
import re
import unicodedata
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from albert_tf.text.rules import Rules

Span = tuple[int, int]
MASK_TEXT = "[MASK]"  # as users type it

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han: scripts that put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class SpecialIds(NamedTuple):
    pad: int
    unk: int
    cls: int
    sep: int
    mask: int


class Tokenizer(ABC):
    """The base class of all tokenizers.

    The vocabulary file does its own lower-casing and accent stripping, so every client gets the same ids.
    """

    file_name: ClassVar[str]  # the name of the one file that holds the whole tokenizer
    metadata_options: ClassVar[int]  # its kind, in the `ProcessUnitOptions` of TFLite's metadata
    file_content: bytes
    special: SpecialIds
    separators: int = 1  # how many [SEP] stand between the texts of a pair
    bare_space: int  # the id of a lone word-start mark, which belongs to the next word; -1 if there is none

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """Returns the text's ids, without [CLS] and [SEP]. No text yields a special id, except the unknown token's."""

    @abstractmethod
    def encode_many(self, texts: list[str]) -> list[np.ndarray]:
        """Encodes each text as `encode` does. Other Python threads can run meanwhile."""

    @abstractmethod
    def encode_with_spans(self, text: str) -> tuple[list[int], list[Span]]:
        """Returns the text's ids, and each token's character span in `text`. A span excludes leading spaces."""

    @abstractmethod
    def tokens(self, ids: list[int]) -> list[str]:
        """Returns the token of each id, as the vocabulary writes it."""

    @abstractmethod
    def plain_text(self, token: str) -> str:
        """Returns the token without the mark that shows whether it starts a word."""

    @abstractmethod
    def starts_word(self, token: str) -> bool: ...

    @abstractmethod
    def normalize(self, text: str) -> str: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash that is equal for two files that hold the same tokens and treat case and accents alike."""

    @abstractmethod
    def trimmed(self, used: np.ndarray, size: int) -> tuple["Tokenizer", np.ndarray]:
        """Returns a tokenizer of about `size` tokens, and the old id of each token.

        It keeps the tokens that have a high count in `used`.
        """

    @abstractmethod
    def keeping(self, ids: np.ndarray) -> "Tokenizer":
        """Returns a tokenizer that has only these tokens, renumbered."""

    @abstractmethod
    def by_character(self) -> "Tokenizer":
        """Returns a tokenizer with the same ids that splits scripts without spaces into single characters."""

    @abstractmethod
    def folder_files(self, length: int, has_segments: bool) -> dict[str, bytes]:
        """Returns the tokenizer's files for a model folder. transformers gives the same ids from them."""

    def packed_files(self) -> dict[str, bytes]:
        """Returns the tokenizer's files for an export. MediaPipe reads the first one."""
        return {self.file_name: self.file_content}

    def mediapipe_difference(self) -> str | None:
        """Describes the kind of text for which MediaPipe's tokenizer gives other ids. Returns None if there is none."""
        return None

    @abstractmethod
    def in_graph(self, with_offsets: bool) -> Any:
        """Returns the same tokenizer in TensorFlow ops. It has `tokenize` and, if asked, `tokenize_with_offsets`."""

    @abstractmethod
    def rules(self) -> Rules:
        """Returns the tables from which the same tokenizer is built in TFLite's ops."""

    def is_tie(self, one: list[int], other: list[int]) -> bool:
        """Returns whether two tokenizations of a text are equally good, so that an export may give either."""
        return False

    def encode_with_masks(self, text: str) -> list[int]:
        first, *others = text.split(MASK_TEXT)
        ids = self.encode(first)
        for part in others:
            ids += [self.special.mask, *self.encode(part)]
        return ids

    def unknown_share(self, ids: list[int]) -> float:
        """Returns the share of unknown tokens among the tokens that stand for some text."""
        no_text = sum(ids.count(id_) for id_ in (self.bare_space, self.special.cls, self.special.sep))
        return ids.count(self.special.unk) / max(len(ids) - no_text, 1)

    @property
    def cased(self) -> bool:
        return "A" in self.normalize("A")

    @functools.cached_property
    def all_tokens(self) -> list[str]:
        return self.tokens(list(range(len(self))))

    def whole_words(self, ids: list[int]) -> list[str]:
        """Returns the text of the tokens that start a word and have only letters."""
        texts = (self.plain_text(token) for token in self.tokens(ids) if self.starts_word(token))
        return [text for text in texts if text and all(unicodedata.category(c)[0] in "LM" for c in text)]

    @functools.cached_property
    def word_endings(self) -> dict[str, int]:
        """Maps the text of each token that continues a word to its id."""
        return {self.plain_text(token): id_ for id_, token in enumerate(self.all_tokens) if not self.starts_word(token)}

    @functools.cached_property
    def word_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays by token id: whether a word must start at the token, and whether a word must end with it."""
        alone = np.array([_stands_alone(self.plain_text(token)) for token in self.all_tokens])
        alone[list(self.special)] = True
        alone[self.special.unk] = False
        return alone | np.array([self.starts_word(token) for token in self.all_tokens]), alone

    def word_starts(self, ids: np.ndarray) -> np.ndarray:
        """Returns which tokens of each row begin a word.

        A punctuation mark counts as a word, and so does a token of Han or Thai.
        """
        opens, closes = self.word_edges
        starts = opens[ids]
        starts[..., 1:] |= closes[ids[..., :-1]]
        starts[..., 1:] &= (ids[..., :-1] != self.bare_space) | (ids[..., 1:] == self.special.sep)
        starts[..., :1] = True
        return starts


def _stands_alone(token: str) -> bool:
    is_punctuation = token != "" and all(unicodedata.category(c)[0] in "PS" for c in token)
    return is_punctuation or bool(UNSPACED.match(token))


def encodable(text: str) -> str:
    """Replaces surrogates with U+FFFD. JSON can hold half of an emoji, which has no UTF-8 form."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def character_offsets(text: str, byte_offsets: np.ndarray) -> np.ndarray:
    """Converts offsets in a text's UTF-8 bytes to offsets in its characters."""
    data = np.frombuffer(encodable(text).encode(), np.uint8)
    return np.searchsorted(np.flatnonzero(data & 0xC0 != 0x80), byte_offsets)


def transformers_inputs(has_segments: bool) -> list[str]:
    return ["input_ids", *(["token_type_ids"] if has_segments else []), "attention_mask"]
