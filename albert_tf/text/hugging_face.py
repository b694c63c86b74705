"""A SentencePiece tokenizer as the files of Hugging Face, from which transformers gives the same ids."""

import base64
import json
from typing import Any

from albert_tf.disk import json_bytes
from albert_tf.text.marks import SPECIAL_PIECES, WORD_START
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.text.vocabulary import parse


def tokenizer_files(tokenizer: Tokenizer, length: int) -> dict[str, bytes]:
    roles = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
    settings = {
        # AlbertTokenizer would replace the normaliser with its own, which strips every script's marks.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
        "model_max_length": length,
        "do_lower_case": not tokenizer.cased,
        "keep_accents": "é" in tokenizer.normalize("é"),
        **dict(zip(roles, SPECIAL_PIECES, strict=True)),
    }
    return {
        "tokenizer.json": json.dumps(_description(tokenizer), ensure_ascii=False).encode(),
        "tokenizer_config.json": json_bytes(settings),
    }


def _description(tokenizer: Tokenizer) -> dict[str, Any]:
    model = parse(tokenizer.file_content)
    table = base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()
    # Hugging Face applies the table a grapheme at a time, so longer rules have to come before it.
    quotes = [
        {"type": "Replace", "pattern": {"String": doubled}, "content": '"'}
        for doubled in ("``", "''")
        if '"' in tokenizer.normalize(doubled)
    ]
    spaces = {"type": "Metaspace", "replacement": WORD_START, "prepend_scheme": "always", "split": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)

    def part(name: str, segment: int) -> dict[str, Any]:
        return {"Sequence" if len(name) == 1 else "SpecialToken": {"id": name, "type_id": segment}}

    single = [part("[CLS]", 0), part("A", 0), part("[SEP]", 0)]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": index, "content": piece, "special": True, **flags} for index, piece in enumerate(SPECIAL_PIECES)
        ],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [*quotes, {"type": "NFC"}, {"type": "Precompiled", "precompiled_charsmap": table}],
        },
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, part("B", 1), part("[SEP]", 1)],
            "special_tokens": {
                piece: {"id": piece, "ids": [index], "tokens": [piece]}
                for index, piece in ((tokenizer.special.cls, "[CLS]"), (tokenizer.special.sep, "[SEP]"))
            },
        },
        "decoder": spaces,
        "model": {
            "type": "Unigram",
            "unk_id": tokenizer.special.unk,
            "vocab": [[piece.piece, piece.score] for piece in model.pieces],
            "byte_fallback": False,
        },
    }
