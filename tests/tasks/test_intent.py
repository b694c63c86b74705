import shutil

import numpy as np
import pytest

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.tasks.intent import Intent
from tests import toy
from tests.checks import random_inputs, random_model, read_file

TAGS = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")
CARD = Card("intent", ("praise", "travel"), 48, tags=TAGS, slots={"praise": ("PER",), "travel": ("LOC", "PER")})


def answer(label, *entities):
    return {"label": label, "score": 0.9, "entities": [{"label": k, "start": a, "end": b} for k, a, b in entities]}


def test_the_card_has_the_slots_of_each_intent(tmp_path):
    card = Intent(None, Card()).reader.describe(read_file(toy.write_task("intent", tmp_path, 40), "intent"))
    assert card.slots == {"complain": ("PER",), "praise": ("PER",), "travel": ("LOC", "PER")}
    assert (card.task, card.labels, card.tags, card.iob2) == ("intent", tuple(card.slots), TAGS, True)
    assert Card.from_json(card.to_json(), "") == card


@pytest.mark.parametrize("scores, kind", [([0.1, 0.7], "LOC"), ([0.7, 0.1], "PER")])
def test_an_answer_has_only_the_slots_of_its_intent_and_the_scores_of_the_model(tokenizer, scores, kind):
    task, example = Intent(tokenizer, CARD), Example("Oslo")
    (row,) = task.rows(example)
    outputs = {"scores": np.array(scores), "tag_scores": np.tile([0.1, 0.6, 0, 0.3, 0], (len(row.ids), 1))}
    found = task.decode(example, [row], [outputs])
    assert [(entity["text"], entity["label"]) for entity in found["entities"]] == [("Oslo", kind)]
    assert found["score"] == 0.7 and list(found["scores"].values()) == scores
    assert task.limit(found, None, 0.65) == found
    assert task.limit(found, None, 0.8) == found | {"label": None, "entities": []}


def test_an_exact_match_needs_the_label_and_every_entity():
    anna, oslo = ("PER", 0, 4), ("LOC", 13, 17)
    examples = [Example("Anna went to Oslo", target=[anna, oslo], label="travel")] * 4
    answers = [answer("travel", anna, oslo), answer("praise", anna, oslo), answer("travel", anna)]
    answers.append(answer("travel", anna, ("PER", 5, 9), oslo))
    task = Intent(None, CARD)
    scores = task.scorer.score(examples, answers)
    assert (scores["exact_match"], scores["accuracy"], scores["f1"]) == (1 / 4, 3 / 4, 7 / 8)
    assert [size for size, *_ in task.reporter.mistakes(examples, answers)] == [0.9, 1, 1]


def test_the_loss_is_that_of_the_tags_and_half_that_of_the_intent():
    logits = {"label": np.zeros((1, 2), "f"), "tags": np.zeros((1, 4, 5), "f")}
    logits["tags"][0, 0, 0] = -9  # at a token that has no tag
    batch = {"label": np.array([1]), "tags": np.array([[-1, 0, 3, -1]])}
    assert float(random_model(CARD).task_loss(logits, batch)[0]) == pytest.approx(np.log(5) + np.log(2) / 2)


def test_one_pass_gives_both_outputs():
    model = random_model(CARD)
    outputs = model.name_outputs(model(random_inputs()))
    assert {name: x.shape for name, x in outputs.items()} == {"scores": (3, 2), "tag_scores": (3, 12, 5)}


@pytest.mark.slow
def test_a_trained_model_understands_new_requests(cli, trained, tmp_path):
    data = toy.write_task("intent", tmp_path, 200, seed=1)
    # The toy has few journeys, and with its record the model would leave them all out as repeats.
    model = shutil.copytree(trained("intent"), tmp_path / "model", ignore=shutil.ignore_patterns("trained_rows.json"))
    (scores,) = cli("evaluate", model, "--data", data, "--report", tmp_path / "report.html")
    assert min(scores["exact_match"], scores["accuracy"], scores["f1"]) > 0.9
    assert {row["label"] for row in scores["per_entity"]} == {"LOC", "PER"}
    found = albert_tf.load(trained("intent")).predict("Elif went to New Delhi.")
    assert found["label"] == "travel" and [entity["text"] for entity in found["entities"]] == ["Elif", "New Delhi"]


@pytest.mark.slow
def test_a_file_of_labels_alone_scores_the_labels(trained, tmp_path):
    requests = read_file(toy.write_task("intent", tmp_path, 30, seed=5), "intent")
    model = albert_tf.load(trained("intent"))
    whole = model.evaluate(toy.write_task("intent", tmp_path, 30, seed=5))
    scores = model.evaluate([{"text": example.text, "intent": example.label} for example in requests])
    assert scores["accuracy"] == whole["accuracy"] and scores["coverage"] and "exact_match" not in scores


@pytest.mark.slow
def test_roles_are_learnt_and_every_export_gives_them(pretrained, tmp_path):
    def city(name, role):
        return f'[{name}]{{"entity": "city", "role": "{role}"}}'

    trips = [(name, a, b) for name in toy.NAMES for a in toy.CITIES for b in toy.CITIES if a != b]
    rows = [(f"{name} went to {city(a, 'goal')} in {city(b, 'region')}.", "go") for name, a, b in trips]
    rows += [(f"{name} saw a {word} [film](thing).", "see") for name in toy.NAMES for word in toy.GOOD + toy.BAD]
    albert_tf.finetune(rows, task="intent", start=pretrained, out=tmp_path / "run", **toy.TUNING | {"epochs": 20})
    exports = [
        albert_tf.export_model(tmp_path / "run", tmp_path / x, quantize="none")["out"] for x in ("a.tflite", "served")
    ]
    for model in map(albert_tf.load, [tmp_path / "run", *exports]):
        found = model.predict("Anna went to Oslo in Oslo.")["entities"]
        assert [(each["label"], each["role"]) for each in found] == [("city", "goal"), ("city", "region")]
        assert model.predict("Anna saw a dull film.")["entities"][0].keys() == {
            "text",
            "label",
            "start",
            "end",
            "score",
        }


def test_a_model_without_roles_is_scored_on_the_types_of_a_file_that_has_them():
    task = TASKS["tag"](None, Card("tag", ("O", "B-city", "I-city")))
    rows = [{"text": "to Oslo", "spans": [{"start": 3, "end": 7, "entity": "city", "role": "goal"}]}]
    assert task.reader.read_labelled(as_source(rows), Columns())[0].target == [("city", 3, 7)]
