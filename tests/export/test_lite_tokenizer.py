import contextlib
import csv
import io
import random
import unicodedata
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from albert_tf.export.tflite.lite_tokenizer import LiteTokenizer

from albert_tf.storage.hub import locate
from albert_tf.text import vocabulary
from albert_tf.text.files import read_lines
from albert_tf.text.loading import open_tokenizer
from albert_tf.text.sentencepiece_tokenizer import SentencePieceTokenizer
from tests import toy, wordpiece
from tests.checks import read_file

SIZE = 4096
ODD = [
    *"aé ßİΣς東𠀀한ﬁ…½😀\u0301\u200b\ufeff\xa0\x85\x1c\x01\t\n.,'`!▁\u1100\u1161\u11a8ｶﾞ",
    "''",
    "[SEP]",
    "a\0a",
    "ล่ะ",
    "Anna",
]


def in_litert(tokenizer):
    """Takes bytes; gives the ids, and the bytes of each."""
    twin, module = LiteTokenizer(tokenizer), tf.Module()
    spec = tf.TensorSpec([SIZE], tf.uint8, "text")
    module.run = tf.function(lambda text: twin(tf.cast(text, tf.int32))._asdict(), [spec], autograph=False)
    with contextlib.redirect_stdout(io.StringIO()):
        content = tf.lite.TFLiteConverter.from_concrete_functions(
            [module.run.get_concrete_function()], module
        ).convert()
    runner = Interpreter(model_content=content).get_signature_runner()

    def run(data):
        found = {
            name: x.tolist()[:-1] for name, x in runner(text=np.frombuffer(data.ljust(SIZE, b"\0"), np.uint8)).items()
        }
        return found["ids"], list(zip(found["starts"], found["ends"], strict=True))

    return run


def ties_among(tokenizer, run, texts):
    ties = 0
    for text in texts:
        (ids, spans), (found, found_spans) = tokenizer.encode_with_spans(text), run(text.encode())
        if found != ids:
            assert tokenizer.is_tie(ids, found), text
            ties += 1
        else:
            assert found_spans == [(len(text[:start].encode()), len(text[:end].encode())) for start, end in spans], text
    return ties


@pytest.mark.parametrize("kind", ["sentencepiece", "wordpiece"])
def test_odd_text_gets_the_same_tokens_and_any_bytes_get_some(tokenizer, tmp_path, kind):
    tokenizer = open_tokenizer(wordpiece.saved_bert(tmp_path)) if kind == "wordpiece" else tokenizer
    run, rng = in_litert(tokenizer), random.Random(0)
    odd = ["".join(rng.choices(ODD, k=rng.randint(0, 12))) for _ in range(1000)]
    assert ties_among(tokenizer, run, [*odd, *toy.raw_sentences(), "a" * 100, "a" * 101]) <= 2
    for _ in range(500):
        data = rng.randbytes(rng.choice([1, 2, 5, 60, SIZE]))
        ids, spans = run(data)
        assert all(0 <= id_ < len(tokenizer) for id_ in ids) and all(0 <= a <= b <= len(data) for a, b in spans), data


@pytest.fixture(scope="module")
def real_texts(shared):
    """20,000: tweets, comments and German requests; and every line of Wikipedia's that goes beyond Latin letters."""
    data = shared / "data"
    texts = [e.text for e in read_file(data / "wnut17/wnut17train.conll", "tag")]
    texts += [row[0] for row in csv.reader((data / "everyday/german-test.csv").read_text().splitlines())]
    for path in (*sorted((data / "wikipedia/doc/AA").iterdir()), data / "wikitext-2-raw/wiki.valid.raw.gz"):
        texts += [line[:900] for line in read_lines(path) if any(ord(c) >= 0x370 and c.isalpha() for c in line[:900])]
    comments = [line.split("\t")[0] for line in read_lines(data / "goemotions/train.tsv.gz")]
    texts += comments[: 20_000 - len(texts)]
    letters = Counter(unicodedata.name(c, "?").split()[0] for text in texts for c in set(text) if c.isalpha())
    assert {"LATIN", "GREEK", "CYRILLIC", "ARABIC", "CJK", "HIRAGANA"} <= letters.keys()
    return texts


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["albert/albert-base-v2", "intfloat/e5-small-v2", "dslim/bert-base-NER", "trimmed", "trained"]
)
def test_real_texts_get_the_same_ids_and_offsets(large_checkpoints, real_texts, name):
    tokenizer = open_tokenizer(locate(name if "/" in name else "albert/albert-base-v2", weights=False))
    if name == "trimmed":
        tokenizer = tokenizer.trimmed(np.zeros(len(tokenizer), int), 5000)[0]
    elif name == "trained":
        tokenizer = SentencePieceTokenizer(vocabulary.train(real_texts[::2], 8000, cased=True, keep_accents=True))
    rng = random.Random(0)
    odd = ["".join(rng.choices(ODD, k=rng.randint(0, 12))) for _ in range(1000)]
    ties = ties_among(tokenizer, in_litert(tokenizer), real_texts + odd)
    print(f"{name}: {ties} ties")
    assert ties < len(real_texts) / 1000
