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


def test_doccanos_fasttext_is_unquoted_and_loses_its_comments(tmp_path):
    path = written(tmp_path / "a.txt", '"__label__a __label__b well, ""no"""\n__label__a fine __comment__look again\n')
    assert texts_and_targets(path, "multilabel") == [('well, "no"', ("a", "b")), ("fine", ("a",))]


def test_unreached_rows_are_left_out_of_doccanos_other_layouts(tmp_path):
    rows = [{"id": n, "text": f"row {n}", "entities": [[0, 3, "X"]] * (n < 20), "relations": []} for n in range(50)]
    assert len(read_file(written(tmp_path / "a.json", rows), "tag")) == 20
    table = "id,text,label,Comments\n" + "".join(f"{n},row {n},{'a#b' * (n < 20)},\n" for n in range(50))
    assert len(read_file(written(tmp_path / "a.csv", table), "multilabel")) == 20


def studio_file(folder, text, *results):
    return written(folder / "a.json", [{"data": {"text": text}, "annotations": [{"result": list(results)}]}])


def test_each_of_label_studios_questions_can_be_the_label(tmp_path):
    values = {
        "mood": {"choices": ["calm"]},
        "shelf": {"taxonomy": [["food", "fruit"]]},
        "grade": {"rating": 4},
        "of_a_span": {"choices": ["odd"], "start": 0, "end": 1},
    }
    path = studio_file(tmp_path, "a pear", *({"from_name": name, "value": value} for name, value in values.items()))
    found = [texts_and_targets(path, label=name)[0][1] for name in ("mood", "shelf", "grade")]
    assert found == ["calm", "food/fruit", "4"]
    with pytest.raises(AlbertError, match="3 values.*--label-column"):
        read_file(path)
    with pytest.raises(AlbertError, match="'textarea' is not read"):
        read_file(studio_file(tmp_path, "a pear", {"type": "textarea", "value": {"text": ["ripe"]}}), "multilabel")


def test_label_studios_span_may_cross_a_line_and_its_short_form_may_lack_spans(tmp_path):
    span = {"start": 3, "end": 11, "text": "New\\nYork", "labels": ["city"]}
    assert read_file(studio_file(tmp_path, "in New\nYork", {"value": span}), "tag")[0].target == [("city", 3, 11)]
    rows = [
        {"text": "nowhere", "annotator": 1, "annotation_id": 7},
        {"text": "unseen", "annotator": "", "annotation_id": ""},
    ]
    assert texts_and_targets(written(tmp_path / "a.json", rows), "tag") == [("nowhere", [])]


def test_a_file_with_its_own_test_partition_gets_a_warning(capsys):
    read_file([{"text": f"row {part}", "label": "a", "partition": part} for part in ("train", "test")])
    assert "every partition is read (train 1, test 1)" in capsys.readouterr().err
