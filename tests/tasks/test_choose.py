import json

import pytest

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks.choose import Choose

LAYOUTS = {
    "race.txt": {"article": "M: Hi. W: Bye.", "questions": ["Who?"], "options": [["him", "her"]], "answers": ["B"]},
    "dream.json": [[["M: Hi.", "W: Bye."], [{"question": "Who?", "choice": ["him", "her"], "answer": "her"}], "1"]],
    "flat.jsonl": {"Context": "M: Hi. W: Bye.", "question": "Who?", "choices": ["him", "her"], "label": 1},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_question(tmp_path, name):
    (tmp_path / name).write_text(json.dumps(LAYOUTS[name]))
    (found,) = Choose(None, Card()).reader.read(tmp_path, Columns())
    assert (found.text, found.text_b, found.choices, found.target) == ("M: Hi. W: Bye.", "Who?", ("him", "her"), 1)


def test_an_answer_that_is_no_choice_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(LAYOUTS["flat.jsonl"] | {"label": 2}))
    with pytest.raises(AlbertError, match=r"a\.jsonl:1: the answer 2 is no choice"):
        list(Choose(None, Card()).reader.read(tmp_path / "a.jsonl", Columns()))
