import csv
import io
import json
import os
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.cli.answer_file import answer_file, write_answers
from albert_tf.cli.main import main
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests.checks import random_model, written

GREAT, DULL = "Anna saw a great film.", "Anna saw a dull film."


@pytest.fixture(scope="module")
def four_labels(tokenizer, world):
    save_folder(random_model(Card("classify", tuple("abcd"), 32), vocab_size=len(tokenizer)), tokenizer, world / "four")
    return world / "four"


@pytest.fixture
def model(exported):
    return exported("classify", "tflite", "int8")


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_top_gives_the_best_labels_in_order(cli, four_labels, tmp_path, capsys):
    scores = cli("predict", four_labels, GREAT)[0]["scores"]
    best = sorted(scores, key=scores.get, reverse=True)
    assert list(cli("predict", four_labels, GREAT, "--top", 3)[0]["scores"]) == best[:3]
    assert list(albert_tf.load(four_labels).predict(GREAT, top=9)["scores"]) == best
    main(["predict", str(four_labels), GREAT, "--top", "2"])
    assert capsys.readouterr().out.split("\t")[::2] == best[:2]
    cli("predict", four_labels, GREAT, "--top", 2, "--out", tmp_path / "out.csv")
    assert [(row["label"], row["label_2"]) for row in read_csv(tmp_path / "out.csv")] == [tuple(best[:2])]


def test_below_min_score_the_label_is_null(cli, four_labels):
    answer = cli("predict", four_labels, GREAT)[0]
    assert cli("predict", four_labels, GREAT, "--min-score", answer["score"] - 0.01) == [answer]
    assert cli("predict", four_labels, GREAT, "--min-score", answer["score"] + 0.01) == [{**answer, "label": None}]


def test_limits_act_on_entities_and_masks_and_are_refused_where_they_mean_nothing(cli, trained, any_model, model):
    lowest = min(entity["score"] for entity in cli("predict", trained("tag"), "Anna went to Oslo.")[0]["entities"])
    assert len(cli("predict", trained("tag"), "Anna went to Oslo.", "--min-score", lowest + 1e-9)[0]["entities"]) == 1
    assert len(cli("predict", trained("fill-mask"), "a [MASK]", "--top", 2)[0]["masks"][0]) == 2
    assert "not for embed" in cli("predict", any_model("embed"), "a", "--top", 2, fails=True)
    assert "from 0 to 1" in cli("predict", model, "a", "--min-score", 80, fails=True)
    assert "above 0" in cli("predict", model, "a", "--top", 0, fails=True)


@pytest.mark.parametrize(
    "content",
    [
        f"{GREAT}\n{DULL}\n",
        f"\ufeffMessages of May\r\n\r\nid;Text\r\n1;{GREAT}\r\n2;{DULL}\r\n",
        f'{{"text": "{GREAT}"}}\n{{"text": "{DULL}"}}\n',
    ],
    ids=["lines", "table", "json"],
)
def test_standard_input_is_read_as_a_file_is(cli, model, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert cli("predict", model, "--input", "-") == list(albert_tf.load(model).predict_many([GREAT, DULL]))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_loses_no_row(cli, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[f"{GREAT}\n{DULL}\n"], daemon=True).start()
    assert [answer["label"] for answer in cli("predict", model, "--input", tmp_path / "pipe")] == ["pos", "neg"]


def test_out_holds_each_whole_row_with_its_answer(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text(f"id,text,label,id\n007,{GREAT},mine,x\n-2,{DULL},=1+1,y\n")
    command = ["predict", model, "--input", tmp_path / "in.csv", "--out"]
    assert cli(*command, tmp_path / "out.csv") == []
    assert [list(row.values())[:5] for row in read_csv(tmp_path / "out.csv")] == [
        ["007", GREAT, "mine", "x", "pos"],
        ["-2", DULL, "'=1+1", "y", "neg"],
    ]
    cli(*command, tmp_path / "out.jsonl")
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert (last["label"], last["predicted_label"], last["predicted_scores"].keys()) == ("=1+1", "neg", {"neg", "pos"})


def test_out_replaces_a_file_only_by_force_and_never_the_input_nor_with_half_an_answer(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text(f"text,id\n{GREAT},1\n{DULL},2,3\n")
    cli("predict", model, GREAT, "--out", tmp_path / "out.csv")
    earlier = (tmp_path / "out.csv").read_text()
    command = ["predict", model, "--input", tmp_path / "in.csv", "--out"]
    assert "add --force" in cli(*command, tmp_path / "out.csv", fails=True)
    assert "this is the input" in cli(*command, tmp_path / "in.csv", "--force", fails=True)
    assert "must end in" in cli(*command, tmp_path / "out.xlsx", fails=True)
    assert "in.csv:3" in cli(*command, tmp_path / "out.csv", "--force", fails=True)
    assert (tmp_path / "out.csv").read_text() == earlier


@given(st.text("=+-@\t\r\n '\",;a(", min_size=1, max_size=6))
def test_no_cell_becomes_a_formula_and_no_text_is_lost(tmp_path_factory, text):
    out = tmp_path_factory.getbasetemp() / "cells.csv"
    out.unlink(missing_ok=True)
    write_answers(
        answer_file(out, None, force=False),
        Classify(None, Card()),
        [(Example("", record={text: text}), {"label": text, "score": 0.5, "scores": {}})],
        False,
    )
    (row,) = read_csv(out)
    for cell in (next(iter(row)), *list(row.values())[:2]):
        assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@"))


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", "one\n\n  \ntext\n\n"),
        ("a.csv", 'text\r\none\r\n\r\n""\r\ntext\r\n'),
        ("a.tsv", "id\ttext\n1\tone\n\t\n3\t\nid\ttext\n"),
        ("a.jsonl", '{"text": "one"}\n{"text": null}\n{"text": ""}\n{"text": "text"}\n'),
    ],
)
def test_answers_line_up_with_rows_that_are_empty_or_look_like_the_header(cli, model, tmp_path, name, content):
    answers = cli("predict", model, "--input", written(tmp_path / name, content))
    assert answers == list(albert_tf.load(model).predict_many(["one", "", "", "text"]))


def test_escape_codes_in_a_label_do_not_reach_the_terminal(tokenizer, tmp_path, capsys):
    card = Card("classify", ("\x1b[2Ja", "\x9b31mb"), 32)
    save_folder(random_model(card, vocab_size=len(tokenizer)), tokenizer, tmp_path)
    assert main(["predict", str(tmp_path), GREAT, "--top", "2"]) == 0
    printed = capsys.readouterr().out
    assert printed.isascii() and "\x1b" not in printed and "\\x1b[2Ja" in printed
