import json

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks.reading.tag_schemes import runs
from albert_tf.tasks.tag import Tag
from albert_tf.text.loading import train_tokenizer
from tests.checks import read_file, texts_and_targets, written

SCHEMES = {  # the letter of an entity's only, first, inner and last word
    "IOB2": "BBII", "IOE2": "EIIE", "BILOU": "UBIL", "BIOES": "SBIE", "BMES": "SBME", "IOB1": "IIII",
}  # fmt: skip
SENTENCE = "Ida flew to San Remo."
ENTITIES = [("PER", 0, 3), ("LOC", 12, 20)]
WORDS, TAGS = ["Ida", "flew", "to", "San", "Remo", "."], ["B-PER", "O", "O", "B-LOC", "I-LOC", "O"]


def tags_in(scheme, stretches):
    """`stretches` are (type or "", words). Returns the tags, and the entities by their words."""
    only, first, inner, last = SCHEMES[scheme]
    tags, entities = [], []
    for kind, count in stretches:
        letters = [only] if count == 1 else [first, *inner * (count - 2), last]
        if scheme == "IOB1" and tags and tags[-1][2:] == kind:
            letters[0] = "B"
        entities += [(kind, len(tags), len(tags) + count)] if kind else []
        tags += [f"{letter}-{kind}" if kind else "O" for letter in letters]
    return tags, entities


@pytest.mark.parametrize("scheme", SCHEMES)
@given(st.lists(st.tuples(st.sampled_from(["", "PER", "B-side"]), st.integers(1, 4)), min_size=1, max_size=6))
def test_entities_survive_each_scheme(world, scheme, stretches):
    tags, entities = tags_in(scheme, stretches)
    assert runs(tags) == entities
    path = written(world / "scheme.conll", "".join(f"w {tag}\n" for tag in tags))
    assert read_file(path, "tag")[0].target == [(kind, 2 * first, 2 * end - 1) for kind, first, end in entities]


def conll(line):
    return "".join(
        line.format(n=n, word=word, tag=tag) for n, (word, tag) in enumerate(zip(WORDS, TAGS, strict=True), 1)
    )


SPANS = [{"start": start, "end": end, "labels": [kind]} for kind, start, end in ENTITIES]
FILES = {
    "numbered.conll": "# sent_id = 1\n" + conll("{n}\t{word}\t{tag}\t_\n"),
    "conll2003.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}\r\n"),
    "nested.tsv": conll("{n}\t{word}\t{tag}\tO\n").replace("I-LOC\tO", "I-LOC\tB-PER"),
    "inner-first.tsv": conll("{word}\tO\t{tag}\n"),
    "chunks.txt": conll("{word} I-NP {tag}\n").replace(". I-NP", ". O"),
    "bare.csv": conll("{word},{tag}\n"),
    "tokens.jsonl": {"tokens": WORDS, "ner_tags": TAGS},
    "doccano.jsonl": {"text": SENTENCE, "label": [[start, end, kind] for kind, start, end in ENTITIES]},
    "loose.json": [{"Text": SENTENCE, "entities": [[11, 20, "LOC"], [0, 4, "PER"]]}],
    "prodigy.jsonl": {"text": SENTENCE, "spans": SPANS, "answer": "accept"},
    "studio.json": [{"data": {"text": SENTENCE}, "annotations": [{"result": [{"value": span} for span in SPANS]}]}],
}


@pytest.mark.parametrize("name", FILES)
def test_each_tools_file_gives_the_same_sentence(tmp_path, name):
    assert texts_and_targets(written(tmp_path / name, FILES[name]), "tag") == [(SENTENCE, ENTITIES)]


def test_a_tab_keeps_a_token_whole_and_the_columns_are_printed(tmp_path, capsys):
    path = written(tmp_path / "a.conll", "0\tin\tO\n1\tSan Remo\tB-sea side\n")
    assert texts_and_targets(path, "tag") == [("in San Remo", [("sea side", 3, 11)])]
    assert "words from column 2, tags from column 3" in capsys.readouterr().err


@pytest.mark.parametrize("words, text", [("私 は 京都 へ 行く 。", "私は京都へ行く。"), ("去 I B M 了", "去IBM了")])
def test_a_script_without_spaces_is_joined_as_it_is_typed(tmp_path, words, text):
    path = written(tmp_path / "a.conll", "".join(f"{word} O\n" for word in words.split()))
    assert read_file(path, "tag")[0].text == text


@pytest.mark.parametrize(
    "record, cause",
    [
        ({"tokens": WORDS, "tags": TAGS[1:]}, "6 tokens, but 5 tags"),
        ({"tokens": ["a"], "tags": [3]}, "the tags are numbers"),
        ({"text": SENTENCE, "spans": [[12, 40, "LOC"]]}, "outside the text"),
        ({"text": SENTENCE, "spans": [[12, 20, "LOC"], [16, 20, "PER"]]}, "overlap"),
        ({"text": SENTENCE, "spans": [{"start": 1, "end": 4, "label": "PER", "text": "Ida"}]}, "is not at 1-4"),
    ],
)
def test_a_wrong_annotation_is_named(tmp_path, record, cause):
    with pytest.raises(AlbertError, match=f"a.jsonl:2: .*{cause}"):
        read_file(written(tmp_path / "a.jsonl", "\n" + json.dumps(record)), "tag")


def test_tokens_that_join_an_entity_to_its_neighbours_are_not_used(tmp_path):
    sentences = [f"{name}{verb}" for name in ("王明", "李华") for verb in ("来了", "走了")]
    tokenizer = train_tokenizer(sentences * 20, 30, False, False)
    path = written(tmp_path / "a.jsonl", "\n".join(json.dumps({"text": s, "spans": [[0, 1, "X"]]}) for s in sentences))
    finer = Tag(tokenizer, Card()).reader.tokenizer_for(read_file(path, "tag"))
    assert (0, 1) not in tokenizer.encode_with_spans("王明来了")[1]
    assert finer.encode_with_spans("王明来了")[1][-4:] == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert finer.all_tokens == tokenizer.all_tokens


TWICE = [(sentence, word, tag) for sentence in (7, 8) for word, tag in zip(WORDS, TAGS, strict=True)]
WORD_ROWS = {
    "numbered.csv": "sentence_id;token;ner_tag\n" + "".join(f"{s};{w};{t}\n" for s, w, t in TWICE),
    "first-only.csv": "Sentence #,Word,Tag\n" + "".join(f"{s if w == 'Ida' else ''},{w},{t}\n" for s, w, t in TWICE),
    "gaps.tsv": "Word\tLabel\n" + "\n".join([conll("{word}\t{tag}\n")] * 2),
    "no-header.txt": "".join(f"s{s}\t{w}\t{t}\n" for s, w, t in TWICE),
    "no-gaps.txt": conll("{n} {word} {tag}\n") * 2,
}


@pytest.mark.parametrize("name", WORD_ROWS)
def test_a_word_in_each_row_gives_whole_sentences_to_train_on_and_to_predict(tmp_path, name):
    path = written(tmp_path / name, WORD_ROWS[name])
    assert texts_and_targets(path, "tag") == [(SENTENCE, ENTITIES)] * 2
    assert [example.text for example in Tag(None, Card()).reader.read_inputs(path, Columns())] == [SENTENCE] * 2


def test_a_word_in_each_row_of_a_dataframe_or_a_workbook(tmp_path):
    frame = pandas.DataFrame(TWICE, columns=["sentence_id", "words", "labels"])
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, tmp_path / "a.xlsx"):
        assert texts_and_targets(source, "tag") == [(SENTENCE, ENTITIES)] * 2


@given(st.lists(st.sampled_from(["🚌", "🙂🙂", "then", "by"]), max_size=5), st.booleans(), st.booleans())
def test_offsets_in_characters_or_in_utf16_give_the_same_words(world, before, utf16, with_text):
    prefix = "".join(f"{word} " for word in before)
    start = len(prefix.encode("utf-16-le")) // 2 if utf16 else len(prefix)
    span = {"start": start, "end": start + 9, "label": "LOC"} | ({"text": "Innsbruck"} if with_text else {})
    (example,) = read_file(
        written(world / "emoji.json", {"text": prefix + "Innsbruck overnight", "spans": [span]}), "tag"
    )
    assert example.target == [("LOC", len(prefix), len(prefix) + 9)]


def test_offsets_that_no_word_edge_settles_are_named(tmp_path):
    with pytest.raises(AlbertError, match="a.jsonl:1: the offsets may count an emoji as one or as two"):
        read_file(written(tmp_path / "a.jsonl", {"text": "🚌我去京都玩", "spans": [[3, 5, "LOC"]]}), "tag")


def test_an_empty_row_does_not_part_words_that_name_the_same_sentence(tmp_path):
    table = "{},word,tag\n7,Port,B-LOC\n,,\n7,Louis,I-LOC\n8,Hello,O\n"
    path = written(tmp_path / "a.csv", table.format("sentence_id"))
    assert [example.text for example in read_file(path, "tag")] == ["Port Louis", "Hello"]
    assert len(read_file(written(path, table.format("id")), "tag")) == 3
