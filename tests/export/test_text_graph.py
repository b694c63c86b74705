"""The text signature is a twin of `tasks/`; these hold the two equal."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from albert_tf.export.serving import span_ops
from albert_tf.export.serving.savedmodel import predict_text
from hypothesis import example, given, settings
from hypothesis import strategies as st

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.tasks.features import MAX_TEXT, Example
from albert_tf.tasks.reading.tag_schemes import best_tags, may_follow, tags_of_kinds
from tests import toy
from tests.checks import FOLDER_TASKS, assert_close, quick_for, random_model

load = functools.cache(albert_tf.load)
words = st.sampled_from(
    [*toy.NAMES, *toy.CITIES, *toy.GOOD, "went to", " ", " ", " ", ". ", ",", '"', "\\", "\n", "😀", "ﬁ"]
)
texts = st.lists(words | st.text(st.characters(exclude_categories=["Cs"]), max_size=3), max_size=14).map("".join)


@pytest.mark.parametrize("task", quick_for([task for task in FOLDER_TASKS if task != "choose"]))
@settings(max_examples=25)
@given(st.lists(texts, min_size=1, max_size=4))
@example(toy.AWKWARD)
def test_raw_text_gets_the_answer_of_predict_whatever_its_neighbours(exported, task, batch):
    predictor = load(exported(task, "savedmodel"))
    examples = [Example(*parts) for parts in toy.inputs_for(task, batch)]
    for one, answer in zip(examples, predict_text(predictor.engine, predictor.definition, examples), strict=True):
        assert answer["truncated"] == any(row.truncated for row in predictor.definition.rows(one))
        assert_close(answer, next(predictor.run([one])), 1e-3)


@pytest.mark.parametrize("task", ["tag", "answer"])
def test_a_long_text_is_read_in_windows(exported, task):
    predictor, sentences = load(exported(task, "savedmodel")), toy.raw_sentences()
    long = [" ".join(sentences[start : start + count]) for start, count in ((0, 3), (5, 9), (20, 60), (90, 5))]
    examples = [Example(*parts) for parts in toy.inputs_for(task, long)]
    assert min(len(predictor.definition.rows(example)) for example in examples) > 1
    answers = predict_text(predictor.engine, predictor.definition, examples)
    assert_close(answers, list(predictor.run(examples)), 1e-3)
    assert not any(answer["truncated"] for answer in answers)


def test_a_text_over_the_limit_of_predict_is_cut_and_does_not_fail_its_batch(exported):
    texts = [b"Anna went to Oslo." + b" " * MAX_TEXT + b"Lima", b"Anna went to Oslo."]
    outputs = load(exported("tag", "savedmodel")).engine.run("serving_default", {"text": texts})
    assert outputs["truncated"].tolist() == [True, False] and outputs["entities"][0] == outputs["entities"][1]


def test_the_longest_answer_follows_the_card(tokenizer, tmp_path):
    examples = [Example("went to?", text) for text in toy.raw_sentences()[:40]]
    model = random_model(Card("answer", length=48, pair=True, max_answer=45), **toy.MICRO, vocab_size=len(tokenizer))
    save_folder(model, tokenizer, tmp_path / "model")
    albert_tf.export_model(tmp_path / "model", tmp_path / "served", min_agreement=0)
    predictor = albert_tf.load(tmp_path / "served")
    answers = predict_text(predictor.engine, predictor.definition, examples)
    assert_close(answers, list(predictor.run(examples)), 1e-3)
    assert max(len(tokenizer.encode(answer["answer"])) for answer in answers) > 31


TAGS = ("I-A", "O", "B-A", "B-B", "I-B", "I-C")


@functools.cache
def tags_in_graph(iob2):
    signature = [tf.TensorSpec([None, len(TAGS)]), tf.TensorSpec([len(TAGS)], tf.bool)]
    valid = may_follow(TAGS, iob2)
    return tf.function(lambda scores, allowed: span_ops.best_tags(scores, valid, allowed), input_signature=signature)


@given(st.integers(0, 40), st.integers(0, 1000), st.booleans(), st.booleans(), st.sets(st.sampled_from("ABC")))
def test_the_graph_finds_the_same_sequence_of_tags(count, seed, iob2, with_ties, kinds):
    scores = np.random.default_rng(seed).dirichlet([0.5] * len(TAGS), count).astype(np.float32)
    scores, allowed = np.float32(scores > 0.2) if with_ties else scores, tags_of_kinds(TAGS, kinds)
    expected = best_tags(scores, may_follow(TAGS, iob2), allowed)
    assert tags_in_graph(iob2)(scores, allowed).numpy().tolist() == expected.tolist()
