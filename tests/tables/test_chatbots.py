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
    assert entities == [[("city", 5, 9), ("city", 13, 17)], [("city", 4, 8), ("city", 14, 17)]]


@pytest.mark.parametrize("content", ["nlu:\n- intent: a\n examples: [", "nlu:\n- intent: a\n", '{"intents": [{}]}'])
def test_a_damaged_file_gets_one_line(tmp_path, content):
    with pytest.raises(AlbertError, match="a.txt: cannot be read as intents with their examples: .+$"):
        read_file(written(tmp_path / "a.txt", content))
