import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks.answer import Answer
from albert_tf.tasks.features import Example


def test_scores_follow_the_official_rules():
    golds = [[("The Eiffel Tower!", 0), ("a tower", 0)], [("New Delhi, India", 0)], [], []]
    answers = ["eiffel  tower", "Delhi", "", "Paris"]
    scores = Answer(None, Card()).scorer.score(
        [Example("q", "c", gold) for gold in golds], [{"answer": a} for a in answers]
    )
    assert scores == {"exact_match": 0.5, "f1": (1 + 0.5 + 1 + 0) / 4, "no_answer_accuracy": 0.5}


@given(st.integers(0, 40), st.integers(0, 40), st.integers(32, 64))
def test_perfect_logits_find_the_answer_in_any_window(tokenizer, before, after, length):
    start = "😀 a dull film. " * before
    example = Example("went to?", f"{start}New Delhi {'is great. ' * after}", [("New Delhi", len(start))])
    task = Answer(tokenizer, Card("answer", length=length))
    outputs = [
        {f"{edge}_logits": 9.0 * np.eye(length)[sample.targets[edge]] for edge in ("start", "end")}
        for sample in task.samples(example)
    ]
    found = task.decode(example, task.rows(example), outputs)
    assert (found["answer"], found["start"]) == ("New Delhi", len(start))


@pytest.mark.parametrize("sentences", [6, 14])
def test_an_answer_as_long_as_those_of_training_can_be_given(tokenizer, sentences):
    wanted, start = ("Anna went to Oslo, then " * sentences) + "to Lima", "a dull film. " * 70
    example = Example("went to?", f"{start}{wanted}. {start}", [(wanted, len(start))])
    task = Answer(tokenizer, Answer(tokenizer, Card("answer", length=384)).reader.describe([example]))
    assert task.card.max_answer >= len(tokenizer.encode(wanted)) > 30
    outputs = [
        {f"{edge}_logits": 9.0 * np.eye(384)[sample.targets[edge]] for edge in ("start", "end")}
        for sample in task.samples(example)
    ]
    assert task.decode(example, task.rows(example), outputs)["answer"] == wanted
    assert Card.from_json({"format_version": 1, "task": "answer"}, "an earlier card").max_answer == 30


def test_an_answer_that_is_not_at_its_offset_is_named(tmp_path):
    question = {"id": "q7", "question": "?", "answers": [{"text": "Oslo", "answer_start": 1}]}
    (tmp_path / "a.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": "Oslo is", "qas": [question]}]}]})
    )
    with pytest.raises(AlbertError, match=r"a\.json: question 'q7': the answer 'Oslo' is not at offset 1"):
        list(Answer(None, Card()).reader.read(tmp_path / "a.json", Columns()))


def test_squad_2_is_read_with_its_unanswerable_questions(shared):
    examples = list(Answer(None, Card()).reader.read(shared / "data/squad/dev-v2.0-half.json.gz", Columns()))
    assert (len(examples), sum(not example.target for example in examples)) == (6078, 3168)
