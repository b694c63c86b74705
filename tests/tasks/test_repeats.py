"""Which rows repeat each other, and which are new to a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.finetuning.doubts import conflicts
from albert_tf.runtime.against import compare
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TrainedRows, _hashes
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.tasks.scoring.repeats import is_first_copy
from tests import toy, wordpiece
from tests.checks import read_file

CARD = Card("classify", ("a", "b"))
TASK = TASKS["classify"](wordpiece.tokenizer(), CARD)


def is_new(trained, asked, task=TASK):
    found = TrainedRows().plus(task, [trained]).unseen(task, [asked])[0]
    assert found == is_first_copy(task, [trained, asked])[1]
    return found


@pytest.mark.parametrize(
    "texts",
    [("fine :)", "fine :("), ("it is -3 today", "it is 3 today"), ("2.5 litres", "25 litres"), ("Ωμέγα", "Δέλτα")],
)
def test_texts_that_say_different_things_are_no_repeats_even_with_one_label(texts):
    assert is_new(*(Example(text, target="a") for text in texts))


@pytest.mark.parametrize(("label", "expected"), [("a", False), ("A.", False), ("b", True)])
def test_other_punctuation_makes_a_new_row_only_with_another_label(label, expected):
    assert is_new(Example("she has left.", target="a"), Example("She has left?", target=label)) == expected


@given(st.text(min_size=1), st.sampled_from("ab"))
def test_the_same_text_is_a_repeat_with_any_label_and_in_any_script(text, label):
    assert not is_new(Example(text, target="a"), Example(f" {text}\n", target=label))


def test_capitals_can_carry_a_label_only_for_a_model_that_sees_them():
    rows = Example("go away", target="a"), Example("GO AWAY", target="b")
    assert not is_new(*rows) and is_new(*rows, TASKS["classify"](wordpiece.tokenizer(wordpiece.CASED), CARD))


def test_a_record_of_the_bare_texts_alone_still_knows_its_rows():
    stored = TrainedRows(hashes=_hashes([(("itis3today", ""),)]).ravel())
    assert stored.unseen(TASK, [Example("It is -3 today!", target="a"), Example("it is 4", target="a")]) == [
        False,
        True,
    ]


def test_labels_that_depend_on_punctuation_can_be_trained_and_are_no_conflicts():
    rows = [(f"table {n} is free{mark}", label) for n in range(20) for mark, label in (".a", "?b")]
    examples = read_file(rows)
    assert TASK.reader.describe(examples).labels == ("a", "b") and not conflicts(TASK, examples)


def test_copies_of_one_broken_row_do_not_make_a_model_worse():
    examples = [Example(f"text {n}", target="a") for n in [*range(40), *[0] * 30]]
    is_broken = np.array([example.text == "text 0" for example in examples])
    ours, theirs = (
        [{"label": "ab"[int(wrong)], "score": 0.9} for wrong in each] for each in (is_broken, 0 * is_broken)
    )
    found = compare(TASK, examples, ours, theirs)
    assert (found["worse"], found["broken"], found["difference"]) == (False, 1, pytest.approx(-1 / 40))


def test_rows_that_the_vocabulary_cannot_read_are_scored_and_counted(trained):
    model = albert_tf.load(trained("classify"))
    model.trained_rows = lambda: TrainedRows().plus(model.definition, [Example("ωραία", target="pos")])
    english = [(f"{name} saw a dull soup. Anna went to Oslo.", "neg") for name in toy.NAMES]
    scores = model.evaluate([*english, ("ωραία", "pos"), ("χάλια", "neg"), ("τέλεια", "pos")])
    assert (scores["examples"], scores["unreadable"], scores["trained_on"], scores["accuracy"]) == (8, 2, 1, 7 / 8)
