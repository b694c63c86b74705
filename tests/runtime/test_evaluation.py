"""Which rows `evaluate` scores, and how much evidence they are."""

import dataclasses

import numpy as np
import pytest

import albert_tf
from albert_tf.runtime.against import compare
from albert_tf.runtime.evaluation import with_labels
from albert_tf.schema.card import Card
from albert_tf.tasks import FINETUNING_TASKS
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import read_file, written

TASK = Classify(None, Card("classify", ("a", "b")))
NIGHTS = [(name, f"At night {name} saw a {word} soup.", word) for name in toy.NAMES for word in toy.GOOD + toy.BAD]


@pytest.mark.slow
def test_a_row_with_one_unknown_label_among_others_is_scored_whole(trained, tmp_path):
    model = albert_tf.load(trained("multilabel"))
    texts = [text for _, text, _ in NIGHTS]
    rows = [{"text": text, "labels": model.predict(text)["labels"]} for text in texts]
    answered = sum(len(row["labels"]) for row in rows)
    rows[0]["labels"].append("nocturnal")
    scores = model.evaluate(rows, report=tmp_path / "report.html")
    assert (scores["examples"], scores["f1_micro"]) == (len(rows), 2 * answered / (2 * answered + 1))
    assert "nocturnal" in (tmp_path / "report.html").read_text().partition("Worst mistakes")[2]


def test_an_entity_of_an_unknown_type_is_missed(trained, tmp_path):
    model, texts = albert_tf.load(trained("tag")), [f"{name} went to Oslo!" for name in toy.NAMES]
    rows = [{"text": text, "spans": model.predict(text)["entities"]} for text in texts]
    found = sum(len(row["spans"]) for row in rows)
    rows[0]["spans"].append({"start": texts[0].index("went"), "end": texts[0].index(" to"), "label": "MOVE"})
    scores = model.evaluate(rows, report=tmp_path / "report.html")
    assert (scores["precision"], scores["recall"], scores["unknown_labels"]) == (1, found / (found + 1), {"MOVE": 1})


def test_rows_whose_label_both_models_lack_count_against_both(trained):
    model, text = albert_tf.load(trained("classify")), "At night a dull soup."
    rows = [(text, model.predict(text)["label"]), ("Who is it?", "other")]
    scores = model.evaluate(rows, against=model)
    assert (scores["accuracy"], scores["against"]["accuracy"], scores["against"]["difference"]) == (0.5, 0.5, 0)


@pytest.mark.slow
def test_two_intent_models_are_compared_on_a_file_of_labels_alone(trained, tmp_path):
    requests, model = read_file(toy.write_task("intent", tmp_path, 30, seed=5), "intent"), trained("intent")
    rows = [{"text": example.text, "intent": example.label} for example in requests]
    assert albert_tf.load(model).evaluate(rows, against=model)["against"]["metric"] == "accuracy"


def test_the_mistakes_of_one_group_do_not_make_a_model_worse():
    is_wrong = np.arange(200) < 20
    ours, theirs = ([{"label": "ab"[int(wrong)], "score": 0.9} for wrong in each] for each in (is_wrong, 0 * is_wrong))
    alone = [Example(f"text {n}", target="a") for n in range(200)]
    grouped = [Example(f"text {n}", target="a", group=str(n // 20)) for n in range(200)]
    assert compare(TASK, alone, ours, theirs)["worse"] and not compare(TASK, grouped, ours, theirs)["worse"]


@pytest.mark.parametrize("wrong", [[], toy.NAMES[:1]])
def test_the_interval_of_few_groups_is_wider_than_that_of_their_rows(cli, trained, tmp_path, wrong):
    model = albert_tf.load(trained("classify"))
    other = {"pos": "neg", "neg": "pos"}
    answers = [(name, text, model.predict(text)["label"]) for name, text, _ in NIGHTS]
    lines = [f"{name},{text},{other[label] if name in wrong else label}\n" for name, text, label in answers]
    command = ["evaluate", model.name, "--data", written(tmp_path / "a.csv", "writer,text,label\n" + "".join(lines))]
    (rows,), (groups,) = cli(*command), cli(*command, "--group-column", "writer")
    assert groups["accuracy"] == rows["accuracy"] and groups["interval"][0] < rows["interval"][0] - 0.1
    assert f"{len(toy.NAMES)} groups" in groups["scored_on"]


@pytest.mark.parametrize("task", FINETUNING_TASKS)
def test_every_task_has_an_interval_for_groups(any_model, tmp_path, task):
    model = albert_tf.load(any_model(task))
    examples = read_file(toy.write_task(task, tmp_path, 12, seed=5), task)
    examples = [dataclasses.replace(each, group=str(number // 3)) for number, each in enumerate(examples)]
    scoring = with_labels(model.definition, () if task == "tag" else model.definition.scorer.label_counts(examples))
    scores = scoring.scorer.score_with_interval(examples, model.run_scored(examples))
    assert scores["interval"][0] <= scores[scoring.scorer.metric_for(examples)] <= scores["interval"][1] <= 1


def test_a_group_column_is_refused_where_no_rows_are_scored(cli, trained, pretrained, tmp_path):
    data, flag = written(tmp_path / "a.csv", "writer,text\n" + "Anna,a film\n" * 5), ("--group-column", "writer")
    export = ["export", trained("classify"), "--out", tmp_path / "m.onnx"]
    for command in (
        ["evaluate", pretrained, "--data", data],
        [*export, "--data", data],
    ):
        assert "--group-column is for" in cli(*command, *flag, fails=True)
    assert "are for --data" in cli(*export, *flag, fails=True)
