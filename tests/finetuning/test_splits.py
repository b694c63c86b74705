from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from albert_tf.finetuning.splits import FOLDS, a_tenth, assign_folds, split
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example

CLASSIFY = TASKS["classify"](None, Card("classify"))


def test_held_out_rows_share_no_text_with_training_and_take_no_last_example():
    examples = [Example(f"text {n % 50}", target="a") for n in range(200)] + [Example("rare", target="b")]
    for seed in range(20):
        train, held = split(CLASSIFY, examples, a_tenth(len(examples)), None, seed)
        assert len(held) == 20 and not {e.text for e in train} & {e.text for e in held} and examples[-1] in train


def test_a_stored_run_gets_the_rows_that_it_began_with():
    examples = [Example(str(n), target="ab"[n % 2]) for n in range(30)]
    train, held = split(CLASSIFY, examples, a_tenth(len(examples)), 4, 1)
    assert ([e.text for e in train], [e.text for e in held]) == (["9", "23", "26", "29"], ["21", "16", "7"])


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.integers(0, 99))
def test_folds_share_out_each_class_and_keep_repeats_together(sizes, seed):
    examples = [Example(f"{c} {n}", target=str(c)) for c, size in enumerate(sizes) for n in range(size)]
    folds = assign_folds(CLASSIFY, examples * 2, seed)
    assert folds[: len(examples)].tolist() == folds[len(examples) :].tolist()
    counts = Counter(zip((example.target for example in examples), folds, strict=False))
    assert max(count - sizes[int(label)] / FOLDS for (label, _), count in counts.items()) < 1
