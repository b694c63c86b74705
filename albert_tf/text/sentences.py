"""Splitting a paragraph into sentences, in scripts with and without spaces."""

import re

MAX_SENTENCE = 2000  # characters; text with no sentence end in sight is cut at a space

_CLOSERS = "\"'”’»)\\]」』）"
_ABBREVIATIONS = "Mr Mrs Ms Dr St Prof Sr Jr Gen Col Capt Lt Rev No Mt vs cf ca al Inc Ltd Co".split()
_NOT_SHORTENED = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS) + r"(?<!\b[^\W\d_]\.)"
_END = re.compile(
    # The class comes first so that the engine skips to candidates. Full-width marks, the danda and the
    # Arabic, Ethiopic, Armenian, Burmese and Khmer marks end a sentence with or without a space.
    rf"[.!?…。！？।॥؟۔።։။។](?:(?<=[.!?…])[{_CLOSERS}]*(?=\s){_NOT_SHORTENED}\s+|(?<![.!?…])[{_CLOSERS}]*\s*)"
)
_THAI_END = re.compile(r"(?<=[\u0e01-\u0eff]) +(?=[\u0e01-\u0eff])")  # Thai and Lao end a sentence with a space
_THAI = re.compile("[\u0e01-\u0eff]")


def split_sentences(paragraph: str) -> list[str]:
    inner = paragraph[:-1]
    if paragraph.isascii() and len(paragraph) <= MAX_SENTENCE and not ("." in inner or "?" in inner or "!" in inner):
        return [stripped] if (stripped := paragraph.strip()) else []  # most lines of a corpus take this shortcut
    sentences, start = [], 0
    has_capitals = not paragraph.islower()
    for end in _END.finditer(paragraph):
        if not (has_capitals and paragraph[end.end() : end.end() + 1].islower()):
            sentences.append(paragraph[start : end.end()])
            start = end.end()
    sentences.append(paragraph[start:])
    if not paragraph.isascii() and _THAI.search(paragraph):
        sentences = [part for sentence in sentences for part in _THAI_END.split(sentence)]
    if len(paragraph) > MAX_SENTENCE:
        sentences = [part for sentence in sentences for part in cut_at_spaces(sentence, MAX_SENTENCE)]
    return [stripped for sentence in sentences if (stripped := sentence.strip())]


def cut_at_spaces(text: str, most: int) -> list[str]:
    parts, start = [], 0
    while len(text) - start > most:
        end = text.rfind(" ", start + most // 2, start + most) + 1 or start + most
        parts.append(text[start:end])
        start = end
    return [*parts, text[start:]]
