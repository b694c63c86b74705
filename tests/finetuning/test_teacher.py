import json
from types import SimpleNamespace

import numpy as np
import pytest
from albert_tf.finetuning.teacher import Unlabelled, _vectors, mixed_copies, prepare_lessons

import albert_tf
from albert_tf.finetuning.start import can_teach, choose_teacher
from albert_tf.fitting.frozen import FrozenEncoder, Probe
from albert_tf.fitting.label_names import name_rows
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import SMALL_MODEL, TEACHER_MODEL
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests.checks import ROOT, read_file, written


def frozen_teacher(examples):
    source, labels = ModelFolder.open(TEACHER_MODEL), tuple(sorted({example.target for example in examples}))
    task = Classify(source.tokenizer(), source.card.for_new_task("classify", 128)).with_card(labels=labels)
    return FrozenEncoder.of(source, task, examples, 0, "float32")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("card_arrival,GetWeather,top-up,7", ["card arrival", "Get Weather", "top up"]),
        ("LABEL_0,LABEL_1,LABEL_2", []),
        ("spam,ham", []),
    ],
)
def test_names_that_are_words_become_rows(labels, expected):
    assert [row.text for row in name_rows(Classify(None, Card("classify", tuple(labels.split(",")))))] == expected


def test_a_mixed_copy_is_the_start_of_one_row_and_the_end_of_another():
    rows = [Example("a1 a2 a3 a4", target="a"), Example("b1 b2 b3 b4", target="b")]
    copies = [copy.text.split() for copy in mixed_copies(rows, 200, np.random.default_rng(0))]
    assert ["a1", "a2", "b3", "b4"] in copies and any(len(words) < 4 for words in copies)
    assert all(words and [word[1] for word in words] == sorted({word[1] for word in words}) for words in copies)


@pytest.mark.parametrize(
    ("student", "teacher", "tfidf", "is_taught"),
    [(0.3, 0.2, 0.4, True), (0.3, 0.29, 0.4, False), (0.005, 0.001, 0.4, False), (0.3, 0.2, 0.1, False)],
)
def test_a_teacher_must_beat_tfidf_and_clearly_a_student_with_something_to_learn(student, teacher, tfidf, is_taught):
    def encoder(loss):
        return SimpleNamespace(probe=lambda pooling: Probe(None, None, loss, 0.0), tfidf_loss=lambda: tfidf)

    assert bool(choose_teacher(encoder(student), lambda name: encoder(teacher))) == is_taught


@pytest.mark.slow
@pytest.mark.parametrize(("name", "expected"), [("snips", False), ("banking", True)])
def test_no_teacher_is_taken_where_the_words_alone_tell_the_labels(shared, paraphrase_model, name, expected):
    if name == "snips":
        rows = map(json.loads, (shared / "data/everyday/snips-train.jsonl").read_text().splitlines())
        examples = [Example(row["text"], target=row["intent"]) for row in rows]
    else:
        examples = read_file(shared / "data/banking77/train-10.csv", "classify")[:350]
    assert can_teach(frozen_teacher(examples)) == expected


@pytest.mark.slow
def test_unlabelled_text_improves_the_teacher_even_where_the_student_has_no_steps_for_it(shared, paraphrase_model):
    examples = read_file(shared / "data/banking77/train.csv", "classify")
    labels = sorted({example.target for example in examples})[:15]
    by_label = [[example for example in examples if example.target == label] for label in labels]
    rows, texts, new = ([e for each in by_label for e in each[part]] for part in np.s_[:3, 3::2, 4::2])
    teacher = frozen_teacher(rows)
    vectors = _vectors(teacher, rows, new)[len(rows) :]

    def accuracy(texts):
        unlabelled = Unlabelled([Example(example.text) for example in texts], room=0)
        head = prepare_lessons(teacher, teacher, rows, unlabelled, 0).head
        answers = head(vectors).argmax(1)
        return np.mean([labels[answer] == example.target for answer, example in zip(answers, new, strict=True)])

    assert accuracy(texts) > accuracy([]) + 0.01


@pytest.mark.slow
def test_a_teacher_gives_the_model_a_head_that_works(paraphrase_model, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.finetuning.start.TEACHER_LEAD", 10)
    lines = (ROOT / "examples/support.csv").read_text().splitlines(keepends=True)
    train, more = (
        written(tmp_path / "train.csv", "".join(lines[:97])),
        written(tmp_path / "more.csv", "".join(lines[:1] + lines[97:])),
    )
    albert_tf.finetune(train, unlabelled=more, start=SMALL_MODEL, epochs=3, out=tmp_path / "run")
    record, task = ModelFolder.open(tmp_path / "run").trained_rows(), albert_tf.load(tmp_path / "run").definition
    assert not all(record.unseen(task, [Example(line.rpartition(",")[0]) for line in lines[97:]]))
    assert "all-MiniLM" in (tmp_path / "run/plan.json").read_text()
    assert albert_tf.load(tmp_path / "run").evaluate(ROOT / "examples/support-new.csv")["accuracy"] > 0.7
