import pytest

from albert_tf import AlbertError
from tests.checks import read_file, texts_and_targets, written

FIRST = 'from [Graz](city) to [Linz]{"entity": "city", "role": "to"} [soon]'
SECOND = 'not [Wien](city:Vienna), nor [Ulm][{"entity": "city"}, {"entity": "stop"}]!'
YAML = f"""version: "3.1"
nlu:
- intent: book
  examples: |
    - {FIRST}
- synonym: Vienna
  examples: |
    - Wien
- intent: no
  examples:
  - text: |
      {SECOND}
    metadata:
      mood: firm
"""
MARKDOWN = f"## intent:book\r\n- {FIRST} <!-- a remark -->\r\n\r\n## regex:zip\n- [0-9]\n## intent: no\n* {SECOND}\n"
JSON = {"intents": [{"tag": "book", "patterns": [FIRST], "responses": ["Done"]}, {"tag": "no", "patterns": [SECOND]}]}


@pytest.mark.parametrize("name, content", [("nlu.yml", YAML), ("nlu.md", MARKDOWN), ("intents.json", JSON)])
def test_examples_are_read_with_their_intents_and_entities(tmp_path, name, content):
    path = written(tmp_path / name, content)
    assert texts_and_targets(path) == [("from Graz to Linz [soon]", "book"), ("not Wien, nor Ulm!", "no")]
    entities = [example.target for example in read_file(path, "tag")]
    assert entities == [[("city", 5, 9), ("city::to", 13, 17)], [("city", 4, 8), ("city", 14, 17)]]


@pytest.mark.parametrize("content", ["nlu:\n- intent: a\n examples: [", "nlu:\n- intent\n", '{"intents": [{}]}'])
def test_a_damaged_file_gets_one_line(tmp_path, content):
    with pytest.raises(AlbertError, match="a.txt: cannot be read as intents with their examples: .+$"):
        read_file(written(tmp_path / "a.txt", content))


def nlu(*examples):
    return "nlu:  # for the kitchen\n\n- intent: cook\n  examples: |\n" + "".join(f"    {each}\n" for each in examples)


def test_an_example_knows_its_line(tmp_path):
    assert [e.row for e in read_file(written(tmp_path / "a.yml", YAML))] == [5, 12]
    assert [e.row for e in read_file(written(tmp_path / "a.md", MARKDOWN))] == [2, 7]


@pytest.mark.parametrize(
    "faulty",
    [
        "- boil [rice] (food)",
        "- boil [rice(food)",
        "- boil [rice]{'entity': 'food'}",
        "- [[red](hue) rice](food)",
        "boil rice",
    ],
)
def test_a_faulty_example_is_refused_with_its_line(tmp_path, faulty):
    with pytest.raises(AlbertError, match="a.yml:6: "):
        read_file(written(tmp_path / "a.yml", nlu("- fry [eggs](food)", faulty)), "intent")


def test_an_intent_without_examples_is_named(tmp_path):
    with pytest.raises(AlbertError, match="a.yml:6: the intent 'bake' has no examples"):
        read_file(written(tmp_path / "a.yml", nlu("- fry eggs") + "- intent: bake\n"))


def test_a_link_is_text_and_two_spellings_of_a_type_are_one(tmp_path):
    link = "see [this](https://a.example/b) [1] (2019)"
    path = written(tmp_path / "a.yml", nlu("- [eggs](food)", "- [ham](food)", "- [rice](Food)", f"- {link}"))
    examples = read_file(path, "intent")
    assert [e.target for e in examples[2:]] == [[("food", 0, 4)], []] and examples[3].text == link


def test_marks_are_read_beside_an_empty_list_of_entities_and_refused_beside_a_filled_one(tmp_path):
    path = written(tmp_path / "a.csv", "text,intent,entities\nfry [eggs](food),cook,\n")
    assert texts_and_targets(path, "intent") == [("fry eggs", [("food", 4, 8)])]
    written(path, 'text,intent,entities\nfry [eggs](food),cook,"[[0, 3, ""how""]]"\n')
    with pytest.raises(AlbertError, match="a.csv:2: entities are both marked"):
        read_file(path, "intent")
