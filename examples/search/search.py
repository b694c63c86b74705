"""Search notes by meaning, with LiteRT and NumPy alone: python search.py MODEL.tflite NOTES.txt

Type a query to search, "+ a note" to add one, or "- a note" to remove it. Nothing is trained.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

run = Interpreter(sys.argv[1]).get_signature_runner()
size = run.get_input_details()["text"]["shape"][1]


def embed(text: str) -> np.ndarray:
    data = np.frombuffer(text.encode()[:size].ljust(size, b"\0"), np.uint8)
    vector = run(text=data[None])["embedding"][0]
    return vector / np.linalg.norm(vector)


notes = {note: embed(note) for note in Path(sys.argv[2]).read_text(encoding="utf-8-sig").splitlines() if note.strip()}
for line in map(str.strip, sys.stdin):
    if line.startswith("+ "):
        notes[line[2:]] = embed(line[2:])
    elif line.startswith("- "):
        print("removed" if notes.pop(line[2:], None) is not None else "no such note")
    elif line and notes:
        cosines, texts = np.stack(list(notes.values())) @ embed(line), list(notes)
        for place in np.argsort(-cosines)[:3]:
            print(f"{cosines[place]:.2f}  {texts[place]}")
