"""Chatbots' files, which list examples under each intent: Rasa's YAML, Markdown and JSON, and `intents.json`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from albert_tf.tables.markup import from_rasa
from albert_tf.tables.rows import Record
from albert_tf.text.files import MAX_LINE, Opened

_ITEM = re.compile(r"^ *[-*+] *(.+)", re.MULTILINE)


def read_intents(file: Opened) -> Iterator[Record] | None:
    """Each example's `text`, `intent` and `spans`; None for any other kind of file."""
    if re.match(r'\s*\{\s*"rasa_nlu_data"', file.start):
        return _rasa_json(file)
    found = re.search(r"""\A\s*\{\s*("intents")\s*:\s*\[\s*\{|^(nlu:)\s*$|^(## *intent:)""", file.start, re.MULTILINE)
    return _examples(file, (_json if found[1] else _yaml if found[2] else _markdown)(file)) if found else None


def _examples(file: Opened, sections: Iterable[tuple[Any, Any]]) -> Iterator[Record]:
    with file.explained(" as intents with their examples"):
        for intent, listed in sections:
            for item in _ITEM.findall(listed) if isinstance(listed, str) else listed:
                text, spans = from_rasa((item["text"] if isinstance(item, dict) else item).strip())
                yield {"text": text, "intent": intent, "spans": spans}


def _rasa_json(file: Opened) -> Iterator[Record]:
    with file.explained(" as intents with their examples"):
        for item in next(file.json_items())[1]["rasa_nlu_data"]["common_examples"]:
            yield {"text": item["text"], "intent": item.get("intent"), "spans": item.get("entities", [])}


def _json(file: Opened) -> Iterator[tuple[Any, Any]]:
    for item in next(file.json_items())[1]["intents"]:
        examples = item["patterns"] if "patterns" in item else item.get("examples") or item["text"]
        yield item.get("tag") or item.get("intent") or item["name"], examples


def _yaml(file: Opened) -> Iterator[tuple[Any, Any]]:
    import yaml

    items = yaml.load(file.whole(MAX_LINE), yaml.BaseLoader)["nlu"]  # every value is a string, "no" too
    yield from ((name, item["examples"]) for item in items if (name := item.get("intent")))


def _markdown(file: Opened) -> Iterator[tuple[Any, Any]]:
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", file.whole(MAX_LINE))
    yield from re.findall(r"(?m)^## *intent: *(.*\S).*((?:\n(?!##).*)*)", text)
