"""The choices of a run, from numbers alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertConfig
from albert_tf.finetuning.recipe import Labels, Size, choose_start, schedule, wants_gate
from albert_tf.options.training import FinetuneOptions
from albert_tf.storage.hub import BASE_MODEL, BEST_MODEL, MINI, MULTILINGUAL_MODEL

INTENTS, FOUR_TOPICS, SPAM = Labels(True, 20), Labels(True, 4, 0.2), Labels(True, 2, 0.3)
SENTIMENT, PAIRS, INTENTS_WITH_SLOTS = Labels(True, 3, 0.5), Labels(False), Labels(False, 7)


def options(**flags):
    return FinetuneOptions("rows.csv", **flags)


@pytest.mark.parametrize(
    ("labels", "flags", "start", "gate"),
    [
        (INTENTS, {}, MINI, True),
        (FOUR_TOPICS, {}, MINI, True),
        (SPAM, {}, MINI, False),
        (SENTIMENT, {}, BASE_MODEL, False),
        (PAIRS, {}, BASE_MODEL, False),
        (PAIRS, {"task": "tag"}, BASE_MODEL, False),
        (PAIRS, {"task": "embed"}, MINI, False),
        (INTENTS_WITH_SLOTS, {"task": "intent"}, BASE_MODEL, True),
        (Labels(True, 0, 0.2), {"task": "multilabel"}, MINI, False),
        (INTENTS, {"start": "best"}, BEST_MODEL, True),
        (SENTIMENT, {"start": "best"}, BEST_MODEL, False),
        (PAIRS, {"start": "best", "task": "tag"}, BASE_MODEL, False),
        (INTENTS, {"length": 256}, BASE_MODEL, True),
        (INTENTS, {"off_topic": False}, MINI, False),
        (SPAM, {"off_topic": True}, MINI, True),
    ],
)
def test_the_start_and_the_gate(labels, flags, start, gate):
    assert choose_start(options(**flags), labels, is_english=True)[0] == start
    assert choose_start(options(**flags), labels, is_english=False)[0] == MULTILINGUAL_MODEL
    assert wants_gate(options(**flags), labels) == gate


@pytest.mark.parametrize(
    ("preset", "size", "flags", "steps", "batch", "is_cheap"),
    [
        ("mini", Size(300, 12), {}, 130, 16, True),
        ("mini", Size(300, 12, has_background=True), {}, 195, 16, True),
        ("mini", Size(300, 12, unlabelled=500), {}, 162, 16, True),
        ("mini", Size(67_000, 13), {}, 2094, 32, False),
        ("base", Size(30, 20), {}, 55, 8, True),
        ("base", Size(250, 25), {}, 159, 8, False),
        ("base", Size(250, 12, has_entities=True), {"task": "tag"}, 198, 16, False),
        ("base", Size(120, 250, has_windows=True), {}, 74, 4, False),
        ("base", Size(250, 10), {"epochs": 2, "batch_size": 100}, 6, 100, True),
    ],
)
def test_the_length_of_a_run(preset, size, flags, steps, batch, is_cheap):
    found = schedule(options(**flags), size, AlbertConfig.preset(preset))
    assert (found.recipe.steps, found.recipe.batch_size) == (steps, batch)
    assert found.is_cheap == is_cheap


@given(st.integers(1, 10**6), st.sampled_from(["mini", "base"]), st.sampled_from([1, 2, 8]))
def test_every_row_is_seen_and_one_more_row_changes_little(samples, preset, parts):
    config = AlbertConfig.preset(preset)
    one, other = (schedule(options(), Size(count, 20), config, parts).recipe for count in (samples, samples + 1))
    seen = one.steps * one.batch_size
    assert seen >= samples and one.batch_size % parts == 0 and one.warmup_steps < one.steps
    assert other.steps * other.batch_size <= 1.5 * seen + 32


def test_the_words_are_trained_only_on_rows_that_have_many_of_them():
    mini, small = AlbertConfig.preset("mini"), Size(300, 15)
    assert not schedule(options(), small, mini).trains_words and schedule(options(), Size(9000, 15), mini).trains_words
    assert schedule(options(), small, AlbertConfig(vocab_size=500)).trains_words
