"""Input past a limit is refused while it is read."""

import gzip
import tracemalloc

import openpyxl
import pytest

import albert_tf
from albert_tf.tables import binary
from albert_tf.text import files
from tests.checks import read_file

MEGABYTE = 1 << 20


@pytest.mark.parametrize(
    "name, task, start, repeated",
    [
        ("a.json", "classify", '[{"text": "', "a"),
        ("a.json", "answer", '{\n"data": [', "{},\n"),
        ("a.jsonl", "classify", '{"text": "', "a"),
        ("a.csv", "classify", "text,label\n", "a"),
        ("a.csv", "classify", 'text,label\n"', "a" * 99 + "\n"),
        ("a.csv", "classify", "text,label\n", '"' + "a" * 96 + '\n",'),
        ("a.conll", "tag", "", "a" * 97 + " O\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_packed_file_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, name, task, start, repeated):
    monkeypatch.setattr(files, "MAX_LINE", MEGABYTE)
    monkeypatch.setattr(files, "MAX_DOCUMENT", MEGABYTE)
    block = gzip.compress((repeated * (MEGABYTE // len(repeated))).encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(start.encode()) + block * 500)
    tracemalloc.start()
    with pytest.raises(albert_tf.AlbertError, match="limit"):
        read_file(tmp_path / f"{name}.gz", task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * MEGABYTE


def test_a_workbook_is_refused_by_its_unpacked_size(tmp_path, monkeypatch):
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    monkeypatch.setattr(binary, "MAX_WORKBOOK", 10_000)
    with pytest.raises(albert_tf.AlbertError, match="over the limit of 10,000 bytes"):
        read_file(tmp_path / "a.xlsx")


@pytest.mark.parametrize("flag, value", [("--epochs", "1e308"), ("--batch-size", 10**12), ("--learning-rate", "nan")])
def test_an_absurd_number_is_named(cli, flag, value):
    assert flag in cli("finetune", "--train", "a.csv", flag, value, fails=True)


def test_an_endless_line_from_a_pipe_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT", MEGABYTE)
    with pytest.raises(albert_tf.AlbertError, match="over the limit"):
        read_file("/dev/zero")
