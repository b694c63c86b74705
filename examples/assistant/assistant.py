"""Answers each line that you type: python examples/assistant/assistant.py assistant.tflite"""

import sys
from collections import defaultdict

import albert_tf


def act(intent: str | None, slots: dict[str, list[str]]) -> str:
    """Where a real assistant would work the house, this one says what it would do."""
    place = f" in the {slots['room'][0]}" if slots["room"] else ""
    match intent:
        case "switch_lights":
            return f"Switching the lights {slots['state'][0]}{place}." if slots["state"] else "On or off?"
        case "set_timer":
            return f"Timer set: {slots['duration'][0]}." if slots["duration"] else "For how long?"
        case "add_to_list":
            return f"Added to the list: {', '.join(slots['item'])}." if slots["item"] else "What shall I add?"
        case "set_temperature":
            return f"Setting {slots['degrees'][0]} degrees{place}." if slots["degrees"] else "To how many degrees?"
        case _:
            return "I can't help with that."


def main(path: str) -> None:
    model = albert_tf.load(path)
    for line in filter(str.strip, sys.stdin):
        answer = model.predict(line.strip(), min_score=model.min_score)
        slots = defaultdict(list)
        for entity in answer["entities"]:
            slots[entity["label"]].append(entity["text"])
        print(act(answer["label"], slots), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
