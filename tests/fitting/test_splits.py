from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from albert_tf.fitting.splits import FOLDS, assign_folds, held_out_size, split
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example

CLASSIFY = TASKS["classify"](None, Card("classify"))
RETYPED = [str, str.upper, " {} ".format, "{}!".format, lambda text: text.replace(" ", ",  ")]


def classes_of(sizes):
    return [Example(f"{c} n{n}", target=str(c)) for c, size in enumerate(sizes) for n in range(size)]


@given(st.integers(0, 99))
def test_repeats_stay_on_one_side_however_they_are_typed_and_no_last_example_is_taken(seed):
    examples = [Example(retype(f"text {n}"), target="a") for retype in RETYPED for n in range(40)]
    trained, held = split(CLASSIFY, [*examples, Example("rare", target="b")], [True] * 201, 20, None, seed)
    assert len(held) == 20 and not {row % 40 for row in trained if row < 200} & {row % 40 for row in held}
    assert 200 in trained and sorted(trained + held) == list(range(201))


def test_texts_of_punctuation_alone_are_not_repeats():
    assert len({Example(text).key for text in (":)", ":(", "?", "5 + 3", "5 = 3")}) == 5


@given(st.lists(st.integers(2, 60), min_size=2, max_size=6), st.integers(0, 99))
def test_only_new_rows_are_held_out_and_no_class_gives_more_than_its_share(sizes, seed):
    examples = classes_of(sizes)
    is_new = [example.target == "0" or row % 4 == 0 for row, example in enumerate(examples)]
    _, held = split(CLASSIFY, examples, is_new, held_out_size(len(examples)), None, seed)
    assert held and all(is_new[row] for row in held)
    assert all(n < sizes[int(c)] / 4 + 1 for c, n in Counter(examples[row].target for row in held).items())


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.integers(0, 99))
def test_folds_share_out_each_class_and_keep_repeats_together(sizes, seed):
    examples = classes_of(sizes)
    folds = assign_folds(CLASSIFY, examples * 2, seed)
    assert folds[: len(examples)].tolist() == folds[len(examples) :].tolist()
    counts = Counter(zip((example.target for example in examples), folds, strict=False))
    assert max(count - sizes[int(label)] / FOLDS for (label, _), count in counts.items()) < 1


@given(st.integers(0, 99))
def test_the_only_row_of_one_of_several_labels_is_trained_on(seed):
    examples = [Example(f"text {n}", target=("common", f"rare {n}")[: 1 + (n < 8)]) for n in range(20)]
    _, held = split(TASKS["multilabel"](None, Card("multilabel")), examples, [True] * 20, 8, None, seed)
    assert len(held) == 8 and min(held) >= 8
