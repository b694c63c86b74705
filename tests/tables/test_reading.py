import csv
import datetime
import io
import json
import re

import openpyxl
import pyarrow
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pyarrow import parquet

from albert_tf import AlbertError
from albert_tf.data.documents import corpus_documents
from albert_tf.tables.columns import Wanted
from albert_tf.tables.layout import find_layout, split_start
from tests.checks import read_file, texts_and_targets, written

PROSE = {  # enough of a language for its encoding to be told
    "utf-8": "Très bien, 東京", "utf-8-sig": "Très bien, 東京", "utf-16": "Très bien, 東京",
    "cp1252": "Le café était déjà fermé, et la crème brûlée à côté n’a pas été très bonne.",
    "cp1251": "Этот фильм мне очень понравился, и я хочу посмотреть его ещё раз.",
    "shift_jis": "この映画はとても面白かったので、もう一度見たいと思います。",
}  # fmt: skip
TEXTS = st.lists(st.text('ab ,;|"\n\t', max_size=8).map(lambda text: f"x{text}y"), min_size=1, max_size=6)
SEPARATORS = st.sampled_from(",;|\t")
QUOTINGS = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])


def table(rows, separator, quoting, line_end="\n"):
    # A cell whose lines are rows has the very bytes of GLUE's stray quotes, and is read as those are.
    is_like_rows = any(re.search(r"\t.*\n", str(cell)) for row in rows for cell in row)
    assume(not (is_like_rows and separator == "\t" and quoting == csv.QUOTE_MINIMAL))
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    return file.getvalue().replace("\r\n", line_end)


@given(
    TEXTS,
    SEPARATORS,
    QUOTINGS,
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(sorted(PROSE)),
    st.sampled_from([("text", "label"), ("Review Text", "SENTIMENT"), ("sentence", "class")]),
    st.permutations(range(3)),
    st.sampled_from([[], [["Survey, May; 2024"]], [["Reviews"], []]]),
)
def test_a_table_with_known_names_is_read_back_exactly(
    world, texts, separator, quoting, line_end, encoding, names, order, title
):
    expected = [(text, "a b") for text in (*texts, PROSE[encoding])]
    rows = [(*names, "id"), *((*row, number) for number, row in enumerate(expected))]
    content = table(title + [[row[index] for index in order] for row in rows], separator, quoting, line_end)
    assert texts_and_targets(written(world / "table.txt", content.encode(encoding))) == expected


@given(TEXTS, SEPARATORS, QUOTINGS)
def test_a_table_without_a_header_is_read_back_exactly_unless_it_is_ambiguous(world, texts, separator, quoting):
    expected = [(text, "a") for text in texts]
    path = written(world / ("bare.tsv" if separator == "\t" else "bare.csv"), table(expected, separator, quoting))
    try:
        assert texts_and_targets(path, text="1", label="2") == expected
    except AlbertError as error:
        assert "could be the separator" in str(error)
        assert any(all(other in text for text in texts) for other in set(",;|\t") - {separator})


def test_the_layout_is_found_from_the_start_alone():
    grids = split_start("Tickets\n\nID; Class; Message\n1; a; b\n")
    layout = find_layout("x", grids, "", {}, Wanted(("text", "label")))
    assert (layout.separator, layout.header_line, layout.roles) == (";", 3, {"text": 2, "label": 1})


def test_numbers_mean_that_there_is_no_header(tmp_path):
    path = written(tmp_path / "a.csv", "5,fine\n1,2\n3,poor\n")
    assert texts_and_targets(path, text="2", label="1") == [("fine", "5"), ("2", "1"), ("poor", "3")]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("text,label,remark\nfine,a,\nslow, loud,b\npoor,b,\n", "a.csv:3: the text seems to go on"),
        ("text,label\nfine,1\npoor,NaN\n", "a.csv:3: the label is empty"),
        ('{"text": "a", "label": 1}\n{"text": "b", "label": NaN}\n', "a.csv:2: the label is empty"),
        ('{"text": "a", "label": ["x", "y"]}\n', "--task multilabel"),
        ("text,label\nfine,a\npoor,#REF!\n", "a.csv:3: the cell of 'label' is #REF!"),
        ("| text | label |\n|---|---|\n| fine | a |\n", "this is Markdown"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_line(tmp_path, content, cause):
    with pytest.raises(AlbertError, match=cause):
        read_file(written(tmp_path / "a.csv", content))


@pytest.mark.parametrize(
    "cells, values",
    [
        (["1,500", "2,000,000", "7"], [1500, 2_000_000, 7]),
        (["1,500", "2,5"], [1.5, 2.5]),
        (["1.500,25", "2.000"], [1500.25, 2000]),
        (["1\xa0500,25", "2 000"], [1500.25, 2000]),
        (["1.500", "2.000"], [1.5, 2]),
        (["1,500", "25,000"], None),
        (["1,5", "2.5"], None),
    ],
)
def test_a_column_of_numbers_has_one_reading_or_none(tmp_path, cells, values):
    path = written(tmp_path / "a.csv", "text;score\n" + "".join(f"a;{cell}\n" for cell in cells))
    if values:
        assert [example.target for example in read_file(path, "regress")] == values
    else:
        with pytest.raises(AlbertError, match="a.csv:2: .*thousands or decimals"):
            read_file(path, "regress")


def test_a_whole_number_is_one_class_however_it_is_written(tmp_path):
    path = written(tmp_path / "a.csv", "text,label\na,2.0\nb,2\nc,3.00\nd,02\n")
    assert [example.target for example in read_file(path)] == ["2", "2", "3.00", "02"]


def test_a_column_of_prose_that_is_left_is_pointed_out(tmp_path, capsys):
    read_file(written(tmp_path / "a.csv", "title,body,label\nwhere is my parcel,it has not come yet,a\n"))
    assert "not used: 'title'" in capsys.readouterr().err


def test_an_encoding_that_is_not_utf8_is_named(tmp_path, capsys):
    path = written(tmp_path / "a.csv", f"text\tlabel\n{PROSE['cp1251']}\ta\n".encode("cp1251"))
    assert read_file(path)[0].text == PROSE["cp1251"]
    assert capsys.readouterr().err.lower().count("read as windows-1251") == 1


def test_the_files_of_annotation_tools_are_read_without_what_was_rejected(tmp_path, capsys):
    shown = [("fine", "accept"), ("poor", "reject"), ("odd", "ignore")]
    prodigy = "\n".join(json.dumps({"text": text, "label": "up", "answer": answer}) for text, answer in shown)
    done = {"data": {"text": "fine"}, "annotations": [{"result": [{"value": {"choices": ["up"]}}]}]}
    for name, content in {
        "prodigy.jsonl": prodigy,
        "studio.json": [done, {"data": {"text": "new"}, "annotations": []}],
        "doccano.jsonl": {"text": "fine", "label": ["up"]},
        "fast.txt": "__label__up fine\n",
    }.items():
        assert texts_and_targets(written(tmp_path / name, content)) == [("fine", "up")]
    said = capsys.readouterr().err
    assert "2 of 3 rows are left out" in said and "1 of 2 rows are left out" in said


def test_a_workbook_is_read_from_its_first_sheet(tmp_path, capsys):
    workbook = openpyxl.Workbook()
    for row in (
        ["May"],
        [],
        ["Day", "Text", "Label"],
        [datetime.date(2024, 5, 1), "a, b\nc", 1],
        [],
        [None, 7.5, "01"],
    ):
        workbook.active.append(row)
    workbook.create_sheet("Notes")
    workbook.save(tmp_path / "a.xlsx")
    assert texts_and_targets(tmp_path / "a.xlsx") == [("a, b\nc", "1"), ("7.5", "01")]
    assert "and not 'Notes'" in capsys.readouterr().err


def test_parquet_is_read_with_the_tag_names_of_hugging_face(tmp_path):
    parquet.write_table(pyarrow.table({"text": ["a", "b"], "label": [0, 1]}), tmp_path / "a.parquet")
    assert texts_and_targets(tmp_path / "a.parquet") == [("a", "0"), ("b", "1")]
    about = {"info": {"features": {"ner_tags": {"feature": {"names": ["O", "B-LOC"]}}}}}
    tagged = pyarrow.table(
        {"tokens": [["in", "Oslo"]], "ner_tags": [[0, 1]]}, metadata={"huggingface": json.dumps(about)}
    )
    parquet.write_table(tagged, tmp_path / "b.parquet")
    assert texts_and_targets(tmp_path / "b.parquet", "tag") == [("in Oslo", [("LOC", 3, 7)])]


@pytest.mark.parametrize(
    "name, start", [("a.xlsx", b"PK\3\4"), ("a.parquet", b"PAR1\x15"), ("a.xls", b"\xd0\xcf\x11\xe0")]
)
def test_a_binary_file_that_cannot_be_read_gets_one_line(tmp_path, name, start):
    with pytest.raises(AlbertError, match=f"{name}: cannot be read as"):
        read_file(written(tmp_path / name, start + b"text,label\na,b\n"))


def test_of_a_table_in_a_corpus_only_the_text_is_prose(tmp_path):
    path = written(tmp_path / "a.csv", 'id,day,body\n17,2020-01-01,"It rained, hard. We left."\n')
    assert [document.sentences for document in corpus_documents(path)] == [["It rained, hard.", "We left."]]
    with pytest.raises(AlbertError, match="needs a column named 'text'"):
        corpus_documents(written(path, "id,words\n17,It rained.\n"))
