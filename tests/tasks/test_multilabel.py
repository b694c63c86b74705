import csv
import json

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks.features import Example
from albert_tf.tasks.multilabel import Multilabel
from albert_tf.tasks.scoring.thresholds import best_thresholds
from tests.checks import read_file, written

TASK = Multilabel(None, Card("multilabel", ("a", "b", "c")))
SETS = [("late", "wrong size"), (), ("wrong size",)]
SAVED = {
    "commas.csv": 'text,labels\none,"late, wrong size"\ntwo,\nthree,wrong size\n',
    "bars.csv": "Tags;Text\nlate|wrong size;one\n;two\nwrong size;three\n",
    "python.csv": "text,labels\none,\"['late', 'wrong size']\"\ntwo,[]\nthree,['wrong size']\n",
    "numpy.tsv": "text\tlabels\none\t['late' 'wrong size']\ntwo\t[]\nthree\t['wrong size']\n",
    "marks.csv": "id,text,late,wrong size\n7,one,1,1\n8,two,0,0\n9,three,0,1\n",
    "hashes.csv": "text,labels\none,late#wrong size\ntwo,NaN\nthree,wrong size\n",
    "sets.csv": 'text,labels\none,"{late,""wrong size""}"\ntwo,{}\nthree,{wrong size}\n',
    "tuples.csv": "text,labels\none,\"('late', 'wrong size')\"\ntwo,()\nthree,\"('wrong size',)\"\n",
    "lines.csv": 'text,labels\none,"late\nwrong size"\ntwo,\nthree,wrong size\n',
    "constant.csv": "text,late,wrong size,notes,seen\none,1,1,,1\ntwo,0,0,,1\nthree,0,1,,1\n",
    "crosses.csv": "text,late,wrong size\none,x,X\ntwo,,\nthree,,x\n",
    "lists.jsonl": "\n".join(json.dumps({"text": "t", "labels": labels}) for labels in SETS),
}


def read(source, task=None, **names):
    task = task or Multilabel(None, Card())
    return [example.target for example in task.reader.read(as_source(source), Columns.of(names, task.card))]


@pytest.mark.parametrize("name", SAVED)
def test_each_way_to_write_labels_gives_the_same_sets(tmp_path, name):
    (tmp_path / name).write_text(SAVED[name])
    assert read(tmp_path / name) == SETS


def test_rows_and_dataframes_give_the_same_sets():
    assert read([("t", list(labels)) for labels in SETS]) == SETS
    assert read(pandas.DataFrame({"text": list("xyz"), "labels": map(np.array, SETS)})) == SETS
    assert read([("t", [1, 0, 1]), ("u", [0.0, 0.0, 0.0])], TASK) == [("a", "c"), ()]


def test_label_columns_can_be_named_and_a_wrong_one_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,a,b,checked,stars\nt,1,0,1,1\nu,1,1,1,5\n")
    assert read(tmp_path / "a.csv", label=["A", "b"]) == read(tmp_path / "a.csv", label="a,b") == [("a",), ("a", "b")]
    assert read(tmp_path / "a.csv", Multilabel(None, Card("multilabel", ("a", "b")))) == [("a",), ("a", "b")]
    for names, cause in ((["a", "z"], "a.csv:2: no column named 'z'"), (["a", "stars"], "a.csv:3: 'stars' is '5'")):
        with pytest.raises(AlbertError, match=cause):
            read(tmp_path / "a.csv", label=names)


def answers(task, scores):
    return [task.decode(Example(""), [], [{"scores": np.float32(row)}]) for row in scores]


def labelled(truth):
    return [Example("", target=tuple(np.compress(row, TASK.card.labels))) for row in truth]


@given(st.integers(0, 99))
def test_the_scores_are_scikit_learns(seed):
    truth, scores = np.random.default_rng(seed).random((2, 30, 3))
    expected = {f"f1_{kind}": f1_score(truth > 0.6, scores > 0.5, average=kind) for kind in ("micro", "macro")}
    assert TASK.scorer.score(labelled(truth > 0.6), answers(TASK, scores)) == pytest.approx(expected)


def test_thresholds_beat_a_half_on_new_rows():
    rng = np.random.default_rng(0)
    scores = rng.beta([2, 1, 0.5], 6, (2, 2000, 3))
    truth = rng.random(scores.shape) < scores
    tuned, half = (
        f1_score(truth[1], scores[1] >= t, average="micro") for t in (best_thresholds(truth[0], scores[0]), 0.5)
    )
    assert tuned > half + 0.1


def test_a_rare_label_with_low_scores_is_answered_as_often_as_it_occurs():
    rng = np.random.default_rng(0)
    scores = rng.beta([4, 0.5], [4, 50], (2, 20_000, 2))
    truth = rng.random(scores.shape) < scores
    answered = (scores[1] >= best_thresholds(truth[0], scores[0])).sum(0)
    assert answered[1] == pytest.approx(truth[0].sum(0)[1], rel=0.15)


def test_scores_that_ignore_the_text_seldom_pass_even_with_thresholds_that_suit_them():
    rng, passes = np.random.default_rng(0), 0
    for _ in range(20):
        examples, scores = labelled(rng.random((100, 3)) < [0.6, 0.2, 0.05]), rng.beta([6, 2, 1], 4, (100, 3))
        tuned = TASK.with_thresholds(TASK.scorer.best_thresholds(examples, answers(TASK, scores)))
        passes += tuned.scorer.p_value(examples, answers(tuned, scores)) <= 0.025
    assert passes <= 2


@pytest.mark.slow
def test_predict_gives_the_labels_that_pass_their_thresholds_best_first(cli, trained, tmp_path):
    text = "Anna saw a great film. Elif went to Oslo."
    answer = cli("predict", trained("multilabel"), text)[0]
    assert answer["labels"] == sorted(["film", "pos"], key=answer["scores"].get, reverse=True)
    assert cli("predict", trained("multilabel"), text, "--top", 1)[0]["labels"] == answer["labels"][:1]
    cli("predict", trained("multilabel"), "Anna saw a dull soup. Elif went to Oslo.", "--out", tmp_path / "out.csv")
    assert next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))["labels"] == ""
    assert len(json.loads((trained("multilabel") / "albert_tf.json").read_text())["thresholds"]) == 3


def test_numbered_labels_are_in_the_order_of_their_numbers_however_long(tokenizer):
    examples = [Example("a", target=("10", "9")), Example("b", target=("9" * 5000,))]
    assert Multilabel(tokenizer, Card()).reader.describe(examples).labels == ("9", "10", "9" * 5000)


def cells_file(tmp_path, cells):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "labels"), *(("t", cell) for cell in cells)])
    return tmp_path / "a.csv"


@given(
    st.lists(st.tuples(st.lists(st.sampled_from(["rent", "C#", "gas bill"]), unique=True), st.sampled_from(",;|#"))),
    st.sampled_from([str, str.upper]),
)
def test_any_mix_of_joiners_and_letter_cases_gives_the_same_labels(world, rows, case):
    alone = ["rent", "C#", "gas bill"]
    cells = [case(joiner.join(labels)) for labels, joiner in rows] + alone * (len(rows) + 1)
    found = [example.target for example in read_file(cells_file(world, cells), "multilabel")]
    assert found[: len(rows)] == [tuple(labels) for labels, _ in rows]


@pytest.mark.parametrize(
    "cells, sets",
    [
        (["Food, drink; Rent", "Food, drink"], [("Food, drink", "Rent"), ("Food, drink",)]),
        (["tax/rent", "tax", "rent", "in/out"], [("tax", "rent"), ("tax",), ("rent",), ("in/out",)]),
        (["7.0", "7, 8", "8,8.0"], [("7",), ("7", "8"), ("8",)]),
        (["[1. 0. 1.]", "(False, True, False)", "[true, true, false]"], [("0", "2"), ("1",), ("0", "1")]),
    ],
)
def test_a_cell_is_split_only_into_labels(tmp_path, cells, sets):
    assert [example.target for example in read_file(cells_file(tmp_path, cells), "multilabel")] == sets


@pytest.mark.parametrize("bad", ["[0, ?, 1]", "[0, 1]", "{'tax': 1, 'rent': 0}", "#N/A"])
def test_a_cell_that_does_not_fit_its_column_is_named(tmp_path, bad):
    with pytest.raises(AlbertError, match="a.csv:3: "):
        read(cells_file(tmp_path, ["[0, 0, 1]", bad, "[1, 1, 0]"]))


def test_sets_in_python_are_lists():
    assert read([("t", {"tax", "rent"}), ("u", frozenset())]) == [("rent", "tax"), ()]


@pytest.mark.parametrize(
    "content",
    [
        "text,tax,rent,Reviewed\nt,1,0,1\nu,0,1,0\n",
        "text,tax,rent,paid\nt,1,0,TRUE\nu,0,1,FALSE\n",
        "member,text,city,tax,rent\n1,t,Graz,1,0\n0,u,Linz,0,1\n",
    ],
)
def test_a_column_of_marks_that_is_unlike_the_labels_is_refused_with_the_flag_that_reads_the_file(tmp_path, content):
    with pytest.raises(AlbertError, match="--label-column tax,rent$"):
        read(written(tmp_path / "a.csv", content))
    assert read(tmp_path / "a.csv", label="tax,rent") == [("tax",), ("rent",)]


def test_one_wrong_mark_does_not_hide_its_column(tmp_path):
    with pytest.raises(AlbertError, match="a.csv:3: 'gas' is 'maybe'"):
        read(written(tmp_path / "a.csv", "text,tax,rent,gas\nt,1,0,1\nu,0,1,maybe\nv,0,1,0\n"))


@pytest.mark.parametrize("content, said", [("text,A,b\nt,1,0\nu,0,1\n", "'c'"), ("text,a\nt,1\nu,0\n", "'b', 'c'")])
def test_a_label_with_no_column_is_left_out_of_the_score(tmp_path, capsys, content, said):
    examples = TASK.reader.read_labelled(written(tmp_path / "a.csv", content), Columns())
    predictions = answers(TASK, [[0.9, 0.1, 0.9], [0.1, 0.9, 0.9]])
    assert TASK.scorer.score(examples, predictions) == {"f1_micro": 1, "f1_macro": 1}
    assert "c" not in [row["label"] for row in TASK.reporter.breakdown(examples, predictions)["per_label"]]
    assert f"no column for {said}" in capsys.readouterr().err


@pytest.mark.parametrize("top", [3.8e-4, 5e-5])
def test_a_rare_label_with_tiny_scores_is_answered(top):
    scores = np.linspace(0.95 * top, top, 1000)[:, None]
    truth = np.arange(1000)[:, None] >= 997
    assert np.array_equal(scores >= best_thresholds(truth, scores), truth)
