"""`predict` reads what `evaluate` reads, by name or from a pipe."""

import gzip
import io
import sys
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS

TEXTS = ["the bus was late", "a smooth ride"]
TABLE = "text,label\nthe bus was late,a\na smooth ride,b\n"
CHAT = ["rating", "hi", "no, the red one", "Message, please", "Oh, review", "ok, bye"]


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in TABLE.splitlines():
        book.active.append(line.split(","))
    book.save(file)
    return file.getvalue()


def parquet_file():
    parquet.write_table(pyarrow.table({"text": TEXTS}), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(params=["name", "pipe"])
def inputs(request, tmp_path, monkeypatch):
    def read(name, content, task="classify", card=None, **given):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(content)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        source = as_source(tmp_path / name if request.param == "name" else "-")
        examples = TASKS[task](None, card or Card()).reader.read_inputs(source, Columns(given))
        return [each.text if each.text_b is None else (each.text, each.text_b) for each in examples]

    return read


FILES = {
    "table.txt": TABLE.replace(",", "\t"),
    "titled.csv": "Review\n\n" + TABLE,
    "padded.csv": TABLE + ",\n,\n",
    "spaced.csv": TABLE.replace(",", ", "),
    "fast.txt": "__label__a the bus was late\n__label__b a smooth ride\n",
    "a.csv.gz": gzip.compress(TABLE.encode()),
    "a.xlsx": workbook(),
    "a.parquet": parquet_file(),
    "a.json": '[\n{"text": "the bus was late"},\n{"text": "a smooth ride"}]',
    "wide.csv": "".join(f"topic_{n}," for n in range(10_000))
    + "text\n"
    + "".join("0," * 10_000 + f"{t}\n" for t in TEXTS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_its_texts(inputs, name):
    assert inputs(name, FILES[name]) == TEXTS


def test_no_line_of_a_chat_is_a_header(inputs):
    for start in range(len(CHAT)):
        assert inputs("chat.txt", "\n".join(CHAT[start:])) == CHAT[start:]


@pytest.mark.parametrize("header", ["id,remark", "ticket;remark"])
def test_a_table_with_no_known_text_column_is_refused_with_the_flag_that_reads_it(inputs, header):
    content = header + "".join(f"\n7{header[-7]}{text}" for text in TEXTS)
    with pytest.raises(AlbertError, match="--text-column"):
        inputs("a.csv", content)
    assert inputs("a.csv", content, text="remark") == TEXTS


def test_a_tab_parts_a_pair_and_a_model_of_numbered_columns_reads_those(inputs):
    assert inputs("a.txt", "a\tb\nc\td\n", card=Card(pair=True)) == [("a", "b"), ("c", "d")]
    assert inputs("a.tsv", "x\ta, b\ny\tc\n", card=Card(columns={"text": "2", "label": "1"})) == ["a, b", "c"]


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_opened_once(tmp_path, monkeypatch, name):
    path, opened, real = tmp_path / name, [], Path.open
    path.write_bytes(FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode())
    monkeypatch.setattr(Path, "open", lambda self, *more, **named: opened.append(self) or real(self, *more, **named))
    assert len(list(TASKS["classify"](None, Card()).reader.read_inputs(path, Columns()))) == 2
    assert opened.count(path) == 1
