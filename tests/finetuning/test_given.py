"""Training on from a fine-tuned model keeps its labels."""

import numpy as np
import pytest

import albert_tf
from albert_tf.finetuning.given import Given, further_training
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from tests import toy


@pytest.mark.parametrize(
    "task, earlier, now, kept",
    [
        ("classify", "a b c d", "b d", "a b c d"),
        ("classify", "b a", "a b", "b a"),
        ("multilabel", "a b c", "a z", "a b c z"),
        ("classify", "a b", "a b c", None),  # a probe learns all three
        ("classify", "a b", "x y", None),
        ("tag", "O B-PER I-PER B-LOC I-LOC", "O B-LOC I-LOC", "O B-PER I-PER B-LOC I-LOC"),
        ("tag", "O B-PER I-PER", "O B-LOC I-LOC", "O B-PER I-PER B-LOC I-LOC"),
    ],
)
def test_labels_that_the_file_lacks_stay_unless_it_is_another_job(task, earlier, now, kept):
    card = further_training(TASKS[task](None, Card(task, tuple(now.split()))), Card(task, tuple(earlier.split())))
    assert (card and " ".join(card.labels)) == kept


@pytest.mark.slow
def test_a_label_without_rows_keeps_its_weights_and_a_new_one_is_learnt(trained, tmp_path, capsys):
    rows = [(f"{name} saw a {word} soup. {name} went to Oslo.", "Pos") for name in toy.NAMES for word in toy.GOOD]
    rows += [(f"In the morning {name} went to {city}.", "trip") for name in toy.NAMES for city in toy.CITIES]
    albert_tf.finetune(rows, start=trained("classify"), out=tmp_path, epochs=1, learning_rate=1e-5)
    assert "no row has 'neg'" in capsys.readouterr().err
    texts = ["Boris saw a great book. Elif went to Lima.", "In the morning Anna went to Oslo"]
    answers = list(albert_tf.load(tmp_path).predict_many(texts))
    assert [answer["label"] for answer in answers] == ["pos", "trip"] and list(answers[0]["scores"])[0] == "neg"
    before, after = (albert_tf.load_keras(x).classifier.kernel.numpy()[:, 0] for x in (trained("classify"), tmp_path))
    assert np.corrcoef(before, after)[0, 1] > 0.999


@pytest.mark.slow
def test_a_tagger_that_is_taught_more_places_still_finds_people(trained, tmp_path):
    rows = [
        {"tokens": ["a", thing, "in", city], "tags": ["O", "O", "O", "B-LOC"]}
        for thing in toy.THINGS
        for city in ("Lima", "Oslo")
    ]
    albert_tf.finetune(rows, task="tag", start=trained("tag"), out=tmp_path, epochs=2, learning_rate=1e-4)
    entities = albert_tf.load(tmp_path).predict("Anna saw a great film. Boris went to Lima.")["entities"]
    assert [entity["label"] for entity in entities] == ["PER", "PER", "LOC"]


def test_a_stored_plan_without_roles_takes_the_rows_of_a_file_with_roles(tokenizer):
    rows = [Example("Oslo to Lima", target=[("city::origin", 0, 4), ("city::destination", 8, 12)])]
    card = TASKS["tag"](tokenizer, Card("tag")).reader.describe(rows)
    given = Given(None, None, TASKS["tag"](tokenizer, card), rows, [], card.labels, False)
    assert given.with_card(card).examples == rows
    planned = given.with_card(Card("tag", ("O", "B-city", "I-city")))
    assert planned.examples[0].target == [("city", 0, 4), ("city", 8, 12)]
