"""Starting from the names of the labels or from a FAQ, and choosing the next rows to label."""

import csv
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import albert_tf
from albert_tf.finetuning.given import read
from albert_tf.finetuning.next_rows import unsure_and_varied
from albert_tf.fitting.prototypes import nearest_prototype
from albert_tf.options.training import FinetuneOptions
from albert_tf.tasks.labels.label_spellings import in_words
from tests.checks import ROOT, read_file, written

ROWS, NEW_ROWS = ROOT / "examples/support.csv", ROOT / "examples/support-new.csv"
LABELS = sorted({row.target for row in read_file(ROWS)})
FAQ = """Question,Answer
How long does delivery take?,"Two days, as a rule.
We ship on weekdays."
Can I get a refund?,"Yes, within 30 days."
May I return a gift?,"Yes, within 30 days."
Which cards do you take?,Visa and Mastercard.
I forgot my password,Use the reset link.
When are you open?,From 9 to 5.
"""


@pytest.fixture(scope="module")
def from_names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    return albert_tf.finetune(labels=LABELS, unlabelled=ROWS, out=folder / "model")


def test_names_and_unlabelled_text_give_a_classifier_with_no_score_and_a_next_step(from_names):
    assert not {"accuracy", "learnt"} & from_names.keys() and "no score" in from_names["scored_on"]
    assert "review --model" in from_names["next_step"] and from_names["start"] == "mini"
    model = albert_tf.load(from_names["out"])
    assert model.evaluate(NEW_ROWS)["accuracy"] > 0.6
    assert np.mean([each["score"] >= model.min_score for each in model.predict_file(NEW_ROWS)]) > 0.8
    assert max(each["score"] for each in model.predict_many(["", "48213", "who painted that chapel"])) < model.min_score


@pytest.mark.slow
def test_the_chosen_rows_go_back_into_training_and_are_not_chosen_again(cli, from_names, tmp_path):
    truth, out = {row.text: row.target for row in read_file(ROWS)}, tmp_path / "next.csv"
    cli("review", "--model", from_names["out"], "--unlabelled", ROWS, "--rows", 28, "--out", out)
    rows = list(csv.DictReader(out.open(encoding="utf-8")))
    assert len(rows) == 28 and list(rows[0]) == ["text", "label"] and {row["label"] for row in rows} <= set(LABELS)

    corrected = [(row["text"], truth[row["text"]].upper()) for row in rows]
    result = albert_tf.finetune(corrected, labels=",".join(LABELS), unlabelled=ROWS, out=tmp_path / "second")
    assert result["examples"] == 28 and albert_tf.load(result["out"]).definition.card.labels == tuple(LABELS)
    again = albert_tf.review(model=result["out"], unlabelled=ROWS, rows=500)["next_rows"]
    assert {row["text"] for row in again} == truth.keys() - {row["text"] for row in rows}


@pytest.mark.slow
def test_a_faq_gives_a_file_that_holds_its_answers_and_can_be_trained_further(cli, tmp_path):
    result = cli("finetune", "--train", written(tmp_path / "faq.csv", FAQ), "--out", tmp_path / "faq")[0]
    assert "accuracy" not in result
    cli("export", tmp_path / "faq", "--out", tmp_path / "faq.tflite")
    answer = cli("predict", tmp_path / "faq.tflite", "when will my delivery arrive")[0]["label"]
    assert answer == "Two days, as a rule. We ship on weekdays."
    assert answer in zipfile.ZipFile(tmp_path / "faq.tflite").read("labels.txt").decode().splitlines()
    more = [(f"do you take {card}", "Visa and Mastercard.") for card in ("Amex", "cash", "PayPal", "cheques")]
    more += [(f"are you open on {day}", "From 9 to 5.") for day in ("Monday", "Friday", "Sunday", "holidays")]
    further = albert_tf.finetune(more, start=tmp_path / "faq", out=tmp_path / "further", epochs=1)
    assert albert_tf.load(further["out"]).predict("when will my delivery arrive")["label"] == answer


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "late delivery\nrefund\n"),
        ("labels.txt", "\ufefflate delivery\r\n\r\nrefund\r\n"),
        ("labels.txt", "late delivery, refund"),
        ("labels.csv", "Label\nlate delivery\nrefund\n"),
        ("labels.csv", "id;category\n1;late delivery\n2;refund\n"),
    ],
)
def test_a_file_of_labels_gives_what_the_list_gives(tmp_path, name, content):
    found = read(FinetuneOptions(labels=str(written(tmp_path / name, content))))[0]
    assert found.task.card.labels == ("late delivery", "refund") and not found.examples


def test_descriptions_become_rows_and_listed_labels_stand_beside_those_with_rows(tmp_path, capsys):
    path = written(tmp_path / "labels.csv", "label,description\n7,my parcel is late\nrefund,\n")
    found = read(FinetuneOptions(ROWS, labels=path))[0]
    assert set(found.task.card.labels) == {*LABELS, "7", "refund"} and found.examples[-1].text == "my parcel is late"
    assert "not used" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--train is required"),
        (["--labels", "0,1,2"], "'0' has no row, and its name says nothing"),
        (["--labels", "LABEL_0,LABEL_1"], "says nothing"),
        (["--labels", "refund"], "two classes are needed"),
        (["--labels", " , "], "there is no label"),
        (["--labels", "missing.txt"], "missing.txt"),
        (["--labels", "late,refund", "--task", "tag"], "--labels is for classify"),
        (["--labels", "late,refund", "--epochs", 3], "--epochs is for tuning on labelled rows"),
    ],
)
def test_labels_that_nothing_can_be_learnt_from_are_refused(cli, tmp_path, flags, message):
    assert message in cli("finetune", *flags, "--out", tmp_path / "run", fails=True)
    assert not list(tmp_path.iterdir())


def test_a_name_is_its_words():
    labels = ["card_arrival", "PlayMusic", "100_NIGHT_TRIAL", "HR", "7", "x", "class 1", "class 2", "9f3c-77ab"]
    assert list(in_words(labels).values()) == ["card arrival", "Play Music", "100 NIGHT TRIAL", "HR"]


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_unlabelled_texts_move_rough_prototypes_towards_their_clusters(seed):
    rng = np.random.default_rng(seed)
    centres, labels = rng.normal(size=(5, 64)), np.arange(400) % 5
    names, texts = centres + 1.5 * rng.normal(size=(5, 64)), centres[labels] + 1.5 * rng.normal(size=(400, 64))
    alone, moved = (nearest_prototype(names, np.arange(5), np.ones(5), 5, texts, moves) for moves in (False, True))
    assert np.mean((texts @ moved).argmax(1) == labels) > np.mean((texts @ alone).argmax(1) == labels) > 0.4


def test_unsure_rows_of_each_kind_are_chosen_before_sure_and_off_topic_ones():
    kinds = np.array([[0.99, 0.01, 0], [0, 0.01, 0.99], [0.003, 0.003, 0.003], [0.5, 0.5, 0], [0, 0.5, 0.5]])
    scores = np.repeat(kinds, 30, axis=0) * np.random.default_rng(0).uniform(0.95, 1, (150, 3))
    assert sorted(place // 30 for place in unsure_and_varied(scores, 2)) == [3, 4]
    assert len(set(unsure_and_varied(np.ones((9, 3)), 5))) == 5
