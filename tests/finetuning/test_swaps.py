from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.tasks.features import Example


def test_swapped_values_keep_their_types_and_words():
    rows = [
        Example("to New York now", target=[("city", 3, 11)], words=((0, 2), (3, 6), (7, 11), (12, 15))),
        Example("Oslo at 5", target=[("city", 0, 4), ("time", 8, 9)], words=((0, 4), (5, 7), (8, 9))),
    ]
    copies = with_swapped_values(rows, 20, 0)
    assert {row.text for row in copies} == {"to New York now", "to Oslo now", "Oslo at 5", "New York at 5"}
    for row in copies:
        assert [row.text[a:b] for a, b in row.words] == row.text.split()
        assert all(row.text[a:b] in {"city": ("Oslo", "New York"), "time": ("5",)}[kind] for kind, a, b in row.target)


def test_a_row_without_an_entity_is_not_copied():
    rows = [Example("nothing here", target=[]), Example("to Oslo", target=[("city", 3, 7)])]
    assert [row.text for row in with_swapped_values(rows, 3, 0)] == ["nothing here", *["to Oslo"] * 4]
