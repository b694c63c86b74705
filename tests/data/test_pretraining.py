"""Statistics of the real tf.data pipeline, on text that tells where each word came from."""

import itertools
import re

import numpy as np
import pytest

import albert_tf
from albert_tf.data.dataset import step_dataset
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from tests.checks import SPECIAL

LENGTH = 256
CLS, SEP, MASK = SPECIAL.cls, SPECIAL.sep, SPECIAL.mask


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbered")
    lines = ("".join(f"Doc {doc} line {line} of it.\n" for line in range(150)) for doc in range(40))
    (folder / "text.txt").write_text("\n".join(lines))
    albert_tf.prepare(folder / "text.txt", folder / "corpus", vocab_size=40)
    return Corpus(folder / "corpus")


def draw(corpus, steps=20, **options):
    """The rows of some batches, with `original` ids beside the corrupted ones."""
    source = PretrainingBatches(options.pop("stream", corpus.train), corpus.tokenizer, 100, LENGTH, **options)
    batches = list(step_dataset(source, 0, steps, range(1), 1).as_numpy_iterator())
    rows = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    rows["original"], rows["chosen"] = rows["ids"].copy(), np.zeros(rows["ids"].shape, bool)
    row, slot = rows["word_weights"].nonzero()
    rows["original"][row, rows["positions"][row, slot]] = rows["words"][row, slot]
    rows["chosen"][row, rows["positions"][row, slot]] = True
    return rows


@pytest.fixture(scope="module")
def rows(numbered):
    return draw(numbered)


def places(corpus, rows):
    """For each row with whole sentences on both sides: their (document, line), and its label."""
    for ids, mask, segments, swapped in zip(
        *(rows[k] for k in ("original", "mask", "segment_ids", "swapped")), strict=True
    ):
        texts = [corpus.tokenizer.processor.decode(ids[(segments == side) & (mask > 0)].tolist()) for side in (0, 1)]
        sides = [[tuple(map(int, m)) for m in re.findall(r"doc (\d+) line (\d+) of", text)] for text in texts]
        if all(sides):
            yield *sides, swapped


def test_fifteen_percent_are_chosen_and_no_mark_or_padding(rows):
    assert rows["chosen"].sum() / (rows["original"] > MASK).sum() == pytest.approx(0.15, abs=0.003)
    assert not np.isin(rows["original"][rows["chosen"]], (0, CLS, SEP)).any()


def test_chosen_pieces_are_masked_replaced_or_kept_80_10_10(rows, numbered):
    shown, original = rows["ids"][rows["chosen"]], rows["original"][rows["chosen"]]
    lucky = 0.1 / (len(numbered.tokenizer) - 5)  # a random piece that is the right one
    assert np.mean(shown == MASK) == pytest.approx(0.8, abs=0.01)
    assert np.mean(shown == original) == pytest.approx(0.1 + lucky, abs=0.01)
    assert shown.min() >= MASK


def test_whole_words_are_masked(rows, numbered):
    starts = np.array([numbered.tokenizer.word_starts(ids) for ids in rows["original"]])
    inside_a_word = ~starts[:, 1:]
    assert (inside_a_word & rows["chosen"][:, 1:]).sum() > 1000
    assert (rows["chosen"][:, 1:] == rows["chosen"][:, :-1])[inside_a_word].all()


def test_spans_of_n_words_have_weight_one_over_n(rows, numbered):
    # A span is cut short at the budget, a [SEP] or another span, and spans that touch read as one.
    lengths = []
    for ids, chosen in zip(rows["original"], rows["chosen"], strict=True):
        words = chosen[numbered.tokenizer.word_starts(ids)]
        lengths += [len(list(run)) for masked, run in itertools.groupby(words) if masked]
    counts = np.bincount(lengths)[1:4]
    np.testing.assert_allclose(counts / counts.sum(), np.array([6, 3, 2]) / 11, atol=0.05)


def test_pairs_are_neighbours_in_one_document_and_half_are_swapped(rows, numbered):
    found = list(places(numbered, rows))
    assert len(found) > 1500 and rows["swapped"].mean() == pytest.approx(0.5, abs=0.04)
    for first, second, swapped in found:
        assert len({document for document, _ in first + second}) == 1
        assert swapped == (first[0] > second[0])


def test_nsp_takes_its_negatives_from_elsewhere(numbered):
    found = list(places(numbered, draw(numbered, 5, sentence_task="nsp")))
    assert all(first[0][0] == second[0][0] and first[0] < second[0] for first, second, label in found if not label)
    assert np.mean([first[0][0] != second[0][0] for first, second, label in found if label]) > 0.9


def test_a_tenth_of_the_rows_are_short(rows):
    assert np.mean(rows["mask"].sum(1) < LENGTH) == pytest.approx(0.1, abs=0.025)


def test_the_mask_cap_holds(numbered):
    assert draw(numbered, 1, mask_cap=20)["chosen"].sum(1).max() == 20


def test_held_out_documents_are_never_trained_on(rows, numbered):
    held = draw(numbered, 2, stream=numbered.held_out)
    seen, unseen = ({first[0][0] for first, _, _ in places(numbered, part)} for part in (rows, held))
    assert unseen and not seen & unseen and len(seen | unseen) == 40


def test_a_batch_depends_on_seed_and_step_alone(numbered):
    source = PretrainingBatches(numbered.train, numbered.tokenizer, 8, 64)
    sought = next(step_dataset(source, 10**9, 10**9 + 1, range(1), 1).as_numpy_iterator())["ids"]
    assert np.array_equal(sought, np.concatenate([source(10**9, part, 2)["ids"] for part in (0, 1)]))
    assert not np.array_equal(sought, source(10**9 + 1)["ids"])
    assert not np.array_equal(sought, PretrainingBatches(numbered.train, numbered.tokenizer, 8, 64, 1)(10**9)["ids"])
