"""Chatbots' files, which list examples under each intent: Rasa's YAML, Markdown and JSON, and `intents.json`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from albert_tf.core.errors import AlbertError
from albert_tf.tables.kinds import Kind, kind_of
from albert_tf.tables.markup import from_rasa
from albert_tf.tables.rows import Records
from albert_tf.text.files import MAX_LINE, Opened

EXPLAINED = " as intents with their examples"

Marked = Iterator[tuple[int, Any, str]]  # each example's line, its intent, and its text with the marks of its entities

_ITEM = re.compile(r"\s*[-*+] *(.*)")


def read_intents(file: Opened) -> Records:
    """Returns a record with `text`, `intent` and `spans` for each example in the file."""
    readers = {Kind.INTENTS_JSON: _json, Kind.RASA_YAML: _yaml, Kind.RASA_MARKDOWN: _markdown}
    return _rasa_json(file) if kind_of(file) is Kind.RASA_JSON else _records(file, readers[kind_of(file)])


def _records(file: Opened, read: Callable[[Opened], Marked]) -> Records:
    with file.explained(EXPLAINED):
        for line, intent, marked in read(file):
            text, spans = from_rasa(marked.strip(), f"{file}:{line}")
            yield line, {"text": text, "intent": intent, "spans": spans}


def _rasa_json(file: Opened) -> Records:
    with file.explained(EXPLAINED):
        for number, item in enumerate(next(file.json_items())[1]["rasa_nlu_data"]["common_examples"], 1):
            yield number, {"text": item["text"], "intent": item.get("intent"), "spans": item.get("entities", [])}


def _json(file: Opened) -> Marked:
    """Yields the examples of an `intents.json`.

    As in any file that is one JSON value, the numbers count examples and not lines.
    """
    number = 0
    for item in next(file.json_items())[1]["intents"]:
        examples = item["patterns"] if "patterns" in item else item.get("examples") or item["text"]
        intent = item.get("tag") or item.get("intent") or item["name"]
        if isinstance(examples, str):
            examples = [text for _, _, text in _listed(file, 1, intent, examples)]
        for example in examples:
            number += 1
            yield number, intent, example["text"] if isinstance(example, dict) else example


def _listed(file: Opened, first_line: int, intent: str, block: str) -> Marked:
    for line, content in enumerate(block.split("\n"), first_line):
        if item := _ITEM.match(content):
            yield line, intent, item[1]
        elif content.strip() and not content.lstrip().startswith("#"):
            raise AlbertError(f"{file}:{line}: an example of {intent!r} must start with '- ', and stand on one line")


def _yaml(file: Opened) -> Marked:
    """Yields the examples of a Rasa YAML file.

    It reads YAML's nodes, since they know their line numbers and keep every value as a string, even "no".
    """
    import yaml

    def fields(node: Any) -> dict[str, Any]:
        return {name.value: value for name, value in node.value}

    def first_line(node: Any) -> int:
        return node.start_mark.line + 1 + (node.style in ("|", ">"))

    for item in map(fields, fields(yaml.compose(file.whole(MAX_LINE), yaml.BaseLoader))["nlu"].value):
        intent, examples = item.get("intent"), item.get("examples")
        if intent is None:  # a synonym, a pattern or a lookup table
            continue
        if examples is None or not examples.value:
            raise AlbertError(f"{file}:{first_line(intent)}: the intent {intent.value!r} has no examples")
        if isinstance(examples.value, str):
            yield from _listed(file, first_line(examples), intent.value, examples.value)
            continue
        for example in examples.value:
            text = example if isinstance(example.value, str) else fields(example)["text"]
            yield first_line(text), intent.value, text.value


def _markdown(file: Opened) -> Marked:
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", lambda remark: "\n" * remark[0].count("\n"), file.whole(MAX_LINE))
    intent = None
    for line, content in enumerate(text.split("\n"), 1):
        if content.startswith("##"):
            heading = re.match(r"## *intent: *(.*\S)", content)
            intent = heading[1] if heading else None
        elif intent:
            yield from _listed(file, line, intent, content)
