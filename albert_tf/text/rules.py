"""A tokenizer as plain tables, from which one can be built where its library does not run."""

from dataclasses import dataclass

ITSELF = "\0"  # in a replacement, stands for the character that is replaced
STRIPPED = "\1"  # the replacement of a mark that counts as part of the character before it


@dataclass(frozen=True)
class Rules:
    """Text is normalised by the longest rule at each place. Spaces then part the words, and each opens with one."""

    characters: dict[int, str]  # the first code point of each run of characters that are replaced alike, in order
    sequences: dict[str, str]  # the rules for several characters
    tokens: dict[str, int]  # the ids that text can yield; a token that opens a word has that space
    scores: dict[int, float] | None  # by id: a word is cut for the best sum. None: the longest token comes first


def character_runs(replacements: dict[str, str]) -> dict[int, str]:
    """`Rules.characters`, from the characters that change."""
    edges = sorted({0, *(ord(character) + step for character in replacements for step in (0, 1))} - {0x110000})
    runs, last = {}, None
    for code in edges:
        if (found := replacements.get(chr(code), ITSELF)) != last:
            runs[code] = last = found
    return runs
