"""No score that is called held out counts a row that a model was trained on."""

import shutil

import pytest

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import texts_and_targets, written

QUICK = {"max_minutes": 1e-6}


@pytest.fixture
def seen(tmp_path):
    """The rows of the toy's classifier."""
    return texts_and_targets(toy.write_task("classify", tmp_path))


NEW = [
    (f"At night {name} saw a {word} {thing}.", "pos" if word in toy.GOOD else "neg")
    for name in toy.NAMES[:3]
    for thing in toy.THINGS[:2]
    for word in toy.GOOD + toy.BAD
]


def test_a_row_is_known_when_retyped_or_changed_past_the_models_length(tokenizer, tmp_path):
    task, long = TASKS["classify"](tokenizer, Card("classify", length=8)), "Anna saw a great film. " * 5
    record = TrainedRows().plus(task, [Example("Boris saw a soup"), Example(long)])
    record = TrainedRows.read(written(tmp_path / "rows.json", record.to_json()))
    texts = ["boris, saw a  SOUP!", long + "Or not.", "Boris saw a film"]
    assert record.unseen(task, list(map(Example, texts))) == [False, False, True]


def test_evaluate_leaves_trained_rows_out_and_names_the_training_file(trained, seen, tmp_path):
    model, wrong = albert_tf.load(trained("classify")), {"pos": "neg", "neg": "pos"}
    mixed = model.evaluate(NEW + [(text.upper(), wrong[label]) for text, label in seen[:50]])
    assert (mixed["examples"], mixed["trained_on"], mixed["accuracy"]) == (36, 50, model.evaluate(NEW)["accuracy"])
    own = model.evaluate(seen, report=tmp_path / "report.html")
    assert own["trained_on"] == 400 and "the training file" in own["scored_on"]
    assert "the training file" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_further_training_scores_only_rows_that_are_new_to_both_models_and_remembers_all(trained, seen, tmp_path):
    result = albert_tf.finetune(seen + NEW, start=trained("classify"), out=tmp_path / "run", **QUICK)
    assert 10 < result["examples"] <= len(NEW) and "not trained on" in result["scored_on"]
    assert albert_tf.load(tmp_path / "run").evaluate(seen + NEW)["trained_on"] == len(seen + NEW)


@pytest.mark.slow
def test_with_no_new_row_there_is_no_score(trained, seen, tmp_path):
    result = albert_tf.finetune(seen, start=trained("classify"), out=tmp_path / "run", epochs=0.1, learning_rate=1e-5)
    assert result["scored_on"].startswith("no rows") and not {"accuracy", "interval", "learnt"} & result.keys()


@pytest.mark.slow
def test_rows_of_eval_that_repeat_training_rows_are_left_out(pretrained, seen, tmp_path):
    retyped = [(f" {text} ", label) for text, label in seen]
    some = albert_tf.finetune(seen, eval=retyped[:9] + NEW, start=pretrained, out=tmp_path / "some", **QUICK)
    assert some["examples"] == len(NEW) and "9 more repeat" in some["scored_on"]
    every = albert_tf.finetune(seen, eval=retyped, start=pretrained, out=tmp_path / "all", **QUICK)
    assert "3 folds" in every["scored_on"]


@pytest.mark.slow
def test_compress_does_not_score_the_teacher_on_its_training_file(pretrained, tmp_path):
    a, b, c = (toy.write_task("classify", tmp_path, 200, seed) for seed in (1, 2, 3))
    albert_tf.finetune(a, eval=b, start=pretrained, out=tmp_path / "teacher", **QUICK)
    result = albert_tf.compress(tmp_path / "teacher", c, eval=a, out=tmp_path / "student", variations=0, **QUICK)
    assert "held-out rows that neither model was trained on" in result["scored_on"]
    student = albert_tf.load(tmp_path / "student")
    assert student.evaluate(a)["trained_on"] == 200 and student.evaluate(c)["examples"] == result["examples"]


@pytest.mark.slow
def test_a_start_with_no_record_is_said_to_have_none_and_so_are_its_heirs(trained, seen, tmp_path):
    old = shutil.copytree(trained("classify"), tmp_path / "old", ignore=shutil.ignore_patterns(TRAINED_ROWS))
    assert "may have seen" in albert_tf.finetune(seen, start=old, out=tmp_path / "run", **QUICK)["scored_on"]
    assert "may have been trained on" in albert_tf.load(tmp_path / "run").evaluate(NEW)["scored_on"]
