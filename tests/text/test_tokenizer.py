import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf.text.loading import train_tokenizer
from tests.checks import SPECIAL

PAD, UNK, CLS, SEP, MASK = SPECIAL
SENTENCES = ["Crème brûlée is Good", "किताब पढ़ो", "น้ำแข็งใส", "мой чай", "東京は大きい"] * 2
texts = st.lists(st.text(max_size=8) | st.sampled_from(["[SEP]", "[CLS]", "[MASK]", "<pad>", " Anna", "é"])).map(
    "".join
)


@pytest.fixture(scope="module")
def uncased():
    return train_tokenizer(SENTENCES, 200, cased=False, keep_accents=False)


def spelt(tokenizer, text):
    return tokenizer.processor.decode(tokenizer.encode(text))


def test_case_and_accents_are_folded_by_the_file_itself(uncased):
    assert spelt(uncased, " CRÈME\xa0 Brûlée ") == "creme brulee"
    assert not uncased.cased


@pytest.mark.parametrize("text", SENTENCES[1:5])
def test_stripping_accents_leaves_other_scripts_whole(uncased, text):
    assert spelt(uncased, text) == unicodedata.normalize("NFKC", text)


def test_a_cased_vocabulary_keeps_capitals_and_accents():
    tokenizer = train_tokenizer(SENTENCES, 200, cased=True, keep_accents=True)
    assert tokenizer.cased and spelt(tokenizer, SENTENCES[0]) == SENTENCES[0]


@given(texts)
def test_no_text_yields_a_special_id(tokenizer, text):
    assert not {PAD, CLS, SEP, MASK} & set(tokenizer.encode(text))
    assert tokenizer.encode_with_masks(text).count(MASK) == text.count("[MASK]")


@given(texts)
def test_spans_are_ordered_and_inside_the_text(tokenizer, text):
    ids, spans = tokenizer.encode_with_spans(text)
    assert ids == tokenizer.encode(text)
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)


def test_spans_count_characters_of_the_text_as_typed(tokenizer):
    text = "😀  CHLOÉ saw"
    ids, spans = tokenizer.encode_with_spans(text)
    after = spans[ids.index(UNK) + 1 :]
    assert text[after[0][0] :] == "CHLOÉ saw" and "".join(text[a:b] for a, b in after) == "CHLOÉsaw"


def test_half_an_emoji_is_unknown_and_no_crash(tokenizer):
    assert tokenizer.encode("anna \ud83d")[0] == tokenizer.encode("anna")[0]


def test_a_trimmed_vocabulary_still_spells_every_word(tokenizer):
    used = np.bincount(tokenizer.encode("morning"), minlength=len(tokenizer))
    trimmed, kept = tokenizer.trimmed(used, len(tokenizer) - 15)
    assert len(trimmed) == len(kept) == len(tokenizer) - 15
    assert kept[trimmed.encode("morning")].tolist() == tokenizer.encode("morning")
    assert spelt(trimmed, "Dmitri saw a superb bridge") == "dmitri saw a superb bridge"
