import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS

ROWS = [("Good, really", "NA"), ('He said "no"', "01"), ("plain", "None")]
CLEAN = 'text,label\n"Good, really",NA\n"He said ""no""",01\nplain,None\n'
SAVED = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": 'Text;LABEL\nGood, really;NA\n"He said ""no""";01\nplain;None',
    "titled.csv": "Survey of May,\n\n" + CLEAN.replace("plain", ",\n\nplain"),
    "wider.csv": 'id,Sentiment,Review Text\n1,NA,"Good, really"\n2,01,"He said ""no"""\n3,None,plain\n',
    "glue.tsv": 'sentence\tlabel\nGood, really\tNA\nHe said "no"\t01\nplain\tNone\n',
    "sheet.tsv": 'text\tlabel\nGood, really\tNA\n"He said ""no"""\t01\nplain\tNone\n',
    "lines.jsonl": "\n\n".join(json.dumps({"Text": text, "label": label}) for text, label in ROWS),
    "list.jsonl": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=1),
    "list.json": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=1),
}


def read(path, task="classify", **given):
    return list(TASKS[task](None, Card()).reader.read(path, Columns(given)))


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_users_save_it_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert [(example.text, example.target) for example in read(tmp_path / name)] == ROWS


@given(st.lists(st.text('ab ,;"\n\té', min_size=1).map(lambda text: f"x{text}"), min_size=1), st.sampled_from(",;"))
def test_what_a_csv_writer_writes_is_read_back(world, texts, separator):
    with (world / "written.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "label"), *((text, "a") for text in texts)])
    assert [example.text for example in read(world / "written.csv")] == texts


def test_an_unbalanced_quote_in_a_tsv_is_text(tmp_path):
    (tmp_path / "a.tsv").write_text('sentence\tlabel\n"Open\t1\nclosed"\t0\n')
    assert [example.text for example in read(tmp_path / "a.tsv")] == ['"Open', 'closed"']


def test_columns_can_be_named_or_numbered_and_the_choice_is_printed(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("words,mood\nfine,up\n")
    assert [(e.text, e.target) for e in read(tmp_path / "a.csv", text="Words", label="mood")] == [("fine", "up")]
    assert "text from 'words', label from 'mood'" in capsys.readouterr().err
    assert [e.target for e in read(tmp_path / "a.csv", text="1", label="2")] == ["mood", "up"]


def test_a_decimal_comma_is_read_unless_it_is_ambiguous(tmp_path):
    (tmp_path / "a.csv").write_text("text;score\na;3,5\n")
    assert read(tmp_path / "a.csv", "regress")[0].target == 3.5
    (tmp_path / "a.csv").write_text("text;score\na;1,234\n")
    with pytest.raises(AlbertError, match=r"a\.csv:2: .*1,234"):
        read(tmp_path / "a.csv", "regress")


@pytest.mark.parametrize(
    ("file", "count", "pair", "labels"),
    [
        ("glue/CoLA/dev.tsv", 1043, False, {"0", "1"}),
        ("glue/SST-2/train.tsv.gz", 67349, False, {"0", "1"}),
        ("glue/MRPC/train.tsv", 3668, True, {"0", "1"}),
        ("glue/STS-B/train.tsv", 5749, True, {"5.000", "0.000"}),
        ("glue/RTE/train.tsv", 2490, True, {"entailment", "not_entailment"}),
        ("glue/WNLI/train.tsv", 635, True, {"0", "1"}),
        ("glue/QNLI/dev.tsv.gz", 5463, True, {"entailment", "not_entailment"}),
        ("glue-samples/MNLI/train.tsv", 48, True, {"entailment", "neutral", "contradiction"}),
        ("glue-samples/QQP/train.tsv", None, True, {"0", "1"}),
    ],
)
def test_the_nine_glue_layouts_are_read_as_published(shared, file, count, pair, labels):
    path = shared / "data" / file
    examples = read(path)
    assert len(examples) == (count or len(path.read_text().splitlines()) - 1)
    assert {example.text_b is not None for example in examples} == {pair}
    assert {example.target for example in examples} >= labels


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        ("words,mood\na,x\n", "train.csv:1: no column for the text among 'words', 'mood'"),
        ("text,label\na,x\nb,x\n", "train.csv:2: every row has the label 'x'"),
        ('text,label\n"a\nb",x\nc,\n', "train.csv:4: the label is empty"),
        ("text,label\na,x\nb,y\n", "eval.csv:3: the label 'z' was not seen in training"),
        ("text,label\na, b,x\n", "train.csv:2: 3 fields where the header has 2"),
        ('text,label\na,x\n"b,y\n', "train.csv:3: a quote is not closed"),
        ("text,label,Label\na,x,y\n", "two columns are named"),
        ("text,label\n" + "a" * 1_000_001 + ",x\n", "train.csv:2: the text is over the limit"),
        ("text,label\n" + "".join(f"a,{n}\n" for n in range(10_001)), "over 10,000 different labels"),
        ("text,label\n,x\n ,y\n", "train.csv:2: a text is empty in every row"),
        ("", "the file is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_stops_before_any_training(cli, tmp_path, train, cause):
    (tmp_path / "train.csv").write_text(train)
    (tmp_path / "eval.csv").write_text("text,label\na,x\nb,z\n")
    files = ["--train", tmp_path / "train.csv", "--eval", tmp_path / "eval.csv"]
    assert cause in cli("finetune", *files, "--out", tmp_path / "run", fails=True)
    assert not (tmp_path / "run").exists()
