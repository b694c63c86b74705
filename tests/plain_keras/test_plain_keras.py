import numpy as np
import pytest

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.tasks.features import Example, pad_rows
from tests import toy, wordpiece
from tests.checks import written


@pytest.mark.parametrize("family", ["albert", "bert"])
def test_the_text_layer_gives_the_ids_of_predict(trained, tmp_path, family):
    folder = (
        trained("classify") if family == "albert" else wordpiece.saved_bert(tmp_path, Card("classify", ("a", "b"), 48))
    )
    texts, task = toy.raw_sentences(), albert_tf.load(folder).definition
    encode = albert_tf.TextEncoder(folder, length=48)
    for sides in ([texts], [texts, texts[::-1]]):
        expected = pad_rows([task.rows(Example(*each))[0] for each in zip(*sides, strict=True)])
        found = encode(*sides)
        assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_misuse_gets_one_line_and_replaces_nothing(pretrained, world, tmp_path):
    model, mine = (
        albert_tf.new_task_model(pretrained, labels=["a", "b"]),
        written(tmp_path / "mine/config.json", "mine"),
    )
    other = wordpiece.saved_bert(tmp_path / "bert")
    for call, message in (
        (lambda: albert_tf.save_keras(model, mine.parent, pretrained), "exists already"),
        (lambda: albert_tf.save_keras(model, tmp_path / "new", other), "but the model has"),
        (lambda: albert_tf.save_keras(model.backbone, tmp_path / "new", pretrained), "takes a model from"),
        (lambda: albert_tf.new_task_model(pretrained, labels=["a", "a"]), "two or more different labels"),
        (lambda: albert_tf.new_task_model(pretrained, "regress", ["a"]), "takes no labels"),
        (lambda: albert_tf.pretraining_dataset(world / "days.txt"), "not a prepared corpus"),
    ):
        with pytest.raises(albert_tf.AlbertError, match=message):
            call()
    assert mine.read_text() == "mine" and not (tmp_path / "new").exists()
