"""BERT's tokenizer, which DistilBERT and the Chinese ALBERTs use too."""

import dataclasses
import functools
import hashlib
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from albert_tf.core.disk import json_bytes
from albert_tf.core.errors import AlbertError
from albert_tf.text.marks import DESCRIPTION, LONGEST_WORD, SETTINGS, TOKEN_LIST
from albert_tf.text.rules import Rules
from albert_tf.text.tokenizer import Span, SpecialIds, Tokenizer, encodable, transformers_inputs

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")  # anywhere in the vocabulary
CONTINUES = "##"  # starts a token that is not the first of its word


@dataclass(frozen=True)
class Normalisation:
    """BERT's normalisation settings. The fields are named as the keys of `tokenizer_config.json`."""

    do_lower_case: bool = True
    strip_accents: bool = True
    tokenize_chinese_chars: bool = True  # each Chinese character is a word


class WordPieceTokenizer(Tokenizer):
    file_name = DESCRIPTION
    metadata_options = 4
    bare_space = -1

    def __init__(self, tokens: list[str], normalisation: Normalisation, where: object = TOKEN_LIST) -> None:
        self.all_tokens, self.normalisation = tokens, normalisation
        self.ids = {token: index for index, token in enumerate(tokens)}
        if missing := [token for token in SPECIAL_TOKENS if token not in self.ids]:
            raise AlbertError(f"{where}: not a WordPiece vocabulary: it has no {missing[0]}")
        self.special = SpecialIds(*(self.ids[token] for token in SPECIAL_TOKENS))
        self.library = self._in_library()

    def _in_library(self) -> Any:
        """Builds the tokenizer in the `tokenizers` library. It gets no special tokens, so that no text yields one."""
        import tokenizers  # the light install needs it only for these vocabularies

        model = tokenizers.models.WordPiece(self.ids, unk_token="[UNK]", max_input_chars_per_word=LONGEST_WORD)
        library = tokenizers.Tokenizer(model)
        library.normalizer = tokenizers.normalizers.BertNormalizer(
            lowercase=self.normalisation.do_lower_case,
            strip_accents=self.normalisation.strip_accents,
            handle_chinese_chars=self.normalisation.tokenize_chinese_chars,
        )
        library.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        return library

    @functools.cached_property
    def file_content(self) -> bytes:  # type: ignore[override]
        from tokenizers import decoders, processors

        library = self._in_library()
        library.add_special_tokens(list(SPECIAL_TOKENS))
        library.post_processor = processors.BertProcessing(("[SEP]", self.special.sep), ("[CLS]", self.special.cls))
        library.decoder = decoders.WordPiece()
        return library.to_str().encode()

    def __len__(self) -> int:
        return len(self.all_tokens)

    def encode(self, text: str) -> list[int]:
        return self.library.encode(encodable(text)).ids

    def encode_many(self, texts: list[str]) -> list[np.ndarray]:
        return [np.array(each.ids, np.int32) for each in self.library.encode_batch_fast(list(map(encodable, texts)))]

    def encode_with_spans(self, text: str) -> tuple[list[int], list[Span]]:
        encoded = self.library.encode(encodable(text))
        if text.isascii() or not self.normalisation.strip_accents:
            return encoded.ids, encoded.offsets
        return encoded.ids, [(start, self._after_stripped_marks(text, end)) for start, end in encoded.offsets]

    def _after_stripped_marks(self, text: str, end: int) -> int:
        """Moves a token's `end` past the combining marks that normalising removes.

        Otherwise an entity would be quoted without its last accent or vowel sign.
        """
        while end < len(text) and self.strips(text[end]):
            end += 1
        return end

    def strips(self, character: str) -> bool:
        """Returns whether the character is a combining mark that normalising removes."""
        return unicodedata.category(character) == "Mn" and not self.normalize(character)

    def tokens(self, ids: list[int]) -> list[str]:
        return [self.all_tokens[id_] for id_ in ids]

    def plain_text(self, token: str) -> str:
        return token.removeprefix(CONTINUES)

    def starts_word(self, token: str) -> bool:
        return not token.startswith(CONTINUES)

    def normalize(self, text: str) -> str:
        return self.library.normalizer.normalize_str(encodable(text))

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr([self.all_tokens, self.normalize("AÉé中")]).encode()).hexdigest()[:16]

    def trimmed(self, used: np.ndarray, size: int) -> tuple[Tokenizer, np.ndarray]:
        """Trims the vocabulary, but always keeps ASCII and the characters of the used tokens.

        Among equally used tokens, low ids win, since they are the common tokens.
        """
        if size >= len(self):
            return self, np.arange(len(self))
        texts = list(map(self.plain_text, self.all_tokens))
        alphabet = {*map(chr, range(128)), *"".join(texts[index] for index in np.flatnonzero(used))}
        needed = np.array([text in alphabet for text in texts])
        needed[list(self.special)] = True
        is_spare = np.array([len(text) == 1 or text.startswith("[unused") for text in texts])
        ranked = np.lexsort((is_spare, -used, ~needed))  # the last key counts first
        old_ids = np.sort(ranked[: max(size, needed.sum())])
        return self.keeping(old_ids), old_ids

    def keeping(self, ids: np.ndarray) -> Tokenizer:
        return WordPieceTokenizer(self.tokens(ids.tolist()), self.normalisation)

    def by_character(self) -> Tokenizer:
        return self  # Han characters are words already, and `vocab.txt` cannot say more

    def folder_files(self, length: int, has_segments: bool) -> dict[str, bytes]:
        settings = {
            "tokenizer_class": "BertTokenizer",
            "model_input_names": transformers_inputs(has_segments),
            "model_max_length": length,
            **dataclasses.asdict(self.normalisation),
        }
        return {DESCRIPTION: self.file_content, SETTINGS: json_bytes(settings)}

    def packed_files(self) -> dict[str, bytes]:
        # MediaPipe skips an empty line, which would shift every later id. No text yields any of these tokens.
        is_one_line = [bool(token.strip("\r")) and "\n" not in token for token in self.all_tokens]
        lines = "".join(f"{each}\n" if is_one_line[i] else f"[unused {i}]\n" for i, each in enumerate(self.all_tokens))
        return {TOKEN_LIST: lines.encode(), SETTINGS: json_bytes(dataclasses.asdict(self.normalisation))}

    def mediapipe_difference(self) -> str | None:
        return "accents, capitals outside ASCII, or unusual spaces and control characters"

    @functools.cached_property
    def _replacements(self) -> tuple[list[int], list[str]]:
        from albert_tf.text.wordpiece_graph import replacement_table

        def spaced(text: str) -> str:
            return " ".join(word for word, _ in self.library.pre_tokenizer.pre_tokenize_str(self.normalize(text)))

        return replacement_table(spaced, self.strips)

    def rules(self) -> Rules:
        usable = {token: id_ for token, id_ in self.ids.items() if self.plain_text(token) and " " not in token}
        tokens = {" " * self.starts_word(token) + self.plain_text(token): id_ for token, id_ in usable.items()}
        return Rules(dict(zip(*self._replacements, strict=True)), {}, tokens, None)

    def in_graph(self, with_offsets: bool) -> Any:
        from albert_tf.text.wordpiece_graph import GraphWordPiece

        # The op refuses a token that is listed twice. The library uses the last copy, so the others are renamed.
        tokens = [each if self.ids[each] == i and each else f"[unused {i}]" for i, each in enumerate(self.all_tokens)]
        return GraphWordPiece(tokens, *self._replacements)
