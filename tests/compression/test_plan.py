"""Which student is tried, on which rows it is scored, and what its score is compared with."""

import dataclasses

import numpy as np
import pytest

from albert_tf import AlbertConfig
from albert_tf.compression import plan as planning
from albert_tf.compression.command import _judged
from albert_tf.compression.comparison import _interval_of_difference, compared_rows
from albert_tf.compression.exits import Trial
from albert_tf.compression.given import Given
from albert_tf.compression.mini_student import first_weights, mini_task, translator
from albert_tf.compression.plan import decide, most_changed_by_exits, next_attempt, shortfall
from albert_tf.core.errors import AlbertError
from albert_tf.options.training import CompressOptions
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder, open_mini
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import wordpiece
from tests.checks import written

ROWS = [Example(f"the film number {n} was fine", target="ab"[n % 2]) for n in range(2500)]
SHAPES = {name: AlbertConfig.preset(name) for name in ("base", "bert-base", "tiny")} | {"mini": open_mini().config}
WORDS = open_mini().tokenizer()


def given(folder, shape="base", rows=300, seen=0, card=None, **flags):
    """What `compress` has read. The teacher was trained on the first `seen` rows."""
    card = Card("classify", ("a", "b"), **{"length": 128} | (card or {}))
    task = TASKS["classify"](WORDS, card)
    written(folder / TRAINED_ROWS, TrainedRows().plus(task, ROWS[:seen]).to_json())
    examples = [dataclasses.replace(row, text_b="b") for row in ROWS[:rows]] if card.pair else ROWS[:rows]
    source = ModelFolder("teacher", folder, SHAPES[shape], card)
    return Given(CompressOptions(folder, "rows.csv", **flags), source, task, examples, [], [])


@pytest.mark.parametrize(
    ("read", "student", "layers"),
    [
        ({"rows": 2500}, "mini", 4),
        ({"card": {"off_topic": True}}, "mini", 4),
        ({"shape": "mini"}, "mini", 2),
        ({"rows": 2500, "speedup": 16}, "mini", 3),
        ({"student": "mini"}, "mini", 4),
        ({}, "pruned", 12),  # 50 rows could not show what mini loses on labels that are not topics
        ({"rows": 2500, "student": "pruned"}, "pruned", 12),
        ({"rows": 2500, "card": {"pair": True}}, "pruned", 12),
        ({"rows": 2500, "shape": "tiny"}, "pruned", 4),
        ({"rows": 2500, "shape": "bert-base", "pooling": "cls"}, "pruned", 8),
    ],
)
def test_the_first_student(tmp_path, read, student, layers):
    plan = decide(read := given(tmp_path, **read))
    assert (plan.student, read.method(plan.student, plan.pruning).shape(True).num_hidden_layers) == (student, layers)


def test_mini_is_refused_with_the_reason_where_it_cannot_be_the_student(tmp_path):
    with pytest.raises(AlbertError, match="--student mini: .* single texts"):
        decide(given(tmp_path, card={"pair": True}, student="mini"))


@pytest.mark.parametrize(
    ("read", "results", "tried"),
    [
        ({}, [(4, 0)], [1]),
        ({}, [(4, 9)], [1]),
        ({}, [(9, 0), (7, 0)], [1, 1.5]),
        ({}, [(9, 0), (7, 4), (9, 0)], [1, 1.5, 1]),
        ({"shape": "bert-base"}, [(7, 4), (9, 4)], [1.5, 1]),
        ({"shape": "bert-base"}, [(7, 2.5), (9, 0)], [1.5, 1]),
        ({"rows": 2500}, [(2, 2.5)], [12]),
        ({"rows": 2500}, [(2, 4), (4, 0)], [12, 1]),
        ({"rows": 2500, "speedup": 3}, [(4, 4), (7, 4)], [12, 3]),
        ({"rows": 2500, "student": "mini"}, [(2, 9)], [12]),
    ],
)
def test_the_next_student_follows_from_the_layers_and_the_loss(tmp_path, read, results, tried):
    plans = [decide(read := given(tmp_path, **read))]
    for layers, lost in results:
        if shortfall(read, plans[-1], {"layers": layers, "speedup": 2, "points_lost": lost}, True):
            plans.append(next_attempt(read, plans[-1]))
    assert [plan.pruning for plan in plans] == tried and not shortfall(read, plans[0], {"layers": 12}, True)


@pytest.mark.parametrize(
    ("read", "share"),
    [
        ({}, 0.02),
        ({"shape": "bert-base"}, 0.01),
        ({"shape": "bert-base", "max_drop": 6}, 0.02),
        ({"shape": "bert-base", "speedup": 4, "exits": True}, 1),
    ],
)
def test_exits_leave_part_of_the_allowed_loss_to_pruning_and_int8(tmp_path, read, share):
    read = given(tmp_path, **read)
    assert most_changed_by_exits(read, decide(read)) == pytest.approx(share)


@pytest.mark.parametrize("shape", ["base", "bert-base"])
def test_a_given_speedup_never_needs_texts_to_stop_before_the_second_layer(tmp_path, shape):
    for speedup in (1, 1.5, 4, 5, 6, 8, 20, 100):
        pruning = decide(read := given(tmp_path, shape, 30, speedup=speedup, exits=True)).pruning
        layers = read.method("pruned", pruning).shape(reads_all=True).num_hidden_layers
        sure_from_second = Trial(
            np.arange(layers - 1)[None], np.ones((1, layers)), np.array([read.tokens_each(read.examples)])
        )
        assert pruning * sure_from_second.speedup(1) >= speedup - 1e-6
        assert speedup > 1.5 or pruning == 1


def test_with_no_flag_few_rows_are_varied_up_to_the_budget_and_many_are_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "PRUNED_TEXT", 4000)
    tokens = np.mean([len(WORDS.encode(row.text)) + 2 for row in ROWS[:100]])
    few, many = (decide(given(tmp_path, "bert-base", rows, student="pruned")) for rows in (100, 2500))
    assert len(few.trained) * tokens * (1 + few.variations) == pytest.approx(4000, rel=0.05)
    assert many.variations < 0.05 and len(many.trained) * tokens == pytest.approx(4000, rel=0.2)
    assert len(decide(given(tmp_path, "bert-base", 2500, student="pruned", speedup=2)).trained) == 2250


@pytest.mark.parametrize(
    ("seen", "has_result", "said"),
    [
        (240, True, "neither model was trained on"),
        (300, True, "its score is its own run's"),
        (300, False, "no run has stored its score"),
    ],
)
def test_the_student_is_scored_on_rows_that_it_is_not_trained_on(tmp_path, seen, has_result, said):
    if has_result:
        written(tmp_path / "run.json", {"result": {"accuracy": 0.8}})
    plan = decide(read := given(tmp_path, "mini", seen=seen))
    compared = compared_rows(read, plan)
    assert len(compared.examples) == 50 and not set(compared.examples) & set(read.rows(plan.trained))
    assert compared.teacher_is_clean == set(compared.examples).isdisjoint(ROWS[:seen]) == (seen < 300)
    assert bool(compared.stored) == (has_result and seen == 300) and said in compared.describe()
    assert first_weights(read, compared.teacher_is_clean).name == ("teacher" if seen < 300 else "mini")


@pytest.mark.parametrize(("student", "passes"), [((0.86, [0.74, 0.93]), True), ((0.70, [0.56, 0.81]), False)])
def test_a_loss_fails_only_if_it_is_past_max_drop_beyond_noise(student, passes):
    edges = [100 * edge for edge in _interval_of_difference(0.9, [0.86, 0.93], *student)]
    result = {"points_lost": 90 - 100 * student[0], "points_lost_interval": edges}
    assert edges[0] < result["points_lost"] < edges[1] and result["points_lost"] > 3
    assert _judged(result, CompressOptions("teacher", "rows.csv"))["within_max_drop"] == passes


def test_a_teacher_with_another_vocabulary_reads_the_same_text_as_mini(tmp_path):
    folder = ModelFolder.open(wordpiece.saved_bert(tmp_path, Card("classify", ("a", "b"), 48, prefixes=("to: ",))))
    teacher, text = TASKS["classify"](folder.tokenizer(), folder.card), Example("Anna saw a lovely soup, in Oslo.")
    student = mini_task(teacher)
    assert not student.card.prefixes
    assert translator(student.tokenizer, teacher)(student.rows(text)[0]) == teacher.rows(text)[0]
