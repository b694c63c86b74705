"""The text signature is a twin of `tasks/`; these hold the two equal."""

import functools

import pytest
from albert_tf.export.savedmodel import predict_text
from hypothesis import example, given, settings
from hypothesis import strategies as st

import albert_tf
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import assert_close

load = functools.cache(albert_tf.load)
words = st.sampled_from(
    [*toy.NAMES, *toy.CITIES, *toy.GOOD, "went to", " ", " ", " ", ". ", ",", '"', "\\", "\n", "😀", "ﬁ"]
)
texts = st.lists(words | st.text(st.characters(exclude_categories=["Cs"]), max_size=3), max_size=14).map("".join)


@pytest.mark.parametrize("task", [task for task in TASKS if task != "choose"])
@settings(max_examples=25)
@given(st.lists(texts, min_size=1, max_size=4))
@example(toy.AWKWARD)
def test_raw_text_gets_the_answer_of_predict_whatever_its_neighbours(exported, task, batch):
    predictor = load(exported(task, "savedmodel"))
    examples = [Example(*parts) for parts in toy.inputs_for(task, batch)]
    for one, answer in zip(examples, predict_text(predictor.engine, predictor.definition, examples), strict=True):
        rows = predictor.definition.rows(one)
        assert answer["truncated"] == (rows[0].truncated or len(rows) > 1)
        if len(rows) == 1:
            assert_close(answer, next(predictor.run([one])), 1e-3)
