"""A tokenizer as plain tables, from which it can be rebuilt where its library does not run."""

from dataclasses import dataclass

ITSELF = "\0"  # in a replacement, stands for the character that is replaced
STRIPPED = "\1"  # the replacement of a mark that counts as part of the character before it


@dataclass(frozen=True)
class Rules:
    """The tables that normalise a text and cut it into tokens.

    At each place in the text, the longest matching rule applies. Spaces then separate the words, and each word starts
    with a space.
    """

    characters: dict[int, str]  # the first code point of each run of characters that are replaced alike, in order
    sequences: dict[str, str]  # the rules for several characters
    tokens: dict[str, int]  # the ids that text can yield; a token that opens a word has that space
    # The score of each id. A word is cut for the best sum of scores. With None, the longest token is taken first.
    scores: dict[int, float] | None


def character_runs(replacements: dict[str, str]) -> dict[int, str]:
    """Builds `Rules.characters` from the replacement of each character that changes."""
    edges = sorted({0, *(ord(character) + step for character in replacements for step in (0, 1))} - {0x110000})
    runs, last = {}, None
    for code in edges:
        if (found := replacements.get(chr(code), ITSELF)) != last:
            runs[code] = last = found
    return runs
