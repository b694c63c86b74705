"""ALBERT's tokenizer, and XLM-R's: one SentencePiece file."""

import functools
import hashlib
from typing import Any

import numpy as np
import sentencepiece

from albert_tf.core.errors import AlbertError
from albert_tf.text.graph_ops import import_text_ops
from albert_tf.text.marks import SPECIAL_TOKENS, WORD_START, XLM_R_TOKENS
from albert_tf.text.rules import Rules
from albert_tf.text.tokenizer import UNSPACED, Span, SpecialIds, Tokenizer, encodable

TIE = 1e-6  # as a share of the score of a text


class SentencePieceTokenizer(Tokenizer):
    """A tokenizer that reads one SentencePiece file.

    `vocabulary` and `hugging_face` are imported only where they are used, since the light install has no protobuf.
    """

    file_name = "spiece.model"
    metadata_options = 5

    def __init__(self, file_content: bytes, where: object = file_name) -> None:
        self.file_content = file_content
        self.processor = sentencepiece.SentencePieceProcessor()
        try:
            self.processor.load_from_serialized_proto(file_content)
            first = tuple(self.tokens(list(range(len(SPECIAL_TOKENS)))))
        except (RuntimeError, OSError, IndexError, ValueError):
            raise AlbertError(f"{where}: not a SentencePiece model, or cut off") from None
        is_xlm_r = set(first[:4]) == set(XLM_R_TOKENS[:4])
        self.special = SpecialIds(*map(self.processor.piece_to_id, XLM_R_TOKENS if is_xlm_r else SPECIAL_TOKENS))
        self.separators = 2 if is_xlm_r else 1
        marks = (self.special.cls, self.special.sep, self.special.mask)
        if not (is_xlm_r or first == SPECIAL_TOKENS) or not all(map(self.processor.is_control, marks)):
            raise AlbertError(
                f"{where}: not an ALBERT vocabulary, nor XLM-R's: ids 0 to 4 must be the control tokens "
                f"{' '.join(SPECIAL_TOKENS)}, and they are {' '.join(first)}"
            )
        self.bare_space = self.processor.piece_to_id(WORD_START)

    def __len__(self) -> int:
        return self.processor.get_piece_size()

    def encode(self, text: str) -> list[int]:
        return self.processor.encode(encodable(text))

    def encode_many(self, texts: list[str]) -> list[np.ndarray]:
        return self.processor.encode(texts, num_threads=1, return_type="numpy") if texts else []

    def encode_with_spans(self, text: str) -> tuple[list[int], list[Span]]:
        encoded = self.processor.encode(encodable(text), return_type="offset_mapping")
        spans = [(end - len(text[start:end].lstrip()), end) for start, end in encoded["offsets"]]
        return encoded["ids"], spans

    def tokens(self, ids: list[int]) -> list[str]:
        return self.processor.id_to_piece(ids) if ids else []

    def plain_text(self, token: str) -> str:
        return token.replace(WORD_START, "")

    def starts_word(self, token: str) -> bool:
        return token.startswith(WORD_START)

    def normalize(self, text: str) -> str:
        return self.processor.normalize(text)

    @functools.cached_property
    def digest(self) -> str:
        identity = [self.all_tokens, self.normalize("AÉé")]
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def trimmed(self, used: np.ndarray, size: int) -> tuple[Tokenizer, np.ndarray]:
        from albert_tf.text import vocabulary

        old_ids = vocabulary.most_needed(self.file_content, used, size)
        return self.keeping(old_ids), old_ids

    def keeping(self, ids: np.ndarray) -> Tokenizer:
        from albert_tf.text import vocabulary

        return SentencePieceTokenizer(vocabulary.keeping(self.file_content, ids))

    def by_character(self) -> Tokenizer:
        from albert_tf.text import vocabulary

        plain = map(self.plain_text, self.all_tokens)
        joined = [index for index, text in enumerate(plain) if len(text) > 1 and UNSPACED.search(text)]
        return SentencePieceTokenizer(vocabulary.never_choosing(self.file_content, joined))

    def folder_files(self, length: int, has_segments: bool) -> dict[str, bytes]:
        from albert_tf.text.hugging_face import tokenizer_files

        return {self.file_name: self.file_content, **tokenizer_files(self, length, has_segments)}

    def in_graph(self, with_offsets: bool) -> Any:
        ops = import_text_ops()
        # The fast one breaks ties as SentencePiece does, but gives no offsets.
        kind = ops.SentencepieceTokenizer if with_offsets else ops.FastSentencepieceTokenizer
        return kind(self.file_content)

    def rules(self) -> Rules:
        from albert_tf.text import vocabulary

        return vocabulary.as_rules(self.file_content)

    def is_tie(self, one: list[int], other: list[int]) -> bool:
        """Returns whether two tokenizations of one text have nearly the same score.

        SentencePiece sums in float32 over the whole text, so it cannot tell very close scores apart.
        """
        ours, theirs = (sum(map(self.processor.get_score, ids)) for ids in (one, other))
        same_text = "".join(self.tokens(one)) == "".join(self.tokens(other))
        return same_text and abs(ours - theirs) <= TIE * (abs(ours) + 1000 * one.count(self.special.unk))
