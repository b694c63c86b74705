import collections
import datetime
import json
import zipfile

import openpyxl
import pandas
import pyarrow
import pytest
from pyarrow import parquet

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables import binary
from albert_tf.tables.columns import Columns
from albert_tf.tasks.classify import Classify
from tests.checks import read_file, texts_and_targets


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book, folder):
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_cells_are_read_as_the_sheet_shows_them(tmp_path):
    day = datetime.datetime(2030, 2, 3)
    book = workbook(["text", "label", "day"], ["two_x000D_\nlines", 7, day], ["below"], ["alone", "b", None, "call"])
    book.active.merge_cells("B2:B3")
    book.active["B2"].number_format = "0000"
    assert texts_and_targets(saved(book, tmp_path)) == [("two\nlines", "0007"), ("below", "0007"), ("alone", "b")]
    first, _, last = Classify(None, Card()).reader.read_inputs(tmp_path / "a.xlsx", Columns())
    assert (first.record["day"], last.record["column_4"]) == ("2030-02-03", "call")


@pytest.mark.parametrize("cell, shown", [("#DIV/0!", "#DIV/0!"), ("=B2", "#UNCALCULATED!")])
def test_a_cell_with_no_value_is_named_but_only_in_a_column_that_is_read(tmp_path, cell, shown):
    rows = [["text", "label", "sum"], ["one", "a", cell]]
    assert texts_and_targets(saved(workbook(*rows), tmp_path)) == [("one", "a")]
    with pytest.raises(AlbertError, match=f"a.xlsx:3: the cell of 'text' is {shown}"):
        read_file(saved(workbook(*rows, [cell, "b"]), tmp_path))


def test_a_cover_sheet_is_passed_over(tmp_path):
    book = workbook(["Tickets of May"], [], ["Exported on Monday"])
    for rows in ([["text", "label"], ["one", "a"]], [["text", "label"], ["other", "b"]]):
        list(map(book.create_sheet().append, rows))
    assert texts_and_targets(saved(book, tmp_path)) == [("one", "a")]


def test_the_limit_counts_only_the_parts_that_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "MAX_WORKBOOK", 40_000)
    book = workbook(["text", "label"], ["one", "a"])
    book.create_sheet().append(range(3000))
    with zipfile.ZipFile(saved(book, tmp_path), "a") as archive:
        archive.writestr("xl/media/photo.jpg", bytes(50_000))
    assert texts_and_targets(tmp_path / "a.xlsx") == [("one", "a")]
    book.active.append(range(3000))
    with pytest.raises(AlbertError, match="over the limit"):
        read_file(saved(book, tmp_path))


def hugging_face_file(folder, features, **columns):
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pyarrow.table(columns, metadata=about), folder / "a.parquet")
    return folder / "a.parquet"


def test_classes_have_their_stored_names_unless_the_model_knows_their_numbers(tmp_path):
    path = hugging_face_file(tmp_path, {"label": {"names": ["tax", "rent"]}}, text=list("abc"), label=[1, -1, 0])
    assert texts_and_targets(path) == [("a", "rent"), ("c", "tax")]
    numbered = Classify(None, Card("classify", ("0", "1"))).reader.read_labelled(path, Columns())
    assert [example.target for example in numbered] == ["1", "0"]


def test_a_row_whose_tags_are_minus_one_has_no_label(tmp_path, capsys):
    features = {"tags": {"feature": {"names": ["O", "B-LOC"]}}}
    path = hugging_face_file(tmp_path, features, tokens=[["Graz"], ["bus"]], tags=[[1], [-1]])
    assert texts_and_targets(path, "tag") == [("Graz", [("LOC", 0, 4)])]
    assert "1 such rows are left out" in capsys.readouterr().err


def test_bytes_are_utf8(tmp_path):
    frame = pandas.DataFrame({"text": ["grüß".encode()], "label": [b"a"], "photo": [b"\xff"]})
    frame.to_parquet(tmp_path / "a.parquet")
    assert texts_and_targets(frame) == texts_and_targets(tmp_path / "a.parquet") == [("grüß", "a")]
    with pytest.raises(AlbertError, match="rows:1: 'photo' .* UTF-8"):
        read_file(frame, text="photo")


def test_named_tuples_are_read_by_their_names():
    frame = pandas.DataFrame({"label": ["a"], "text": ["one"]})
    own = collections.namedtuple("Row", "label text")("a", "one")
    assert texts_and_targets(frame.itertuples()) == texts_and_targets([own]) == [("one", "a")]
