import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks.features import Example
from albert_tf.tasks.reading.tag_schemes import best_tags, may_follow, runs, tags_of_kinds
from albert_tf.tasks.tag import Tag

LABELS = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")


@given(st.lists(st.sampled_from(LABELS)))
def test_entities_are_seqevals(tags):
    assert runs(tags) == [(kind, first, last + 1) for kind, first, last in get_entities(tags)]


def test_iob1_and_iob2_give_the_same_entities(tmp_path):
    (tmp_path / "1").write_bytes(
        b"-DOCSTART- -X- O\r\n\r\nAnna NNP I-PER\r\nBoris NNP B-PER\r\nNew X I-LOC\r\nDelhi X I-LOC"
    )
    (tmp_path / "2").write_text("Anna\tB-PER\nBoris\tB-PER\nNew\tB-LOC\nDelhi\tI-LOC\n\t\n\n")
    for name in "12":
        (example,) = Tag(None, Card()).reader.read(tmp_path / name, Columns())
        assert example.target == [("PER", 0, 4), ("PER", 5, 10), ("LOC", 11, 20)]


def test_a_line_without_a_tag_is_named(tmp_path):
    (tmp_path / "a.conll").write_text("Anna B-PER\nwent\n")
    with pytest.raises(AlbertError, match=r"a\.conll:2: expected a word and then a tag"):
        list(Tag(None, Card()).reader.read(tmp_path / "a.conll", Columns()))


words = st.sampled_from(["Anna", "went", "Oslo", "xylophone", ",", "Chloé"])


@given(st.lists(st.tuples(words, st.sampled_from(LABELS)), min_size=1, max_size=60), st.integers(24, 64))
def test_perfect_scores_decode_to_the_gold_entities_across_windows(world, tokenizer, tagged, length):
    (world / "long.conll").write_text("".join(f"{word} {tag}\n" for word, tag in tagged), encoding="utf-8")
    task = Tag(tokenizer, Card("tag", LABELS, length, iob2=True))
    (example,) = task.reader.read(world / "long.conll", Columns())
    outputs = [{"scores": np.eye(5)[np.maximum(sample.targets["tags"], 0)]} for sample in task.samples(example)]
    entities = task.decode(example, task.rows(example), outputs)["entities"]
    assert [(entity["label"], entity["start"], entity["end"]) for entity in entities] == example.target


def test_punctuation_is_trained_on_as_it_is_typed(tmp_path):
    (tmp_path / "a.conll").write_text("Anna B-PER\n's O\nOslo B-LOC\n. O\n")
    (example,) = Tag(None, Card()).reader.read(tmp_path / "a.conll", Columns())
    assert (example.text, example.target) == ("Anna's Oslo.", [("PER", 0, 4), ("LOC", 7, 11)])


@given(st.integers(0, 4), st.integers(0, 1000), st.sets(st.sampled_from(["LOC", "PER"])))
def test_the_tags_are_the_most_probable_of_all_valid_sequences(count, seed, kinds):
    scores = np.random.default_rng(seed).dirichlet([0.5] * 5, count)

    def is_valid(path):
        tags = ["O", *(LABELS[index] for index in path)]
        joins_up = all(tag[0] != "I" or before[2:] == tag[2:] for before, tag in itertools.pairwise(tags))
        return joins_up and all(tag == "O" or tag[2:] in kinds for tag in tags)

    paths = filter(is_valid, itertools.product(range(5), repeat=count))
    expected = max(paths, key=lambda path: np.prod([scores[word, tag] for word, tag in enumerate(path)]))
    assert tuple(best_tags(scores, may_follow(LABELS, True), tags_of_kinds(LABELS, kinds))) == expected


@pytest.mark.parametrize(
    ("labels", "iob2", "expected"),
    [
        (("O", "B-PER", "I-PER"), False, [("Anna", 0.9)]),  # a checkpoint that may have learnt IOB1
        (("O", "B-LOC", "I-PER"), True, [("Anna", 0.9)]),  # a type that it learnt as IO
        (("O", "B-PER", "I-PER"), True, []),
    ],
)
def test_an_entity_opens_with_i_only_in_a_model_that_may_have_learnt_so(tokenizer, labels, iob2, expected):
    task, example = Tag(tokenizer, Card("tag", labels, 32, iob2=iob2)), Example("Anna")
    rows = task.rows(example)
    entities = task.entities(example, rows, [{"scores": np.tile([0.09, 0.01, 0.9], (len(rows[0].ids), 1))}])
    assert [(entity["text"], entity["score"]) for entity in entities] == expected


def test_a_model_that_is_trained_here_learns_iob2():
    assert Tag(None, Card()).reader.describe([Example("Anna", target=[("PER", 0, 4)])]).iob2


def test_a_span_is_covered_if_found_entities_of_any_type_hide_all_of_it(tokenizer):
    scorer = Tag(tokenizer, Card("tag", ("O", "B-LOC", "B-PER"), 24)).scorer
    example = Example("Anna Berg met Tom in New York", target=[("PER", 0, 9), ("PER", 14, 17), ("LOC", 21, 29)])
    found = [("LOC", 0, 4), ("PER", 5, 9), ("LOC", 21, 24)]  # Anna Berg in two parts, no Tom, and half of New York
    answer = {"entities": [{"label": label, "start": start, "end": end} for label, start, end in found]}
    scores = scorer.score([example], [answer])
    assert scores["covered"] == pytest.approx(1 / 3) and scores["recall"] == 0
