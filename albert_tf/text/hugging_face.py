"""Converts a SentencePiece tokenizer to and from Hugging Face's files, keeping the same ids."""

import base64
from typing import Any

from albert_tf.core.disk import json_bytes
from albert_tf.core.errors import AlbertError
from albert_tf.text.marks import DESCRIPTION, SELF_NORMALISING, SETTINGS, SPECIAL_TOKENS, XLM_R_TOKENS
from albert_tf.text.tokenizer import Tokenizer, transformers_inputs
from albert_tf.text.vocabulary import adopt, default_table, parse

KNOWN_NORMALIZERS = {"Replace", "NFC", "NFKC", "NFKD", "StripAccents", "Lowercase", "Precompiled", "Strip"}


def tokenizer_files(tokenizer: Tokenizer, length: int, has_segments: bool) -> dict[str, bytes]:
    roles = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
    settings = {
        # AlbertTokenizer would replace the normaliser with its own, which strips every script's marks.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": transformers_inputs(has_segments),
        "model_max_length": length,
        "do_lower_case": not tokenizer.cased,
        "keep_accents": "é" in tokenizer.normalize("é"),
        **dict(zip(roles, tokenizer.tokens(list(tokenizer.special)), strict=True)),
    }
    return {
        DESCRIPTION: _in_library(tokenizer).to_str().encode(),
        SETTINGS: json_bytes(settings),
    }


def to_sentencepiece(description: dict[str, Any], where: object) -> bytes:
    """Builds a SentencePiece model from the content of `tokenizer.json`, which is all that transformers 5 saves."""
    try:
        if description["model"]["type"] != "Unigram":
            raise AlbertError(f"{where}: its model is {description['model']['type']}, and not Unigram or WordPiece")
        normalizer = description["normalizer"] or {"normalizers": []}
        steps = {step["type"]: step for step in normalizer.get("normalizers", [normalizer])}
        if unknown := steps.keys() - KNOWN_NORMALIZERS:
            raise AlbertError(f"{where}: its normalizer {min(unknown)} is not supported")
        model, tokens, unknown = parse(b""), description["model"]["vocab"], description["model"]["unk_id"]
        is_xlm_r = tokens[0][0] == "<s>"
        for index, (token, score) in enumerate(tokens):
            kind = "USER_DEFINED" if score == 0 else "NORMAL"
            if token in (XLM_R_TOKENS if is_xlm_r else SPECIAL_TOKENS):
                kind = "UNKNOWN" if index == unknown else "CONTROL"
            model.pieces.add(piece=token, score=score, type=kind)
        table = steps.get("Precompiled", {}).get("precompiled_charsmap")
        model.normalizer_spec.precompiled_charsmap = base64.b64decode(table) if table else default_table()
        ids = {"pad_id": int(is_xlm_r), "unk_id": unknown, "bos_id": -1, "eos_id": -1}
        model.trainer_spec.MergeFrom(type(model.trainer_spec)(vocab_size=len(model.pieces), **ids))
        if is_xlm_r and not steps.keys() & {"Lowercase", "StripAccents"}:  # its table is all that it applies
            model.normalizer_spec.name = SELF_NORMALISING
            return model.SerializeToString()
        # transformers 5 has no rule of its own for a comma after a digit.
        return adopt(model.SerializeToString(), "Lowercase" in steps, "StripAccents" in steps, split_commas=False)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, IndexError) as error:
        raise AlbertError(f"{where}: not a tokenizer of Hugging Face, or damaged ({error!r:.80})") from None


def _in_library(tokenizer: Tokenizer) -> Any:
    import tokenizers  # the light install does not have this package
    from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

    model, special = parse(tokenizer.file_content), tokenizer.special
    library = tokenizers.Tokenizer(models.Unigram([(each.piece, each.score) for each in model.pieces], special.unk))
    library.add_special_tokens(tokenizer.tokens(list(special)))
    # Hugging Face applies the table a grapheme at a time, so longer rules have to come before it.
    quotes = [normalizers.Replace(doubled, '"') for doubled in ("``", "''") if '"' in tokenizer.normalize(doubled)]
    table = normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap)
    library.normalizer = normalizers.Sequence([*quotes, normalizers.NFC(), table])
    library.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    cls, sep = tokenizer.tokens([special.cls, special.sep])
    pair = " ".join([cls, "$A", *[sep] * tokenizer.separators, "$B:1", f"{sep}:1"])
    library.post_processor = processors.TemplateProcessing(
        f"{cls} $A {sep}", pair, [(cls, special.cls), (sep, special.sep)]
    )
    library.decoder = decoders.Metaspace()
    return library
