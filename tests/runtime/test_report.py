import html

import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from tests.checks import random_model


@pytest.mark.filterwarnings("error:Glyph")
def test_labels_of_any_script_are_text_in_the_confusion_matrix(tokenizer, tmp_path):
    labels = ("ดี", "😀<b>", "\x1b[1mloud")
    save_folder(random_model(Card("classify", labels, 32), vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    albert_tf.load(tmp_path / "model").evaluate([("a film", label) for label in labels], report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<th>ดี</th><th>😀&lt;b&gt;</th><th>\\x1b[1mloud</th>" in page and "\x1b" not in page


def test_the_confusions_of_many_labels_are_listed_worst_first(tokenizer, tmp_path):
    labels = tuple(f"<{number}>" for number in range(40))
    save_folder(random_model(Card("classify", labels, 32), vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    model = albert_tf.load(tmp_path / "model")
    given = model.predict("a film")["label"]
    rare, common = [label for label in labels if label != given][:2]
    model.evaluate([("a film", label) for label in (given, rare, common, common)], report=tmp_path / "r.html")
    given, rare, common = map(html.escape, (given, rare, common))
    listed = f"<dt>{common}: 2 of 2 wrong</dt><dd>2 as {given}</dd><dt>{rare}: 1 of 1 wrong</dt><dd>1 as {given}</dd>"
    assert f"<dl>{listed}</dl>" in (tmp_path / "r.html").read_text(encoding="utf-8")
