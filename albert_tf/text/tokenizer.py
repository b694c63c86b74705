"""The tokenizer: one SentencePiece file that does its own lower-casing and accent stripping."""

import functools
import hashlib
import re
import unicodedata
from pathlib import Path

import numpy as np
import sentencepiece

from albert_tf.disk import read_json
from albert_tf.errors import AlbertError
from albert_tf.folder import VOCABULARY, ModelFolder

SPECIAL_PIECES = ("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]")
PAD, UNK, CLS, SEP, MASK = range(len(SPECIAL_PIECES))
WORD_START = "▁"
SELF_NORMALISING = "albert_tf"  # the name of the normaliser in a file that needs nothing else

Span = tuple[int, int]

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han: scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Tokenizer:
    def __init__(self, proto: bytes, name: object = VOCABULARY) -> None:
        self.proto = proto
        self.processor = sentencepiece.SentencePieceProcessor()
        try:
            self.processor.load_from_serialized_proto(proto)
            first = tuple(self.processor.id_to_piece(list(range(len(SPECIAL_PIECES)))))
        except (RuntimeError, OSError, IndexError, ValueError):
            raise AlbertError(f"{name}: not a SentencePiece model, or cut off") from None
        if first != SPECIAL_PIECES or not all(map(self.processor.is_control, (CLS, SEP, MASK))):
            raise AlbertError(
                f"{name}: not an ALBERT vocabulary: ids 0 to 4 must be the control pieces "
                f"{' '.join(SPECIAL_PIECES)}, and they are {' '.join(first)}"
            )

    @classmethod
    def open(cls, folder: Path) -> "Tokenizer":
        """Reads a folder's vocabulary; a foreign one gets its normalisation folded in."""
        path = folder / VOCABULARY
        if not path.is_file():
            raise AlbertError(f"{folder}: no {VOCABULARY}")
        tokenizer = cls(path.read_bytes(), path)
        from albert_tf.text import vocabulary

        if vocabulary.parse(tokenizer.proto).normalizer_spec.name == SELF_NORMALISING:
            return tokenizer
        settings_path = folder / "tokenizer_config.json"
        settings = read_json(settings_path) if settings_path.is_file() else {}
        lower, keep = settings.get("do_lower_case", True), settings.get("keep_accents", False)
        return cls(vocabulary.adopt(tokenizer.proto, lower, not keep), path)

    @classmethod
    def of(cls, folder: ModelFolder) -> "Tokenizer":
        tokenizer = cls.open(folder.path)
        if len(tokenizer) != folder.config.vocab_size:
            raise AlbertError(
                f"{folder.path / VOCABULARY}: {len(tokenizer):,} pieces, but the model has "
                f"{folder.config.vocab_size:,}: this is another model's vocabulary"
            )
        return tokenizer

    def __len__(self) -> int:
        return self.processor.get_piece_size()

    def encode(self, text: str) -> list[int]:
        """Ids without [CLS] and [SEP]; no text yields a special id but <unk>."""
        return self.processor.encode(_whole(text))

    def encode_with_spans(self, text: str) -> tuple[list[int], list[Span]]:
        """Also each piece's characters in `text`, without the spaces before it."""
        encoded = self.processor.encode(_whole(text), return_type="offset_mapping")
        spans = [(end - len(text[start:end].lstrip()), end) for start, end in encoded["offsets"]]
        return encoded["ids"], spans

    def encode_with_masks(self, text: str) -> list[int]:
        parts = [self.encode(part) for part in text.split(SPECIAL_PIECES[MASK])]
        return [token for part in parts for token in (MASK, *part)][1:]

    def pieces(self, ids: list[int]) -> list[str]:
        return self.processor.id_to_piece(ids) if ids else []

    @functools.cached_property
    def digest(self) -> str:
        """The same for two files that hold the same pieces and treat case and accents alike."""
        identity = [self.pieces(list(range(len(self)))), self.processor.normalize("AÉé")]
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    @property
    def cased(self) -> bool:
        return "A" in self.processor.normalize("A")

    @functools.cached_property
    def word_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Per id: whether a word must start at it, and whether one must end with it."""
        pieces = self.pieces(list(range(len(self))))
        alone = np.array([_stands_alone(piece.lstrip(WORD_START)) for piece in pieces])
        alone[: len(SPECIAL_PIECES)] = True
        alone[UNK] = False
        return alone | np.array([piece[0] == WORD_START for piece in pieces]), alone

    def word_starts(self, ids: np.ndarray) -> np.ndarray:
        """Which pieces of each row begin a word. A punctuation mark is a word, and so is a piece of Han or Thai."""
        opens, closes = self.word_edges
        starts = opens[ids]
        starts[..., 1:] |= closes[ids[..., :-1]]
        starts[..., 1:] &= (ids[..., :-1] != self.bare_space) | (ids[..., 1:] == SEP)
        starts[..., :1] = True
        return starts

    @functools.cached_property
    def bare_space(self) -> int:
        """The piece that is only a word-start mark; it belongs to the word after it."""
        return self.processor.piece_to_id(WORD_START)


def _stands_alone(piece: str) -> bool:
    marks = piece != "" and all(unicodedata.category(c)[0] in "PS" for c in piece)
    return marks or bool(_UNSPACED.match(piece))


def _whole(text: str) -> str:
    # JSON can hold half of an emoji, which has no UTF-8 form.
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
