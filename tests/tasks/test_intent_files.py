import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.markup import from_massive
from albert_tf.tasks.intent import Intent
from tests.checks import read_file, texts_and_targets, written

EXPECTED = [("fly to New Delhi", "travel", [("city", 7, 16)]), ("hello there", "greet", [])]
FLY, HELLO = EXPECTED[0][0], EXPECTED[1][0]
SPANS = [{"text": FLY, "intent": "travel", "spans": [[7, 16, "city"]]}, {"text": HELLO, "intent": "greet"}]
TOKENS = [
    {"tokens": FLY.split(), "tags": ["O", "O", "B-city", "I-city"], "label": "travel"},
    {"tokens": HELLO.split(), "tags": ["O", "O"], "label": "greet"},
]
MASSIVE = [
    {"id": "1", "scenario": "trip", "intent": "travel", "utt": FLY, "annot_utt": "fly to [city : New Delhi]"},
    {"id": "2", "scenario": "chat", "intent": "greet", "utt": HELLO, "annot_utt": HELLO},
]
DOCCANO = [
    {"id": 1, "text": FLY, "cats": ["travel"], "entities": [[7, 16, "city"]]},
    {"id": 2, "text": "not seen yet", "cats": [], "entities": []},
    {"id": 3, "text": HELLO, "cats": ["greet"], "entities": []},
]
RASA_JSON = [
    {"text": FLY, "intent": "travel", "entities": [{"start": 7, "end": 16, "value": "Delhi", "entity": "city"}]},
    {"text": HELLO, "intent": "greet", "entities": []},
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def label_studio(text, *values):
    return {"data": {"text": text}, "annotations": [{"result": [{"value": value} for value in values]}]}


LAYOUTS = {
    "spans.jsonl": lines(SPANS),
    "tokens.json": TOKENS,
    "massive.jsonl": lines(MASSIVE),
    "doccano.jsonl": lines(DOCCANO),
    "rasa.json": {"rasa_nlu_data": {"regex_features": [], "common_examples": RASA_JSON}},
    "studio.json": [
        label_studio(FLY, {"choices": ["travel"]}, {"start": 7, "end": 16, "labels": ["city"]}),
        label_studio(HELLO, {"choices": ["greet"]}),
    ],
    "nlu.yml": "nlu:\n- intent: travel\n  examples: |\n    - fly to [New Delhi](city)\n"
    "- intent: greet\n  examples: |\n    - hello there\n",
    "marks.csv": "Text,Intent\nfly to [New Delhi](city),travel\nhello there,greet\n",
    "massive.tsv": f"utt\tintent\tannot_utt\n{FLY}\ttravel\tfly to [city : New Delhi]\n{HELLO}\tgreet\t{HELLO}\n",
    "pandas.csv": f"text,label,spans\n{FLY},travel,\"[(7, 16, 'city')]\"\n{HELLO},greet,\n",
    "words.csv": "sentence_id,word,tag,intent\n1,fly,O,travel\n1,to,O,\n1,New,B-city,\n1,Delhi,I-city,\n"
    "2,hello,O,greet\n2,there,O,greet\n",
    "comments.conll": "# text = fly\n# intent = travel\n1\tfly\ttravel\tO\n2\tto\ttravel\tO\n3\tNew\ttravel\tB-city\n"
    "4\tDelhi\ttravel\tI-city\n\n# intent: greet\n1\thello\tgreet\tO\n2\tthere\tgreet\tO\n",
    "last-line.txt": "fly O\nto O\nNew B-city\nDelhi I-city\ntravel\n\nhello O\nthere O\ngreet",
}


def requests(path, **columns):
    return [(example.text, example.label, example.target) for example in read_file(path, "intent", **columns)]


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_requests(tmp_path, name):
    assert requests(written(tmp_path / name, LAYOUTS[name])) == EXPECTED


def test_rows_in_python_and_a_workbook_give_them_too(tmp_path):
    workbook = openpyxl.Workbook()
    for line in LAYOUTS["marks.csv"].splitlines():
        workbook.active.append(line.split(","))
    workbook.save(tmp_path / "a.xlsx")
    assert requests(tmp_path / "a.xlsx") == requests(SPANS) == EXPECTED
    assert requests([("fly to [New Delhi](city)", "travel"), (HELLO, "greet")]) == EXPECTED


def test_the_flags_name_the_text_and_the_intent_and_a_model_remembers_them(tmp_path):
    conll = "fly travel O\nto travel O\nNew travel B-city\nDelhi travel I-city\n\nhello greet O\nthere greet O\n"
    assert requests(written(tmp_path / "a.conll", conll), label="2") == EXPECTED
    rows = [{"said": row["text"], "wish": row["intent"], "spans": row.get("spans", []), "label": "x"} for row in SPANS]
    table = LAYOUTS["marks.csv"].replace("Text,Intent", "said,wish")
    for path in (written(tmp_path / "a.json", rows), written(tmp_path / "a.csv", table)):
        columns = Columns({"text": "said", "label": "wish"})
        first = list(Intent(None, Card()).reader.read(path, columns))
        assert [(example.text, example.label, example.target) for example in first] == EXPECTED
        assert list(Intent(None, Card(columns=columns.found)).reader.read(path, Columns())) == first


def test_massive_serves_classify_and_tag_too(tmp_path):
    path = written(tmp_path / "en-US.jsonl", lines(MASSIVE))
    assert texts_and_targets(path) == [(text, label) for text, label, _ in EXPECTED]
    assert texts_and_targets(path, "tag") == [(text, entities) for text, _, entities in EXPECTED]


@given(
    st.lists(st.tuples(st.text("早上叫ab", min_size=1, max_size=4), st.booleans()), max_size=6),
    st.sampled_from(["", " "]),
)
def test_massives_marks_are_moved_to_the_text_as_it_was_typed(parts, gap):
    typed = gap.join(words for words, _ in parts)
    text, spans = from_massive(" ".join(f"[time : {words}]" if marked else words for words, marked in parts), typed)
    assert text == typed and [text[start:end] for start, end, _ in spans] == [words for words, on in parts if on]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv", "text,intent\nhi,greet\nfly,travel\n", r"a.csv:2: no row has `spans`.*--task classify"),
        ("a.csv", "text,intent\nto [Oslo](city),travel\nhi,\n", "a.csv:3: the label is empty"),
        ("a.csv", "text,intent,spans\nhi,greet,city\n", "a.csv:2: 'spans' must be a list"),
        ("a.jsonl", lines([SPANS[0], {"text": "hi", "spans": []}]), "a.jsonl:2: no column for the intent"),
        ("a.jsonl", lines([{**SPANS[0], "intent": ["a", "b"]}]), "a.jsonl:1: 'intent' has 2 values"),
        ("a.conll", "fly O\nOslo B-city\n", "a.conll:1: no column for the intent"),
        ("a.conll", "fly O\nto\nOslo B-city\ntravel\n", "a.conll:2: expected a word and then a tag"),
        ("a.csv", "word,label\nfly,O\nOslo,B-city\n", "a.csv:2: no column for the intent"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(AlbertError, match=message):
        requests(written(tmp_path / name, content))


def test_two_spellings_are_one_intent():
    assert [label for _, label, _ in requests([*SPANS, *SPANS, {**SPANS[0], "intent": "Travel"}])][-1] == "travel"
