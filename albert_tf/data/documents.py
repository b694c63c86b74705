"""The documents of a corpus file: raw text, or the text column of a table."""

from collections.abc import Iterator
from pathlib import Path

from albert_tf.core.errors import AlbertError
from albert_tf.tables.columns import TEXTS, Columns, Wanted
from albert_tf.tables.reading import TABLE_SUFFIXES, read_table
from albert_tf.text import files
from albert_tf.text.corpus import LINES_IF_UNMARKED, Document, documents_of_texts, read_documents


def corpus_documents(path: Path, layout: str = "auto") -> Iterator[Document]:
    if layout not in ("auto", "lines", LINES_IF_UNMARKED) or files.suffix(path) not in TABLE_SUFFIXES:
        return read_documents(path, layout)
    try:
        rows = read_table(path, Columns(), Wanted())
    except AlbertError as error:
        cause = str(error).split("; give ")[0]
        raise AlbertError(f"{cause}; a table in a corpus needs a column named {TEXTS[0]!r}, or a --layout") from None
    return documents_of_texts(row.cells["text"] for row in rows)
