import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

import albert_tf
from albert_tf.storage.hub import locate
from albert_tf.text.loading import open_tokenizer, unpack_tokenizer
from albert_tf.text.wordpiece_tokenizer import Normalisation, WordPieceTokenizer
from tests import toy, wordpiece
from tests.checks import read_file, written

ODD = [
    "Chloe\u0301 ",
    "\u200b",
    "\0",
    "\1",
    "\xa0",
    "ΟΣ",
    "İ",
    "하",
    "ভালো",
    "東京。",
    "≠",
    "a" * 100,
    "é" * 60,
    "##ing",
    "x0x",
]
words = st.sampled_from([*toy.NAMES, *toy.GOOD, *ODD, " ", " ", ",", "\n", "😀", "ﬁ", "[MASK]", "[SEP]"])
texts = st.lists(words | st.text(st.characters(exclude_categories=["Cs"]), max_size=3), max_size=12).map("".join)


def in_graph(tokenizer):
    return tf.function(tokenizer.in_graph(True).tokenize_with_offsets, [tf.TensorSpec([None], tf.string)])


def assert_graph_agrees(tokenizer, graph, batch):
    found = (part.to_list() for part in graph(tf.constant(batch)))
    for text, ids, starts, ends in zip(batch, *found, strict=True):
        expected, spans = tokenizer.encode_with_spans(text)
        byte_at = [0, *itertools.accumulate(len(character.encode()) for character in text)]
        assert (ids, starts, ends) == (expected, [byte_at[a] for a, _ in spans], [byte_at[b] for _, b in spans]), text


@functools.cache
def twins(normalisation):
    tokenizer = wordpiece.tokenizer(normalisation)
    return tokenizer, in_graph(tokenizer)


@pytest.mark.parametrize("normalisation", [Normalisation(), wordpiece.CASED])
@given(st.lists(texts, min_size=1, max_size=4))
@example(toy.AWKWARD + ODD)
@example([""])
def test_the_graph_gives_the_ids_and_offsets_of_python(normalisation, batch):
    assert_graph_agrees(*twins(normalisation), batch)


@pytest.mark.parametrize("name", ["bert-base-uncased", "bert-base-cased", "bert-base-chinese"])
def test_the_graph_agrees_with_python_on_released_vocabularies(large_checkpoints, shared, name):
    tokenizer = open_tokenizer(locate(f"google-bert/{name}", weights=False))
    batch = [example.text_b for example in read_file(shared / "data" / "glue" / "QNLI" / "dev.tsv.gz")[:3000]]
    chinese = (shared / "cases" / "chinese-corpus.txt").read_text(encoding="utf-8").splitlines()
    tweets = [example.text for example in read_file(shared / "data" / "wnut17" / "wnut17train.conll", "tag")]
    batch += chinese + tweets
    assert_graph_agrees(tokenizer, in_graph(tokenizer), batch + toy.AWKWARD + ODD)


def test_words_are_cut_by_the_longest_token_and_spans_keep_their_accents():
    tokenizer, text = wordpiece.tokenizer(), "Filming CAFE\u0301, 東京😀"
    ids, spans = tokenizer.encode_with_spans(text)
    assert tokenizer.tokens(ids) == ["film", "##ing", "c", "##a", "##f", "##e", ",", "東", "京", "[UNK]"]
    assert [text[a:b] for a, b in spans] == ["Film", "ing", "C", "A", "F", "E\u0301", ",", "東", "京", "😀"]
    assert np.flatnonzero(tokenizer.word_starts(np.array(ids))).tolist() == [0, 2, 6, 7, 8, 9]


@given(texts)
def test_no_text_yields_a_special_id(text):
    tokenizer = wordpiece.tokenizer()
    assert set(tokenizer.encode(text + "\ud800")) & set(tokenizer.special) <= {tokenizer.special.unk}


@pytest.mark.parametrize("normalisation", [Normalisation(), wordpiece.CASED, Normalisation(True, False, False)])
def test_each_form_of_its_files_gives_it_back(tmp_path, normalisation):
    tokenizer = wordpiece.tokenizer(normalisation)
    packed = tokenizer.packed_files()
    resaved = packed | {"vocab.txt": b"\xef\xbb\xbf" + packed["vocab.txt"].replace(b"\n", b"\r\n")}
    forms = [tokenizer.folder_files(64, True), {tokenizer.file_name: tokenizer.file_content}, packed, resaved]
    for index, files in enumerate(forms):
        for name, content in files.items():
            written(tmp_path / str(index) / name, content)
        assert open_tokenizer(tmp_path / str(index)).digest == tokenizer.digest
    assert unpack_tokenizer(packed, "a file").digest == tokenizer.digest


@pytest.mark.parametrize("odd", ["", "\r", "a\nb"])
def test_a_reader_that_skips_empty_lines_finds_each_token_at_its_id(odd):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", odd, "tea"]
    packed = WordPieceTokenizer(tokens, Normalisation()).packed_files()
    assert [line for line in packed["vocab.txt"].splitlines() if line].index(b"tea") == 6
    assert unpack_tokenizer(packed, "a file").encode("tea") == [6]


@pytest.mark.parametrize(
    ("tokens", "settings", "cause"),
    [
        (b"a\nb\n", {}, r"it has no \[PAD\]"),
        (b"\xff", {}, "not UTF-8"),
        (b"a", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        (b"a", {"never_split": ["a-b"]}, "never_split"),
    ],
)
def test_a_vocabulary_that_would_be_misread_is_refused(tmp_path, tokens, settings, cause):
    written(tmp_path / "vocab.txt", tokens)
    written(tmp_path / "tokenizer_config.json", settings)
    with pytest.raises(albert_tf.AlbertError, match=cause):
        open_tokenizer(tmp_path)


def test_trimming_keeps_used_tokens_and_can_still_spell():
    tokenizer = wordpiece.tokenizer()
    used = np.bincount(tokenizer.encode("a superb garden"), minlength=len(tokenizer))
    thin, old_ids = tokenizer.trimmed(used, 163)
    assert len(thin) == 163 < len(tokenizer) and thin.all_tokens == tokenizer.tokens(old_ids.tolist())
    assert thin.tokens(thin.encode("superb garden oslo")) == ["superb", "garden", "o", "##s", "##l", "##o"]
