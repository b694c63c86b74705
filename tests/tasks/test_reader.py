from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.cli.printing import show
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks.classify import Classify
from tests.checks import read_file, texts_and_targets


def rows_of(labels, column="label"):
    return [{"text": f"row {number}", column: label} for number, label in enumerate(labels)]


def targets(labels, known=(), column="label"):
    reader = Classify(None, Card("classify", known)).reader
    return [e.target for e in reader.read_labelled(as_source(rows_of(labels, column)), Columns(), check=bool(known))]


def described(rows):
    return Classify(None, Card()).reader.describe(read_file(rows))


@given(st.lists(st.integers(1, 600), min_size=1, max_size=4), st.integers(1, 60))
def test_a_sample_is_seeded_in_the_files_order_and_has_each_class_in_proportion(sizes, most):
    source = as_source(rows_of(f"c{n}" for n, size in enumerate(sizes) for _ in range(size)))
    sample, again = (Classify(None, Card()).reader.read_labelled(source, Columns(), False, most) for _ in range(2))
    places, counts = [int(e.text.split()[1]) for e in sample], Counter(e.target for e in sample)
    assert sample == again and places == sorted(set(places)) and len(sample) == min(most, sum(sizes))
    assert all(abs(counts[f"c{n}"] - len(sample) * size / sum(sizes)) < 3 for n, size in enumerate(sizes))


def test_spellings_of_a_label_are_one_and_the_models_own_wins():
    assert targets(["Tax", "tax", "TAX.", "tax", "gas  bill", "gas bill", "gas bill"]) == ["tax"] * 4 + ["gas bill"] * 3
    assert targets(["tax", "A", "a"], known=("TAX", "A", "a")) == ["TAX", "A", "a"]


@pytest.mark.parametrize(
    "labels, known, column, kept",
    [
        ("0 -1 1 2", (), "label", "0 1 2"),
        ("tax -1 rent", (), "label", "tax rent"),
        ("0 -1 1", ("0", "1"), "label", "0 1"),
        ("0 -1 1", ("-1", "0", "1"), "label", "0 -1 1"),
        ("0 -1 1", (), "Sentiment", "0 -1 1"),
        ("-1 1", (), "label", "-1 1"),
        ("-2 -1 0 1", (), "label", "-2 -1 0 1"),
    ],
)
def test_minus_one_is_a_class_or_no_label(labels, known, column, kept):
    assert targets(labels.split(), known, column) == kept.split()


@pytest.mark.parametrize(
    "labels, cause",
    [
        (["0", "-1", "1"], "rows:2: -1 beside 0 and 1 is either"),
        (["tax", "tax#rent"], "rows:2: .*--task multilabel"),
        (["tax", "rent", "rent, tax"], "rows:3: .*--task multilabel"),
    ],
)
def test_classes_that_may_be_something_else_are_refused(labels, cause):
    with pytest.raises(AlbertError, match=cause):
        targets(labels)


def test_a_class_may_hold_a_joiner():
    labels = ["C", "C#", "Yes", "Yes, often", "tax/rent", "tax", "rent"]
    assert targets(labels) == labels


def test_numbered_classes_are_in_the_order_of_their_numbers():
    assert described(rows_of(["10", "9", "-2", "0.5"] * 2)).labels == ("-2", "0.5", "9", "10")


@pytest.mark.parametrize(
    "rows, cause",
    [
        (
            [("About tax", "tax"), ("about TAX!", "tax"), ("About rent", "rent")] * 4,
            "12 rows have only 2 different texts",
        ),
        ([(f"row {n // 2}", "ab"[n % 2]) for n in range(12)], "6 of 6 different texts stand under more than one label"),
        (rows_of("abcdefgh"), "every label has one row"),
    ],
)
def test_rows_that_cannot_be_learnt_from_are_refused_with_the_cause(rows, cause):
    with pytest.raises(AlbertError, match=cause):
        described(rows)


def test_a_few_conflicts_are_counted_and_stop_nothing(capsys):
    assert described([*rows_of("abababab"), {"text": "Row 0", "label": "b"}]).labels == ("a", "b")
    assert "1 of 8 different texts" in capsys.readouterr().err


def test_rows_with_no_text_are_left_out_and_counted(capsys):
    assert texts_and_targets([("one", "a"), (" ", "b"), (None, "a"), ("two", "b")]) == [("one", "a"), ("two", "b")]
    assert "rows:2: a text is empty; 2 such rows" in capsys.readouterr().err
    pairs = [("one", "", 1), ("two", "too", 2)]
    assert (len(read_file(pairs)), len(read_file(pairs, "embed"))) == (2, 1)


def test_a_total_is_left_out_or_refused():
    rows = list(zip("abcde", [3, 5, 8, 13, 2], strict=True))
    assert (
        texts_and_targets([*rows, ("Total:", 31)], "regress") == texts_and_targets([*rows, ("", 31)], "regress") == rows
    )
    with pytest.raises(AlbertError, match="rows:6: this value is the sum"):
        read_file([*rows, ("all shops", 31)], "regress")


def test_classes_of_inference_are_no_similarities():
    with pytest.raises(AlbertError, match="look like classes.*name the column 'score'"):
        read_file([("a", "b", grade) for grade in range(3)], "embed")
    assert len(read_file([{"text": "a", "text_b": "b", "score": grade} for grade in range(3)], "embed")) == 3


def test_the_f1_of_two_classes_names_its_label_and_has_the_macro_f1_beside_it(capsys):
    task = Classify(None, Card("classify", ("fraud", "ok")))
    scores = task.scorer.score(read_file(rows_of(["fraud"] + ["ok"] * 3)), [{"label": "ok"}] * 4)
    assert (scores["f1"], scores["f1_macro"]) == pytest.approx((6 / 7, 3 / 7))
    show(scores, as_json=False)
    assert "0.8571 (of 'ok')\nf1_macro" in capsys.readouterr().out
