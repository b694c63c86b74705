"""Examples that are cut once, and their batches."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf.data.fixed_batches import FixedBatches
from albert_tf.data.fixed_corpus import EncodedExamples
from albert_tf.data.fixed_examples import TextExample, fitted, sample_examples
from albert_tf.data.masking import Masking
from albert_tf.tasks.features import make_row
from albert_tf.text.corpus import LINES_IF_UNMARKED, Document, read_documents
from tests import toy
from tests.checks import batch_at, dataset_ops, written

LINES = [f"{name} saw a {word} {thing}" for name in toy.NAMES for word in toy.GOOD + toy.BAD for thing in toy.THINGS]


def stories(count, sentences=6):
    return [Document([f"Anna saw film {n} at {hour}." for hour in range(sentences)], False) for n in range(count)]


@pytest.mark.parametrize("layout", ["lines", LINES_IF_UNMARKED])
def test_each_line_is_a_text_however_the_file_was_saved(tmp_path, layout):
    lines = [f"{line}. And then it was over, and all of them went home" for line in LINES]  # as wide as a book's
    path = written(tmp_path / "lines.txt", "\ufeff" + "\r\n".join(lines) + "\r\n\r\n")
    assert list(read_documents(path, layout)) == [Document([line], False) for line in lines]


def test_a_file_that_marks_its_documents_keeps_them_beside_lines(tmp_path):
    path = written(tmp_path / "wiki", '<doc id="1" title="A">\nA\n\nIt rained.\nIt stopped.\n</doc>\n')
    assert list(read_documents(path, "lines")) == [Document(["It rained.", "It stopped."], False)]


def test_a_line_as_long_as_a_paragraph_is_a_document_of_its_sentences(tmp_path):
    path = written(tmp_path / "long.txt", "It rained all day. " * 30 + "\nshort\n")
    assert [len(each.sentences) for each in read_documents(path, "lines")] == [30, 1]


def test_lines_give_no_pairs_and_each_is_taken_once(tokenizer):
    train, held_out = sample_examples([Document([line], False) for line in LINES * 2], tokenizer, 32, 1000, 0)
    assert held_out and sorted(train + held_out) == sorted(map(TextExample, LINES))


def test_a_pair_is_two_consecutive_parts_of_one_document_and_says_which_came_first(tokenizer):
    documents = stories(300)
    train, held_out = sample_examples(documents, tokenizer, 500, 5000, 0)
    whole = "\n".join(" ".join(document.sentences) for document in documents)
    pairs = [example for example in train if example.second]
    assert 0.3 < np.mean([pair.swapped for pair in pairs]) < 0.7
    for first, second, swapped in pairs:
        assert (f"{second} {first}" if swapped else f"{first} {second}") in whole
    stories_of = [{example.first.split()[3] for example in part} for part in (train, held_out)]
    assert stories_of[1] and not stories_of[0] & stories_of[1]


def test_a_large_corpus_is_sampled_from_all_of_it_by_the_seed(tokenizer):
    samples = [sample_examples(stories(400, 1), tokenizer, 64, 50, seed)[0] for seed in (0, 0, 1)]
    numbers = [int(example.first.split()[3]) for example in samples[0]]
    assert len(numbers) == 50 and min(numbers) < 100 < 300 < max(numbers)
    assert samples[0] == samples[1] != samples[2]


@given(st.text(max_size=80), st.text(max_size=80), st.integers(8, 24))
def test_any_text_is_cut_to_fit_and_keeps_its_start(tokenizer, first, second, length):
    for example in fitted([TextExample(first, second)], tokenizer, length):
        ids, join, spans = example.encode(tokenizer)
        assert 0 < join <= len(ids) == len(spans) <= length - 2 - bool(second)
        assert first.startswith(example.first) and second.startswith(example.second)


@pytest.fixture(scope="module")
def examples(tokenizer):
    rng = random.Random(0)
    texts = [" ".join(rng.sample(LINES, rng.randint(1, 5))) for _ in range(94)]
    return EncodedExamples([TextExample(text, rng.choice(["", LINES[0]]), True) for text in texts], tokenizer)


def test_an_epoch_has_each_example_once_with_new_masks_and_little_padding(examples, tokenizer):
    data = FixedBatches(examples, tokenizer, 8, Masking()).dataset(0, 24, range(8))
    epochs, real, padded = [[], []], 0, 0
    for step, batch in enumerate(data.as_numpy_iterator()):
        for row in np.flatnonzero(batch["weight"]):
            ids, used = batch["ids"][row][batch["mask"][row] > 0], batch["word_weights"][row] > 0
            ids[batch["positions"][row][used]] = batch["words"][row][used]
            second = int(batch["segment_ids"][row].sum())
            assert batch["pair_weights"][row] == bool(second)
            epochs[step // 12].append((ids.tolist(), len(ids) - second, batch["positions"][row][used].tolist()))
            real, padded = real + len(ids), padded + batch["ids"].shape[1]
        assert not batch["word_weights"][batch["weight"] == 0].any()
    rows = [
        make_row(tokenizer.special, tokenizer.encode(first), tokenizer.encode(second) if second else None, 500)
        for first, second, _ in examples.examples
    ]
    for epoch in epochs:
        assert sorted(each[:2] for each in epoch) == sorted((row.ids, row.segment_b_start) for row in rows)
    assert sorted(epochs[0]) != sorted(epochs[1]) and real > 0.85 * padded
    assert not {"PyFunc", "EagerPyFunc", "PyFuncStateless"} & dataset_ops(data)


def test_a_batch_is_the_same_however_it_is_split(examples, tokenizer):
    batches = FixedBatches(examples, tokenizer, 8, Masking(), seed=3)
    whole, halves = batch_at(batches, 5), [batch_at(batches, 5, part, 2) for part in range(2)]
    for name, values in whole.items():
        assert np.array_equal(values, np.concatenate([half[name] for half in halves]))
