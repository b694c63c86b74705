"""Detects whether a file holds a table, words with their tags, or plain texts. Every reader uses this module."""

import csv
import enum
import itertools
import re

from albert_tf.tables import binary
from albert_tf.tables.columns import Names, Wanted, count_known, match
from albert_tf.tables.kinds import Kind, kind_of
from albert_tf.tables.layout import HEADER_WITHIN, SAMPLE_ROWS, split_start
from albert_tf.tables.reading import TABLE_SUFFIXES
from albert_tf.tables.rows import Rows, Source, open_source
from albert_tf.text.files import Opened

CONLL_SUFFIXES = (".conll", ".iob", ".bio")
TAG_KEYS = ("tags", "ner_tags", "ner", "slots", "labels", "label")
WORD_TABLE = Wanted(
    ("text", "label"),
    usual=(("word", "words", "token", "tokens"), ("tag", "ner_tag", "slot", *TAG_KEYS)),
    every_row=True,
)

_STRICT_TAG = re.compile(r"O|[BILUESM]-\S+")


class Shape(enum.Enum):
    RECORDS = enum.auto()  # rows that name their own values
    TABLE = enum.auto()  # a text in each row
    WORD_TABLE = enum.auto()  # a word in each row, below a header
    CONLL = enum.auto()
    TEXTS = enum.auto()  # one on each line


def shape_of(source: Source, wanted: Wanted, given: Names, of_words: Names | None = None) -> Shape:
    """Returns the shape of a source.

    `given` holds the column flags. `of_words` holds the flags that name the columns of a word and its tag. It is None
    if the task reads no tagged words.
    """
    file = open_source(source)
    if isinstance(file, Rows) or kind_of(file).has_records:
        return Shape.RECORDS
    is_sheet = kind_of(file) is Kind.WORKBOOK
    if of_words is not None:
        if shape := _by_header(file, wanted, given, of_words):
            return shape
        if not wanted.every_row:  # labelled rows are wanted, so these cannot be plain texts
            return Shape.WORD_TABLE if is_sheet else Shape.CONLL
        if not is_sheet and _looks_like_conll(file):
            return Shape.CONLL
    is_table = is_sheet or given or file.suffix in TABLE_SUFFIXES or _looks_like_table(file, wanted)
    return Shape.TABLE if is_table else Shape.TEXTS


def has_text_per_line(source: Source) -> bool:
    return shape_of(source, Wanted(), {}) is Shape.TEXTS


def conll_cells(line: str, suffix: str) -> list[str]:
    if line.startswith("-DOCSTART-") or not line.strip():
        return []
    if "\t" in line.strip():
        return [cell.strip() for cell in line.rstrip().split("\t")]
    if " -X- _ " in line:  # Label Studio's, in which a type may have spaces
        return [cell.strip() for cell in line.split(" -X- _ ", 1)]
    if suffix == ".csv" and re.search(r"(?i),(O|[BILUESM]-[^,]+|)\s*$", line):
        return [cell.strip() for cell in next(csv.reader([line[:100_000]]))] if line.strip(", \n") else []
    return re.findall(r"[^ \t\n\xa0]+", line)


def _by_header(file: Opened, wanted: Wanted, given: Names, of_words: Names) -> Shape | None:
    """Returns the shape that the file's header shows, or None if no header is found.

    A table of words has a column of tags that is not the label column of whole texts.
    """
    is_numbered = any(map(str.isdecimal, of_words.values()))
    for cells in _possible_headers(file):
        whole, words = match(cells, given, wanted), {} if is_numbered else match(cells, of_words, WORD_TABLE)
        has_whole_texts = whole.keys() >= {"text", "label"}
        if len(words) == 2 and not (has_whole_texts and words["label"] == whole["label"]):
            return Shape.WORD_TABLE
        if has_whole_texts:
            return Shape.TABLE
    return None


def _possible_headers(file: Opened) -> list[list[str]]:
    """Returns the first rows of a workbook, or those of a text file as each separator splits them."""
    if kind_of(file) is Kind.WORKBOOK:
        return list(itertools.islice(binary.sheet_rows(file), HEADER_WITHIN))
    return [cells for grid in split_start(file.start).values() for _, cells in grid[:HEADER_WITHIN]]


def _looks_like_conll(file: Opened) -> bool:
    lines = [cells for line in file.start.split("\n")[:SAMPLE_ROWS] if (cells := conll_cells(line, file.suffix))]
    tagged = sum(any(_STRICT_TAG.fullmatch(cell) for cell in cells[1:]) for cells in lines)
    return file.suffix in CONLL_SUFFIXES or tagged > 0.7 * len(lines)


def _looks_like_table(file: Opened, wanted: Wanted) -> bool:
    """Returns whether the file looks like a table and not like prose.

    Prose has a space after each comma, and seldom has the same number of commas in every line.
    """
    for separator, grid in split_start(file.start).items():
        rows = [cells for _, cells in grid]
        if any(count_known(cells) == len(cells) > 1 for cells in rows[:HEADER_WITHIN]):
            return True
        if rows and not any(cell.startswith(" ") for cell in rows[0][1:]):
            is_even = len(rows) > 1 and all(len(cells) == len(rows[0]) > 1 for cells in rows)
            are_pairs = separator == "\t" and len(rows[0]) == 2 and "text_b" in wanted.needed
            is_header = match(rows[0], {}, wanted) or (len(rows[0]) > 1 and count_known(rows[0]))
            if is_header or (is_even and not are_pairs):
                return True
    return False
