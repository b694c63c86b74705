import json

import pytest

from albert_tf import AlbertError
from tests.checks import read_file, texts_and_targets, written


def studio_task(text, *votes):
    """A vote in capitals is the ground truth."""
    results = [{"result": [{"value": {"choices": [vote.lower()]}}], "ground_truth": vote.isupper()} for vote in votes]
    return {"data": {"text": text}, "annotations": results}


def test_label_studios_ground_truth_wins_or_else_the_majority_and_a_tie_is_left_out(tmp_path, capsys):
    tasks = [studio_task(*row) for row in (("one", *"aab"), ("two", *"Baa"), ("tie", *"ab"), ("all", *"bb"))]
    assert texts_and_targets(written(tmp_path / "a.json", tasks)) == [("one", "a"), ("two", "b"), ("all", "b")]
    said = capsys.readouterr().err
    assert "disagree on 3 rows" in said and "1 of 4 rows are left out" in said


def doccano(folder, task, pattern, key="label"):
    label = [[0, 3, "X"]] if task == "tag" else ["x"]
    rows = [{"id": n, "text": f"row {n}", key: label * (mark == "x")} for n, mark in enumerate(pattern)]
    return written(folder / "a.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("task", ["classify", "multilabel", "tag"])
@pytest.mark.parametrize("pattern", ["x" * 20 + "." * 9, "." * 9 + "x" * 20])
def test_rows_that_nobody_has_reached_in_doccano_are_left_out(tmp_path, capsys, task, pattern):
    assert len(read_file(doccano(tmp_path, task, pattern), task)) == 20
    assert "9 of 29 rows are left out" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["multilabel", "tag"])
def test_a_few_rows_with_no_label_are_kept_and_many_are_refused_with_a_remedy(tmp_path, task):
    assert len(read_file(doccano(tmp_path, task, "xxxx." * 6), task)) == 30
    assert len(read_file(doccano(tmp_path, task, "xxxx." * 6 + "x" + "." * 20), task)) == 31
    with pytest.raises(AlbertError, match='a.jsonl:2: 20 of 30 rows have no label.* to "labels"'):
        read_file(doccano(tmp_path, task, "x.." * 10), task)
    assert len(read_file(doccano(tmp_path, task, "x.." * 10, key="labels"), task)) == 30
