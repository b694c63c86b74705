from hypothesis import given
from hypothesis import strategies as st

from albert_tf.tasks.features import make_row, pad_rows, pair_lengths, window_starts
from tests.checks import SPECIAL

sizes = st.integers(0, 90)


@given(sizes, sizes, st.integers(5, 60))
def test_a_pair_loses_tokens_from_its_longer_side(first, second, room):
    a, b = first, second
    while a + b > room:
        a, b = (a - 1, b) if a > b else (a, b - 1)
    assert pair_lengths(first, second, room) == (a, b)


@given(sizes, st.integers(1, 40), sizes)
def test_windows_cover_every_token(count, room, overlap):
    covered = {start + i for start in window_starts(count, room, overlap) for i in range(room)}
    assert covered >= set(range(max(count, 1)))


def test_a_pair_gets_its_marks_segments_and_padding():
    padded = {name: array.tolist() for name, array in pad_rows([make_row(SPECIAL, [7, 8], [9], 16)], 7).items()}
    assert padded["ids"] == [[2, 7, 8, 3, 9, 3, 0]]
    assert padded["mask"] == [[1, 1, 1, 1, 1, 1, 0]]
    assert padded["segment_ids"] == [[0, 0, 0, 0, 1, 1, 0]]
