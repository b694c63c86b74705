"""`pretrain --teacher`, with a teacher of another vocabulary and width."""

import collections
import json
import shutil
import string

import numpy as np
import pytest

import albert_tf
from albert_tf.data.fixed_batches import FixedBatches
from albert_tf.data.fixed_corpus import FixedCorpus
from albert_tf.data.fixed_examples import TextExample
from albert_tf.data.masking import Masking
from albert_tf.modeling.weights import load_keras
from albert_tf.pretraining.teacher_start import start_from_teacher, vocabulary_text
from albert_tf.pretraining.teacher_targets import Teacher, cache_targets, covering_tokens
from albert_tf.schema.card import Card
from albert_tf.text.loading import open_tokenizer
from albert_tf.training import teacher_cache
from tests import toy, wordpiece
from tests.checks import random_model, weight_gap, written

SETTINGS = {"architecture": toy.MICRO, "vocab_size": 160, "batch_size": 16, "length": 32, "held_out_pairs": 40}
TEXTS = [TextExample(f"{name} went to {city}.") for name in toy.NAMES for city in toy.CITIES]


@pytest.fixture(scope="module")
def teacher_folder(made_once):
    card = Card("embed", length=64, prefixes=("to: ",))
    shape = {"hidden_size": 96, "embedding_size": 96, "num_hidden_layers": 3}
    return made_once("wide teacher", lambda out: wordpiece.saved_bert(out, card, **shape))


@pytest.fixture(scope="module")
def teacher(teacher_folder):
    return Teacher(load_keras(teacher_folder), open_tokenizer(teacher_folder))


def cosines(one, other):
    return np.sum(one * other, -1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


def test_a_token_is_matched_with_the_one_that_covers_its_middle():
    theirs = [(0, 2), (3, 5), (5, 10), (11, 12)]  # "q: un|known !"
    assert covering_tokens([(0, 0), (0, 3), (3, 7), (8, 9), (20, 22)], theirs, 3).tolist() == [1, 1, 2, 3, 3]


def test_the_teacher_reads_with_its_own_prefix_and_gives_a_state_for_each_of_our_tokens(
    teacher, teacher_folder, tokenizer
):
    example = TextExample("Anna saw", "Oslo", True)
    vectors, (states,) = teacher.read([example], tokenizer)
    expected = albert_tf.load(teacher_folder).predict("Anna saw Oslo")["embedding"]
    assert cosines(vectors[0], np.array(expected)) > 0.9999
    special = teacher.tokenizer.special
    ids = np.array([[special.cls, *teacher.tokenizer.encode("to: Anna saw Oslo"), special.sep]])
    inputs = {"ids": ids, "mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)}
    layer = teacher.model.backbone(inputs, details=True)["hidden_states"][2].numpy()[
        0
    ]  # [CLS] to : anna saw oslo [SEP]
    anna, saw, oslo = (len(tokenizer.encode(word)) for word in example.text.split())
    np.testing.assert_allclose(states, layer[[0, *[3] * anna, *[4] * saw, 6, *[5] * oslo, 6]], atol=1e-4)


@pytest.mark.parametrize("width", [8, 96, 128])
def test_a_batch_has_the_targets_of_its_own_examples(teacher, tokenizer, tmp_path, width):
    corpus = FixedCorpus(TEXTS[:20], TEXTS[20:], tokenizer)
    targets = cache_targets(teacher, corpus, width, tmp_path)[1]
    batch = next(FixedBatches(corpus.held_out, tokenizer, 1, Masking(0), targets=targets).scored(10))
    vectors, states = teacher.read(TEXTS, tokenizer)
    tokens, found = np.concatenate(states), []
    for row in range(10):
        ids = batch["ids"][row][batch["mask"][row] > 0].tolist()
        found.append([tokenizer.encode(each.text) for each in TEXTS].index(ids[1:-1]))
        expected = (states[found[-1]] - tokens.mean(0)) / tokens.std(0)
        assert cosines(batch["teacher_states"][row][: len(ids)], expected).min() > 0.999
    assert sorted(found) == list(range(20, 30)) and batch["teacher_vector"].shape[1] == width
    ours, theirs = batch["teacher_vector"][:10], (vectors - vectors.mean(0))[found]
    gap = cosines(ours[:, None], ours) - cosines(theirs[:, None], theirs)
    assert np.abs(gap).mean() < (0.1 if width == 8 else 0.005)


def test_a_cache_that_was_cut_off_is_finished_without_reading_everything_again(
    teacher, tokenizer, tmp_path, monkeypatch
):
    monkeypatch.setattr(teacher_cache, "CHUNK", 6)
    corpus, reads, read = FixedCorpus(TEXTS[:20], TEXTS[20:], tokenizer), [], teacher.read
    cache_targets(teacher, corpus, 64, tmp_path)
    whole = (tmp_path / "teacher").read_bytes()
    cut = written(tmp_path / "cut/teacher", whole[: len(whole) * 7 // 10])
    monkeypatch.setattr(teacher, "read", lambda examples, *rest: reads.append(examples[0]) or read(examples, *rest))
    for _ in range(2):
        cache_targets(teacher, corpus, 64, cut.parent)
    assert cut.read_bytes() == whole and reads == [TEXTS[0], TEXTS[18], TEXTS[24]]


def test_a_disk_that_is_too_small_is_refused_before_the_teacher_reads(teacher, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(1000))
    with pytest.raises(albert_tf.AlbertError, match="only 0 MB are free; make room"):
        cache_targets(teacher, FixedCorpus(TEXTS[:20], TEXTS[20:], tokenizer), 64, tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_the_teachers_words_that_the_text_uses_are_added_to_it(teacher):
    added = {each for each in vocabulary_text(["Anna saw Oslo"], teacher.tokenizer) if len(each) > 1}
    assert added == {"anna", "saw", "oslo"}


def test_words_start_as_alike_as_they_are_for_the_teacher(teacher, tokenizer):
    student = random_model(vocab_size=len(tokenizer), embedding_size=96, hidden_size=128).backbone
    start_from_teacher(student, tokenizer, teacher.model.backbone, teacher.tokenizer, 0)
    words = [
        word for word in tokenizer.whole_words(list(range(len(tokenizer)))) if len(teacher.tokenizer.encode(word)) == 1
    ]
    ours = student.embeddings.words.numpy()[[tokenizer.encode(word)[0] for word in words]]
    theirs = teacher.model.backbone.embeddings.words.numpy()[[teacher.tokenizer.encode(word)[0] for word in words]]
    distances = [np.linalg.norm(each[:, None] - each, axis=-1).ravel() for each in (ours, theirs)]
    assert len(words) > 5 and np.corrcoef(*distances)[0, 1] > 0.999


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sentence-task", "nsp"], "do not go with"),
        (["--data-service", "here:1"], "do not go with"),
        ([], "raw text"),
    ],
)
def test_what_needs_a_prepared_corpus_is_refused_with_a_teacher(cli, corpus, teacher_folder, tmp_path, flags, cause):
    assert cause in cli(
        "pretrain", "--corpus", corpus, "--teacher", teacher_folder, "--out", tmp_path, *flags, fails=True
    )


@pytest.mark.slow
def test_a_taught_run_learns_the_teachers_vectors_and_resumes_to_the_same_weights(
    world, teacher_folder, tmp_path, capsys
):
    shape = toy.MICRO | {"hidden_dropout_prob": 0.1}
    options = SETTINGS | {"teacher": teacher_folder, "steps": 120, "architecture": shape, "learning_rate": 5e-3}
    result = albert_tf.pretrain(world / "days.txt", out=tmp_path / "whole", **options)
    assert result["vector_cosine"] > 0.6 and result["state_cosine"] > 0.6 and "sop_accuracy" in result
    assert "Its outputs need" in capsys.readouterr().err and not (tmp_path / "whole/.work").exists()
    stopped = albert_tf.pretrain(world / "days.txt", out=tmp_path / "broken", max_minutes=1e-6, **options)
    assert not stopped["finished"] and stopped["vector_cosine"] < 0.3
    assert json.loads((tmp_path / "broken/albert_tf.json").read_text())["heads"] == ["mlm"]  # its order is a guess
    capsys.readouterr()
    assert albert_tf.pretrain(world / "days.txt", out=tmp_path / "broken", **options)["finished"]
    assert "The teacher reads" not in capsys.readouterr().err
    assert weight_gap(tmp_path / "whole", tmp_path / "broken") == 0
    tokenizer = open_tokenizer(tmp_path / "whole")
    assert tokenizer.special.unk not in tokenizer.encode(string.printable)


@pytest.mark.slow
def test_lines_are_learnt_without_a_teacher_and_give_no_order_head(tmp_path):
    lines = written(tmp_path / "lines.txt", toy.corpus(600).replace("\nAt", " At").replace("\n\n", "\n"))
    result = albert_tf.pretrain(lines, out=tmp_path / "run", layout="lines", steps=300, float16=True, **SETTINGS)
    assert result["mlm_loss"] < result["unigram_loss"] - 0.5 and "sop_accuracy" not in result
    assert json.loads((tmp_path / "run/albert_tf.json").read_text())["heads"] == ["mlm"]
    assert b'"F32"' not in (tmp_path / "run/model.safetensors").read_bytes()[:10_000]
