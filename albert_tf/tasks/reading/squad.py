"""Questions with their answers: in SQuAD's nesting, as a list of its paragraphs, or as flat rows."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import Columns
from albert_tf.tables.kinds import Kind, is_text, kind_of
from albert_tf.tables.records import read_items
from albert_tf.tables.rows import Record, Rows, Source, open_source
from albert_tf.tasks.features import Example
from albert_tf.text import files

NESTING = ("data", "paragraphs", "qas")


def is_nested(file: files.Opened | Rows) -> bool:
    return (
        is_text(file) and kind_of(file) is Kind.JSON and bool(re.search(r'(?i)"(paragraphs|qas)"\s*:\s*\[', file.start))
    )


def questions(source: Source) -> Iterator[tuple[str, Record]]:
    """Yields the place of each question in the file, and its record with its context."""
    for number, item in read_items(open_source(source)):
        try:
            for record in _unnested(item, NESTING):
                name = str(record.get("id") or record.get("question"))[:80]
                is_flat = isinstance(item, dict) and "question" in item
                yield f"{source}:{number}" if is_flat else f"{source}: question {name!r}", record
        except (TypeError, AttributeError, RecursionError) as error:
            raise AlbertError(f"{source}:{number}: not SQuAD's data/paragraphs/qas layout ({error!r})") from None


def _unnested(item: Any, levels: tuple[str, ...]) -> Iterator[Record]:
    for each in item if isinstance(item, list) else [item]:
        record = files.lower_keys(each)
        level = next((level for level in levels if level in record), None)
        if level is None:
            yield record
            continue
        context = {"context": record["context"]} if "context" in record else {}
        for inner in _unnested(record[level], levels[levels.index(level) + 1 :]):
            yield inner | context


def read_squad(source: Source, columns: Columns) -> Iterator[Example]:
    """Yields the questions with their answers.

    If answers are not at their offsets, it counts them to the end of the file, and then raises an error.
    """
    first_fault, faults, total = "", 0, 0
    for where, record in questions(source):
        example = dataclasses.replace(_example(where, record), group=columns.group_of(where, record))
        context = example.text_b or ""
        for text, start in example.target:
            total += 1
            if not 0 <= start <= len(context) or not context.startswith(text, start):
                faults += 1
                found = context[max(start, 0) :][: min(len(text), 80)]
                first_fault = (
                    first_fault or f"{where}: the answer {text[:80]!r} is not at offset {start}, which has {found!r}"
                )
        if not faults:
            yield example
    if faults:
        raise AlbertError(f"{first_fault}; {faults:,} of {total:,} answers are off (offsets count characters from 0)")


def _example(where: str, record: Record) -> Example:
    try:
        question, context = record["question"], record["context"]
        answers = [] if record.get("is_impossible") is True else record["answers"]
        if isinstance(answers, dict):  # the columns of Hugging Face's datasets
            pairs = list(zip(answers["text"], answers["answer_start"], strict=True))
        else:
            pairs = [(answer["text"], answer["answer_start"]) for answer in map(files.lower_keys, answers)]
        if not isinstance(context, str):
            raise TypeError("the context is not text")
        target = [(text, int(start)) for text, start in pairs if text.strip()]  # an empty answer is no answer
        return Example(question.strip(), context, target, where=where)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise AlbertError(
            f"{where}: needs a question, a context, and answers with text and answer_start ({error!r})"
        ) from None
