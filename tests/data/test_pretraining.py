"""Statistics of the real tf.data pipeline, on text that tells where each word came from."""

import contextlib
import dataclasses
import itertools
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import albert_tf
from albert_tf.data import chunks
from albert_tf.data.dataset import checked_service, step_dataset
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus, TokenStream
from tests import toy
from tests.checks import SPECIAL, batch_at, dataset_ops, weight_gap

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


def test_chosen_tokens_are_masked_replaced_or_kept_80_10_10(rows, numbered):
    shown, original = rows["ids"][rows["chosen"]], rows["original"][rows["chosen"]]
    lucky = 0.1 / (len(numbered.tokenizer) - 5)  # a random token that is the right one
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


def test_no_span_crosses_from_one_segment_into_the_other(rows):
    row, middle = np.arange(len(rows["ids"])), (rows["original"] == SEP).argmax(axis=1)
    before, after = rows["chosen"][row, middle - 1], rows["chosen"][row, middle + 1]
    assert np.mean(before & after) == pytest.approx(before.mean() * after.mean(), abs=0.01)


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
    sought = batch_at(source, 10**9)["ids"]
    assert np.array_equal(sought, np.concatenate([batch_at(source, 10**9, part, 2)["ids"] for part in (0, 1)]))
    assert not np.array_equal(sought, batch_at(source, 10**9 + 1)["ids"])
    assert not np.array_equal(sought, batch_at(dataclasses.replace(source, seed=1), 10**9)["ids"])


def test_a_pass_reads_every_token_once_and_a_seek_lands_where_reading_on_does(numbered, monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK", 1000)
    monkeypatch.setattr(chunks, "LANES", 4)
    stream = TokenStream(numbered.train.paths * 2, numbered.train.sizes * 2, numbered.tokenizer)
    reader = chunks.Chunks(stream, 0, 0)
    assert reader.per_visit > 1 and len(reader.runs) % reader.lanes == 0
    visits = tf.data.Dataset.range(len(reader.runs) // reader.lanes).flat_map(reader.of_visit)
    read = np.bincount(np.concatenate(list(visits)))[MASK:]
    stored = 2 * np.bincount(np.fromfile(stream.paths[0], stream.dtype))[MASK:]
    assert (read <= stored).all() and read.sum() > 0.995 * stored.sum()

    source = PretrainingBatches(stream, numbered.tokenizer, 6, 64)
    whole = [batch["ids"] for batch in step_dataset(source, 0, 400, range(1), 1)]
    parts = [batch["ids"] for batch in step_dataset(source, 257, 400, range(1, 3), 3)]
    assert np.array_equal(np.stack(whole)[257:, 2:].reshape(-1, 2, 64), parts)


def test_rows_are_well_formed_whatever_the_lengths_of_sentences_and_documents(numbered, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK", 97)  # so that blocks end anywhere
    rng, ids = np.random.default_rng(0), []
    for _ in range(300):
        for size in rng.choice([1, 2, 3, 9, 400], rng.integers(2, 5), p=[0.3, 0.2, 0.2, 0.28, 0.02]):
            ids += [*rng.integers(5, len(numbered.tokenizer), size), SEP]
        ids.append(CLS)
    np.array(ids, "<u2").tofile(tmp_path / "shard")
    (tmp_path / "empty").touch()
    stream = TokenStream([str(tmp_path / "empty"), str(tmp_path / "shard")], [0, len(ids)], numbered.tokenizer)
    batch = batch_at(PretrainingBatches(stream, numbered.tokenizer, 1000, 16), 0)
    for row, mask, segments in zip(batch["ids"], batch["mask"], batch["segment_ids"], strict=True):
        middle, end = np.flatnonzero(row == SEP)
        assert row[0] == CLS and 1 < middle < end - 1 and (row[1:] != CLS).all()
        assert np.array_equal(mask, row > 0) and np.array_equal(np.flatnonzero(segments), range(middle + 1, end + 1))
    assert batch["word_weights"].any(1).mean() > 0.7


WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
dispatcher = service.DispatchServer()
address = dispatcher.target.split("://")[1]
workers = [service.WorkerServer(service.WorkerConfig(address)) for _ in range(int(sys.argv[1]))]
print(address, flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def data_service(workers):
    """In a process that imports only TensorFlow."""
    command = [sys.executable, "-I", "-c", WORKER, str(workers)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_the_graph_has_no_python_and_no_state(numbered):
    data = step_dataset(PretrainingBatches(numbered.train, numbered.tokenizer, 8, 64), 0, 9, range(2), 2)
    ops = dataset_ops(data)
    assert "FixedLengthRecordDatasetV2" in ops
    assert not [op for op in ops if "Py" in op or "Generator" in op]
    random = [op for op in ops if "Random" in op or "Shuffle" in op]
    assert random and not any(op_def_registry.get(op).is_stateful for op in random)


@pytest.mark.slow
def test_the_data_service_gives_the_same_batches_and_weights(numbered, corpus, tmp_path):
    def batches(service=None):
        source = PretrainingBatches(numbered.train, numbered.tokenizer, 100, LENGTH)
        data = step_dataset(source, 3, 60, range(1), 1, service and checked_service(service))
        return [b"".join(map(np.ndarray.tobytes, tf.nest.flatten(batch))) for batch in data.as_numpy_iterator()]

    settings = {"architecture": toy.MICRO, "steps": 5, "held_out_pairs": 20}
    with data_service(1) as address:
        assert batches(address) == (local := batches())
        albert_tf.pretrain(corpus, out=tmp_path / "served", data_service=address, **settings)
    albert_tf.pretrain(corpus, out=tmp_path / "local", **settings)
    assert weight_gap(tmp_path / "served", tmp_path / "local") == 0
    with data_service(2) as address:
        assert sorted(batches(address)) == sorted(local)
    with pytest.raises(albert_tf.AlbertError, match="no dispatcher answers"):
        albert_tf.pretrain(corpus, out=tmp_path / "none", data_service=address, **settings)


def test_no_autotuning_thread_can_hold_up_the_end_of_a_run(numbered):
    source = PretrainingBatches(numbered.train, numbered.tokenizer, 4, LENGTH)
    scored, trained = source.dataset(0, 1, range(4)), step_dataset(source, 0, 1, range(1), 1)
    assert scored.options().autotune.enabled is False and trained.options().autotune.enabled is False
