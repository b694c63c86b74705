"""Training on from a fine-tuned model keeps its labels."""

import pytest

import albert_tf
from albert_tf.finetuning.start import further_training
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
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
        ("tag", "O B-PER I-PER", "O B-LOC I-LOC", None),
    ],
)
def test_labels_that_the_file_lacks_stay_unless_it_is_another_job(task, earlier, now, kept):
    card = further_training(TASKS[task](None, Card(task, tuple(now.split()))), Card(task, tuple(earlier.split())))
    assert (card and " ".join(card.labels)) == kept


@pytest.mark.slow
def test_a_kept_label_is_still_answered_and_a_new_one_is_learnt(trained, tmp_path, capsys):
    rows = [
        (f"{name} saw a {word} {thing}.", "Pos") for name in toy.NAMES for word in toy.GOOD for thing in toy.THINGS[:2]
    ]
    rows += [(f"In the morning {name} went to {city}.", "trip") for name in toy.NAMES for city in toy.CITIES]
    albert_tf.finetune(rows, start=trained("classify"), out=tmp_path, epochs=1, learning_rate=1e-5)
    assert "no row has 'neg'" in capsys.readouterr().err
    texts = ["Anna saw a dull soup. Elif went to Lima.", "Boris saw a great book.", "In the morning Anna went to Oslo"]
    assert [answer["label"] for answer in albert_tf.load(tmp_path).predict_many(texts)] == ["neg", "pos", "trip"]
