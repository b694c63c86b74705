import json

import keras
import numpy as np
import pandas
import pytest

import albert_tf
from albert_tf.schema.results import EvaluateResult
from albert_tf.tasks import TASKS
from tests import toy
from tests.checks import quick_for, random_inputs, weight_gap

FLOORS = {
    "classify": {"accuracy": 0.95, "f1": 0.95, "mcc": 0.9},
    "multilabel": {"f1_micro": 0.95, "f1_macro": 0.95},
    "regress": {"pearson": 0.85, "spearman": 0.55},  # within a class the order is noise, so 0.75 is the most
    "tag": {"f1": 0.95},
    "answer": {"exact_match": 0.9, "f1": 0.9, "no_answer_accuracy": 0.9},
    "choose": {"accuracy": 0.95},
    "embed": {"spearman": 0.8},
}


@pytest.mark.parametrize("task", quick_for(FLOORS))
def test_each_task_is_learnt_scored_and_reported(cli, trained, tmp_path, task):
    unseen = toy.write_task(task, tmp_path, count=100, seed=1)
    scores = cli("evaluate", trained(task), "--data", unseen, "--report", tmp_path / "report.html")[0]
    assert scores["examples"] + scores["trained_on"] == 100 and scores.keys() <= EvaluateResult.__optional_keys__
    assert all(scores[name] > floor for name, floor in FLOORS[task].items()), scores
    assert scores["interval"][0] <= scores[TASKS[task].metric] <= scores["interval"][1]
    assert all(part in (tmp_path / "report.html").read_text() for part in ("Worst mistakes", "95% interval"))


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_best_checkpoint_is_kept_and_truncation_is_reported(pretrained, tmp_path, capsys):
    train = toy.write_task("classify", tmp_path, 200)
    opposite = tmp_path / "opposite.csv"  # so that training makes the score worse
    opposite.write_text(
        toy.write_task("classify", tmp_path, 200, seed=1)
        .read_text()
        .replace("pos", "_")
        .replace("neg", "pos")
        .replace("_", "neg")
    )
    options = {"epochs": 10, "learning_rate": 1e-3, "length": 12, "keep": "best"}
    result = albert_tf.finetune(train, eval=opposite, start=pretrained, out=tmp_path / "run", **options)
    assert "200 of 200 training examples are truncated" in capsys.readouterr().err
    assert result["best_step"] < result["steps"]
    assert albert_tf.load(tmp_path / "run").evaluate(opposite)["accuracy"] == result["accuracy"]


@pytest.mark.slow
def test_pairs_without_scores_are_learnt_as_matches(pretrained, tmp_path):
    rows = [f"{name} saw a {thing},{thing} {name}\n" for name in toy.NAMES for thing in toy.THINGS]
    for name, part in {"pairs.csv": [row for row in rows if row not in rows[::7]], "new.csv": rows[::7]}.items():
        (tmp_path / name).write_text("anchor,positive\n" + "".join(part), encoding="utf-8")
    options = {"task": "embed", "eval": tmp_path / "new.csv", "start": pretrained, "epochs": 30, "keep": "last"}
    result = albert_tf.finetune(tmp_path / "pairs.csv", out=tmp_path / "run", learning_rate=2e-3, **options)
    assert result["accuracy"] > 0.9 and result["examples"] == 6


@pytest.mark.slow
def test_lists_and_dataframes_train_and_score_as_their_file_does(pretrained, tmp_path):
    path = toy.write_task("classify", tmp_path, 60)
    frame, options = pandas.read_csv(path), {"start": pretrained, "epochs": 1, "learning_rate": 1e-3}
    albert_tf.finetune(path, out=tmp_path / "file", **options)
    result = albert_tf.finetune(frame, out=tmp_path / "frame", **options)
    assert weight_gap(tmp_path / "file", tmp_path / "frame") == 0
    assert albert_tf.finetune(frame.to_dict("records"), out=tmp_path / "frame", **options) == result
    with pytest.raises(albert_tf.AlbertError, match="another data"):
        albert_tf.finetune(list(frame[1:].itertuples(index=False)), out=tmp_path / "frame", **options)


@pytest.mark.slow
def test_mean_pooling_has_its_own_key_and_is_not_offered_to_transformers(cli, trained, pretrained, tmp_path):
    train, run = toy.write_task("classify", tmp_path, 100), tmp_path / "run"
    command = ["finetune", "--train", train, "--from", pretrained, "--out", run, "--pooling", "mean"]
    assert cli(*command)[0]["learnt"]
    card, default = (json.loads((folder / "albert_tf.json").read_text()) for folder in (run, trained("classify")))
    assert (card["head_pooling"], default["head_pooling"], default["pooling"]) == ("mean", "cls", "mean")
    assert json.loads((run / "config.json").read_text())["model_type"] == "albert_tf"

    model, inputs = albert_tf.load_keras(run), random_inputs(vocabulary=50)
    states, mask = model.backbone(inputs)["sequence"].numpy(), inputs["mask"][..., None]
    pooled = model.backbone.pool(((states * mask).sum(1) / mask.sum(1)).astype("float32")[:, None])
    np.testing.assert_allclose(model(inputs), model.classifier(pooled), atol=1e-3)
    assert cli("export", run, "--out", tmp_path / "m.tflite", "--data", train)[0]["accuracy_after"] > 0.9
    assert "not for tag" in cli(*command, "--task", "tag", fails=True)


def test_a_wrong_flag_does_not_let_force_clear_a_run(cli, trained, pretrained, world):
    command = ["finetune", "--train", toy.write_task("classify", world), "--from", pretrained, "--force"]
    assert "--learning-rate" in cli(*command, "--out", trained("classify"), "--learning-rate", 0, fails=True)
    assert (trained("classify") / "run.json").exists()


def test_class_weights_and_label_smoothing_reach_the_loss(pretrained, tmp_path, monkeypatch):
    class CaptureError(Exception):
        pass

    def capture(run, devices, objective, batches, *_):
        raise CaptureError(objective, batches(0))

    monkeypatch.setattr("albert_tf.finetuning.command.fit", capture)
    rows = [(f"{name} saw {n}", "rare" if n == 0 else "common") for name in toy.NAMES for n in range(4)]
    with pytest.raises(CaptureError) as caught:
        albert_tf.finetune(
            rows,
            eval=[("new", "rare")],
            start=pretrained,
            out=tmp_path,
            batch_size=24,
            class_weights=True,
            label_smoothing=0.3,
        )
    objective, batch = caught.value.args
    np.testing.assert_allclose(np.bincount(batch["label"], objective.weights(batch)["loss"]), [12, 12], rtol=1e-5)
    logits = np.random.default_rng(0).normal(size=(24, 2)).astype("float32")
    expected = keras.losses.categorical_crossentropy(np.eye(2)[batch["label"]], logits, True, label_smoothing=0.3)
    np.testing.assert_allclose(objective.loss(logits, batch), expected, rtol=1e-5)
