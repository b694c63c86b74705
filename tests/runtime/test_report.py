import html
import itertools

import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.runtime.report import _coverage_plot
from albert_tf.schema.card import Card
from tests.checks import random_model, written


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


def test_the_labels_of_thresholds_that_lie_close_together_do_not_overlap():
    points = [(0, 1, 0.6), (0.8, 0.71, 0.93), (0.9, 0.7, 0.935), (0.95, 0.69, 0.94), (0.99, 0.2, 1)]
    figure, _ = _coverage_plot([dict(zip(("min_score", "answered", "accuracy"), x, strict=True)) for x in points])
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) >= 3 and not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_a_report_without_mistakes_has_no_empty_plot(trained, tmp_path):
    model, text = albert_tf.load(trained("tag")), "Anna went to Oslo!"
    model.evaluate([{"text": text, "spans": model.predict(text)["entities"]}], report=tmp_path / "r.html")
    assert "<img" not in (tmp_path / "r.html").read_text()


def test_the_files_name_stands_in_the_heading_and_not_in_each_row(trained, tmp_path):
    data = written(tmp_path / "monday.csv", "text,label\nOh a dull film,pos\nOh a dull soup,pos\n")
    albert_tf.load(trained("classify")).evaluate(data, report=tmp_path / "r.html")
    heading, _, body = (tmp_path / "r.html").read_text().partition("</h1>")
    assert "monday.csv" in heading and "monday.csv" not in body and "<tr><td>3</td>" in body
