import pytest

from albert_tf import AlbertError
from tests.checks import texts_and_targets, written

CONTEXT = "Ida flew to San Remo."


def paragraph(*answers):
    questions = [{"question": "Where?", "answers": [{"text": text, "answer_start": at}]} for text, at in answers]
    return {"context": CONTEXT, "qas": questions}


@pytest.mark.parametrize(
    "nest", [lambda p: {"data": [{"paragraphs": [p]}]}, lambda p: [{"paragraphs": [p]}], lambda p: [p], lambda p: p]
)
def test_any_depth_of_nesting_is_read_and_an_empty_answer_is_none(tmp_path, nest):
    path = written(tmp_path / "a.json", nest(paragraph(("San Remo", 12), ("", 0), (" ", -1))))
    assert texts_and_targets(path, "answer") == [("Where?", [("San Remo", 12)]), ("Where?", []), ("Where?", [])]


def test_every_bad_offset_is_counted(tmp_path):
    path = written(tmp_path / "a.json", [paragraph(("Ida", 0), ("San", 13), ("Remo", 99))])
    with pytest.raises(AlbertError, match="'San' is not at offset 13, which has 'an '; 2 of 3 answers are off"):
        texts_and_targets(path, "answer")
