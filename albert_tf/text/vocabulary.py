"""Making SentencePiece files that normalise by themselves: new ones, adopted ones, trimmed ones."""

import functools
import io
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from albert_tf.core.errors import AlbertError, first_line
from albert_tf.text.marks import SELF_NORMALISING, SPECIAL_TOKENS, WORD_START
from albert_tf.text.rules import Rules, character_runs

_RAW: dict[str, Any] = {"add_dummy_prefix": False, "escape_whitespaces": False, "remove_extra_whitespaces": False}
# These are SentencePiece's values. The unknown token scores the penalty below the rarest token. A user-defined symbol
# scores the bonus for each byte after its first.
UNKNOWN_PENALTY, FIXED_BONUS = 10.0, 0.1
_QUOTES = {"``": '"', "''": '"'}
_ACCENTS = re.compile("[\u0300-\u036f]")


def parse(proto: bytes) -> Any:
    return sentencepiece_model_pb2.ModelProto.FromString(proto)  # type: ignore[attr-defined]


def default_table() -> bytes:
    """Returns the compiled table of SentencePiece's default normalisation."""
    usual = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    return parse(usual.serialized_model_proto()).normalizer_spec.precompiled_charsmap


def train(sentences: Iterable[str], size: int, cased: bool, keep_accents: bool, characters: str = "") -> bytes:
    """Trains a unigram vocabulary of `size` tokens, or fewer where the text cannot fill it.

    Each of `characters` gets a token, however rare it is in the text.
    """
    sentencepiece.set_min_log_level(2)
    nfkc = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc", **_RAW)

    def fold(text: str) -> str:
        text = text if cased else text.lower()
        return text if keep_accents else "".join(map(_without_accents, text))

    rules = {source: fold(target) for source, target in nfkc.decompile()}
    rules = {**_character_rules(fold), **rules}
    normalizer = sentencepiece.SentencePieceNormalizer(norm_map=list(rules.items()), **_RAW)
    output = io.BytesIO()
    required: dict[str, Any] = {"required_chars": fold(characters)} if characters else {}
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(normalizer.normalize, sentences),
            normalization_rule_name="identity",
            model_writer=output,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.99995,
            **required,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            control_symbols=list(SPECIAL_TOKENS[2:]),
            num_threads=8,  # fixed, because the result depends on it
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        cause = first_line(error).rsplit("] ", 1)[-1]
        raise AlbertError(f"no vocabulary of {size:,} tokens fits this text: {cause}") from None
    return _with_rules(parse(output.getvalue()), rules)


def holds_marks(tokens: list[str]) -> bool:
    """Returns whether the vocabulary's language needs combining marks, as Hindi and Thai do."""
    marked = sum(any(unicodedata.category(c)[0] == "M" for c in token) for token in tokens if not token.isascii())
    return marked > len(tokens) / 200


@functools.lru_cache(2)  # it takes a second, and a command may open a checkpoint several times
def adopt(proto: bytes, lower: bool, strip_accents: bool, split_commas: bool = True) -> bytes:
    """Builds the normalisation that transformers applies around a released vocabulary into the file itself."""
    sentencepiece.set_min_log_level(2)
    model = parse(proto)
    own = dict(sentencepiece.SentencePieceNormalizer(model_proto=proto, **_RAW).decompile())

    def fold(text: str) -> str:
        if strip_accents:
            decomposed = unicodedata.normalize("NFKD", text)
            text = "".join(c for c in decomposed if unicodedata.category(c)[0] != "M")
        return "".join(own.get(c, c) for c in (text.lower() if lower else text))

    composing = {} if strip_accents else {source: fold(target) for source, target in own.items()}
    # ALBERT splits "2010," into "2010" and ",": such tokens keep their ids and are never chosen.
    for token in model.pieces if split_commas else ():
        if token.piece[-1] == "," and token.piece[-2:-1].isdigit():
            token.score = -100.0
    return _with_rules(model, {**composing, **_character_rules(fold), "\x85": " ", **_QUOTES})


def never_choosing(proto: bytes, ids: list[int]) -> bytes:
    """Returns the vocabulary with these tokens scored so low that any other segmentation wins. All ids stay."""
    model = parse(proto)
    for index in ids:
        model.pieces[index].score = -1000.0
    return model.SerializeToString()


def most_needed(proto: bytes, used: np.ndarray, size: int) -> np.ndarray:
    """Returns the sorted ids of the `size` tokens that are most worth keeping.

    Every single character stays, so no word becomes unknown; then come the tokens with the
    highest count in `used`, then the commonest of the language.
    """
    tokens = parse(proto).pieces
    needed = [
        token.type in (token.CONTROL, token.UNKNOWN) or len(token.piece.lstrip(WORD_START)) <= 1 for token in tokens
    ]
    ranking = np.lexsort(np.array([[token.score for token in tokens], used, needed]))[::-1]
    return np.sort(ranking[: max(size, sum(needed))])


def keeping(proto: bytes, ids: np.ndarray) -> bytes:
    model, trimmed = parse(proto), parse(proto)
    del trimmed.pieces[:]
    trimmed.pieces.extend(model.pieces[index] for index in ids)
    trimmed.trainer_spec.vocab_size = len(ids)
    return trimmed.SerializeToString()


def _without_accents(character: str) -> str:
    # Only Latin and Greek letters: in other scripts, and in Cyrillic й, a mark is part of the letter.
    decomposed = unicodedata.normalize("NFD", character)
    return _ACCENTS.sub("", decomposed) if decomposed[0] < "\u0400" else character


def _character_rules(fold: Callable[[str], str]) -> dict[str, str]:
    characters = map(chr, range(1, sys.maxunicode + 1))
    assigned = (c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs"))
    return {c: folded for c in assigned if (folded := fold(c)) != c}


def _with_rules(model: Any, rules: dict[str, str]) -> bytes:
    compiled = sentencepiece.SentencePieceNormalizer(norm_map=list(rules.items()))
    table = parse(compiled.serialized_model_proto()).normalizer_spec.precompiled_charsmap
    model.normalizer_spec.precompiled_charsmap = table
    model.normalizer_spec.name = SELF_NORMALISING
    return model.SerializeToString()


def as_rules(proto: bytes) -> Rules:
    model = parse(proto)
    spec, normalizer = model.trainer_spec, model.normalizer_spec
    marks_words = normalizer.add_dummy_prefix and normalizer.remove_extra_whitespaces and normalizer.escape_whitespaces
    if spec.model_type != spec.UNIGRAM or spec.byte_fallback or spec.treat_whitespace_as_suffix or not marks_words:
        raise AlbertError("only a unigram vocabulary with SentencePiece's usual spacing can read text; add --ids-only")
    usual = {id_: token for id_, token in enumerate(model.pieces) if token.type == token.NORMAL}
    fixed = {id_: token for id_, token in enumerate(model.pieces) if token.type == token.USER_DEFINED}
    scores = {id_: token.score for id_, token in usual.items()}
    unknown = next(id_ for id_, token in enumerate(model.pieces) if token.type == token.UNKNOWN)
    scores[unknown] = min(scores.values()) - UNKNOWN_PENALTY
    scores |= {id_: FIXED_BONUS * (len(token.piece.encode()) - 1) for id_, token in fixed.items()}

    symbols = tuple(token.piece for token in fixed.values())  # these are never normalised
    own = (
        sentencepiece.SentencePieceNormalizer(model_proto=proto, **_RAW).decompile()
        if normalizer.precompiled_charsmap
        else []
    )
    rules = {WORD_START: " "} | {source: target for source, target in own if not source.startswith(symbols)}
    rules = {source: target.replace(WORD_START, " ") for source, target in rules.items()} | {s: s for s in symbols}
    return Rules(
        character_runs({source: target for source, target in rules.items() if len(source) == 1}),
        {source: target for source, target in rules.items() if len(source) > 1},
        {token.piece.replace(WORD_START, " "): id_ for id_, token in (usual | fixed).items()},
        scores,
    )
