import pytest

import albert_tf
from albert_tf.tasks.base import Example
from albert_tf.training import finetune
from tests import toy

FLOORS = {
    "classify": {"accuracy": 0.95, "f1": 0.95, "mcc": 0.9},
    "regress": {"pearson": 0.85, "spearman": 0.55},  # within a class the order is noise, so 0.75 is the most
    "tag": {"f1": 0.95},
    "answer": {"exact_match": 0.9, "f1": 0.9, "no_answer_accuracy": 0.9},
    "choose": {"accuracy": 0.95},
    "embed": {"spearman": 0.8},
}


@pytest.mark.parametrize("task", FLOORS)
def test_each_task_is_learnt_scored_and_reported(cli, trained, tmp_path, task):
    unseen = toy.write_task(task, tmp_path, count=100, seed=1)
    scores = cli("evaluate", trained(task), "--data", unseen, "--report", tmp_path / "report.html")[0]
    assert scores["examples"] == 100
    assert all(scores[name] > floor for name, floor in FLOORS[task].items()), scores
    assert "Worst mistakes" in (tmp_path / "report.html").read_text()


def test_predictions_have_the_documented_keys(cli, trained):
    text = "Chloé saw a lovely film. Anna went to New Delhi."
    assert cli("predict", trained("classify"), text)[0]["label"] == "pos"
    assert cli("predict", trained("regress"), text, "Anna")[0]["value"] == pytest.approx(150, abs=10)
    entities = cli("predict", trained("tag"), text)[0]["entities"]
    assert [(e["text"], e["label"], e["start"]) for e in entities][::2] == [
        ("Chloé", "PER", 0),
        ("New Delhi", "LOC", 38),
    ]
    assert cli("predict", trained("answer"), "went to?", text)[0].keys() == {"answer", "start", "end", "score"}
    assert (
        cli("predict", trained("choose"), text[-20:], "a", "--choice", "dull", "--choice", "great")[0]["choice"]
        == "great"
    )
    assert len(cli("predict", trained("embed"), text)[0]["embedding"]) == 64


def test_the_best_checkpoint_is_kept_and_truncation_is_reported(pretrained, tmp_path, capsys):
    train = toy.write_task("classify", tmp_path, 200)
    opposite = tmp_path / "opposite.csv"  # so that training makes the score worse
    opposite.write_text(train.read_text().replace("pos", "_").replace("neg", "pos").replace("_", "neg"))
    options = {"epochs": 10, "learning_rate": 1e-3, "length": 12, "label_smoothing": 0.1, "class_weights": True}
    result = albert_tf.finetune(train, eval=opposite, start=pretrained, out=tmp_path / "run", **options)
    assert "200 of 200 training examples are truncated" in capsys.readouterr().err
    assert result["best_step"] < result["steps"]
    assert albert_tf.load(tmp_path / "run").evaluate(opposite)["accuracy"] == result["accuracy"]


def test_pairs_without_scores_are_learnt_as_matches(pretrained, tmp_path):
    rows = [f"{name} saw a {thing},{thing} {name}\n" for name in toy.NAMES for thing in toy.THINGS]
    (tmp_path / "pairs.csv").write_text("anchor,positive\n" + "".join(rows), encoding="utf-8")
    options = {"task": "embed", "eval": tmp_path / "pairs.csv", "start": pretrained, "epochs": 30, "keep": "last"}
    result = albert_tf.finetune(tmp_path / "pairs.csv", out=tmp_path / "run", learning_rate=2e-3, **options)
    assert result["accuracy"] > 0.9


def test_held_out_rows_share_no_text_with_training_and_take_no_last_example(trained):
    examples = [Example(f"text {n % 50}", target="a") for n in range(200)] + [Example("rare", target="b")]
    task = albert_tf.load(trained("classify")).definition
    for seed in range(20):
        train, held = finetune.split_examples(task, examples, None, None, None, seed)
        assert len(held) == 20 and not {e.text for e in train} & {e.text for e in held} and examples[-1] in train
