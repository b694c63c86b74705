import csv

import pytest

import albert_tf
from tests.checks import ROOT, written


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_wrong_labels_come_first_and_copies_follow(paraphrase_model, tmp_path, task):
    rows = list(csv.reader((ROOT / "examples/support.csv").read_text().splitlines()))
    wrong = {2: "order_status", 5: "account_access", 6: "return_item"}  # by line
    for line, label in wrong.items():
        rows[line - 1][1] = label
    rows += [["=Where is my parcel?", "order_status"], ["=where is my  parcel?", "payment_problem"], ["Hello", "alone"]]
    with (data := tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    before = data.read_bytes()
    result = albert_tf.review(data, task=task, out=tmp_path / "doubtful.csv")
    listed = {int(row["row"]): row for row in csv.DictReader((tmp_path / "doubtful.csv").read_text().splitlines())}
    assert {*wrong, 323} <= set(list(listed)[:10]) and 324 not in listed
    assert listed[5]["suggested"] == "payment_problem" and listed[322]["text"] == "'=Where is my parcel?"
    assert [each["rows"] for each in result["conflicts"]] == [[322, 323]] and data.read_bytes() == before


def test_the_users_file_is_never_the_output(cli, tmp_path):
    data = written(tmp_path / "rows.csv", "text,label\na,x\nb,y\n")
    assert "this is the input" in cli("review", "--train", data, "--out", data, "--force", fails=True)
