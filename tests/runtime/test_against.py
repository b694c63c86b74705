import csv
import shutil

import numpy as np
import pytest

import albert_tf
from albert_tf.runtime.against import compare
from albert_tf.schema.card import Card
from albert_tf.tasks import FINETUNING_TASKS
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import edit_json, quick_for, written

TASK = Classify(None, Card("classify", ("a", "b")))


def answers(is_right):
    return [{"label": "a" if right else "b", "score": 0.9} for right in is_right]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "differing"), [(60, 0.2), pytest.param(300, 0.03, marks=pytest.mark.slow)])
def test_equally_good_models_are_seldom_called_worse(rows, differing):
    rng, examples, worse = np.random.default_rng(0), [Example(str(n), target="a") for n in range(rows)], 0
    for _ in range(200):
        shared, differs, ours_wins = rng.random((3, rows)) < [[0.9], [differing], [0.5]]
        ours, theirs = np.where(differs, ours_wins, shared), np.where(differs, ~ours_wins, shared)
        worse += compare(TASK, examples, answers(ours), answers(theirs))["worse"]
    assert worse <= 10


def test_a_clear_loss_is_worse_and_its_rows_are_counted():
    examples, place = [Example(str(n), target="a") for n in range(100)], np.arange(100)
    found = compare(TASK, examples, answers(place >= 22), answers((place < 20) | (place >= 25)))
    assert (found["fixed"], found["broken"], found["accuracy"], found["worse"]) == (3, 20, 0.95, True)
    assert found["interval"][0] < found["difference"] == pytest.approx(-0.17) and found["moved"][0]["label"] == "a"


@pytest.mark.parametrize("task", quick_for(FINETUNING_TASKS, ["classify"]))
def test_a_model_is_as_good_as_itself(cli, trained, tmp_path, task):
    data, out = toy.write_task(task, tmp_path, 30, seed=5), tmp_path / "changed.csv"
    against = cli("evaluate", trained(task), "--against", trained(task), "--data", data, "--out", out)[0]["against"]
    assert (against["difference"], against["interval"], against["fixed"], against["broken"]) == (0, [0, 0], 0, 0)
    assert len(out.read_text().splitlines()) == 1


def test_a_lost_label_is_named_and_fails_the_command(cli, trained, tmp_path):
    old, data, out = trained("classify"), toy.write_task("classify", tmp_path, 60, seed=5), tmp_path / "changed.csv"
    new = shutil.copytree(old, tmp_path / "new")
    edit_json(new / "albert_tf.json", labels=["neg", "=good"])
    assert "is worse than" in cli("evaluate", new, "--against", old, "--data", data, "--out", out, fails=True)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert (rows[0]["old"], rows[0]["new"], rows[0]["change"]) == ("pos", "'=good", "broken")
    assert rows[0]["text"] in data.read_text().splitlines()[int(rows[0]["row"]) - 1]
    against = cli("evaluate", old, "--against", new, "--data", data)[0]["against"]
    assert (against["only_new"], against["only_old"], against["broken"]) == (["pos"], ["=good"], 0)


def test_a_model_with_a_record_is_not_blamed_for_the_other_one(trained, tmp_path):
    old, data = shutil.copytree(trained("classify"), tmp_path / "old"), toy.write_task("classify", tmp_path, 30, seed=5)
    (old / "trained_rows.json").unlink()
    assert "this model has no record" in albert_tf.load(old).evaluate(data)["scored_on"]
    scores = albert_tf.load(trained("classify")).evaluate(data, against=old)
    assert "one of the models has no record" in scores["scored_on"]


def test_rows_of_an_unknown_label_are_counted_as_mistakes(trained, tmp_path):
    model, data = albert_tf.load(trained("classify")), toy.write_task("classify", tmp_path, 40, seed=5)
    plain = model.evaluate(data)
    found = model.evaluate(written(tmp_path / "more.csv", data.read_text() + "Who is it?,other\nA dog.,other\n"))
    assert (found["unknown"], found["unknown_labels"]) == (2, {"other": 2})
    right = round(plain["accuracy"] * plain["examples"])
    assert (found["accuracy"], found["examples"]) == (right / (plain["examples"] + 2), plain["examples"] + 2)
    assert found["per_label"][0] == {"label": "other", "precision": 0, "recall": 0, "f1": 0, "count": 2}
    assert [row["answered"] for row in found["coverage"]] == [row["answered"] for row in plain["coverage"]]
    scores = np.array([model.predict(text)["score"] for text in ("Who is it?", "A dog.")])
    assert all(row["unknown_refused"] == np.mean(scores < row["min_score"]) for row in found["coverage"])
    with pytest.raises(albert_tf.AlbertError, match="'other' was not seen in training"):
        model.evaluate([("A dog.", "other")])


def test_two_models_that_spell_a_label_differently_are_compared_by_their_answers(trained, tmp_path):
    loud, data = (
        shutil.copytree(trained("classify"), tmp_path / "loud"),
        toy.write_task("classify", tmp_path, 30, seed=5),
    )
    edit_json(loud / "albert_tf.json", labels=["NEG", "Pos."])
    for new, old in ((loud, trained("classify")), (trained("classify"), loud)):
        against = albert_tf.load(new).evaluate(data, against=old)["against"]
        assert (against["difference"], against["broken"]) == (0, 0) and "only_old" not in against
