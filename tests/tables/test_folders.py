"""Labelled rows in several files, and text in several columns."""

import pytest

import albert_tf
from albert_tf import AlbertError
from albert_tf.cli.arguments import parse
from albert_tf.fitting.splits import split
from albert_tf.schema.card import Card
from albert_tf.storage.fingerprints import fingerprint
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tasks import TASKS
from tests import toy
from tests.checks import written

NLU = "nlu:\n- intent: {}\n  examples: |\n    - {}\n"


def read(data, task="classify", **columns):
    return TASKS[task](None, Card()).reader.read_labelled(as_sources(data), Columns.of(columns), check=False)


def pairs(data, **options):
    return [(example.text, example.target) for example in read(data, **options)]


def test_a_list_a_glob_and_a_folder_give_the_rows_of_every_file_once(tmp_path):
    one = written(tmp_path / "may.csv", "text,label\ncold soup,Food\nTotal,1\n")
    other = written(tmp_path / "oct.jsonl", '{"Text": "slow", "label": "food"}\n{"text": "rude", "label": "staff"}\n')
    written(tmp_path / "runs/may/run.json", {"format_version": 2})
    for data in ([one, other], [str(one), other, one], str(tmp_path / "*.*"), tmp_path):
        assert pairs(data) == [("cold soup", "Food"), ("slow", "Food"), ("rude", "staff")]
        assert fingerprint([as_sources(data)]) == fingerprint([one, other])


def test_pairs_beside_single_texts_are_refused(tmp_path):
    written(tmp_path / "a.csv", "text,label\none,x\n"), written(tmp_path / "b.csv", "text,text_b,label\none,two,y\n")
    with pytest.raises(AlbertError, match="b.csv:2: .*only one has a second text"):
        read(tmp_path)


def test_a_rasa_project_gives_its_examples_and_names_what_it_passes_over(tmp_path, capsys):
    written(tmp_path / "data/a.yml", NLU.format("hello", "hi there"))
    written(tmp_path / "data/b.yml", "stories:\n" + "- story: long\n" * 9000 + NLU.format("bye", "see you"))
    for name in ("domain.yml", "README.md", "requirements.txt", "actions/run.py"):
        written(tmp_path / name, "version: 3\n")
    assert pairs(tmp_path) == [("hi there", "hello"), ("see you", "bye")]
    assert "passed over: README.md, actions/run.py, domain.yml, requirements.txt" in capsys.readouterr().err


def test_a_folder_for_each_class_has_a_text_in_each_file(tmp_path):
    for name, text in {
        "ham/1.txt": "Dear Ann,\r\nlunch?\r\n",
        "spam/1.txt": "\ufeffwin now",
        "LICENSE.txt": "x",
    }.items():
        written(tmp_path / name, text)
    assert pairs(tmp_path) == [("Dear Ann,\nlunch?", "ham"), ("win now", "spam")]
    assert read(tmp_path)[1].file == str(tmp_path / "spam/1.txt")


def test_three_parallel_files_are_read_line_by_line(tmp_path):
    for name, text in {"seq.in": "play abba\nstop\n", "seq.out": "O B-band\nO\n", "label": "play\nstop\n"}.items():
        written(tmp_path / name, text)
    for data in (tmp_path, tmp_path / "seq.in", str(tmp_path / "*")):
        found = [(e.text, e.label, e.target, e.row) for e in read(data, "intent")]
        assert found == [("play abba", "play", [("band", 5, 9)], 1), ("stop", "stop", [], 2)]
    assert pairs(tmp_path) == [("play abba", "play"), ("stop", "stop")]
    written(tmp_path / "label", "play\n")
    with pytest.raises(AlbertError, match="label: 1 lines, but seq.in beside it has 2"):
        read(tmp_path, "intent")


def test_a_folder_without_rows_is_refused(tmp_path):
    with pytest.raises(AlbertError, match="no file of labelled rows"):
        read(written(tmp_path / "photo.png", b"\x89PNG").parent)


def test_a_flag_for_files_repeats_and_any_other_is_refused_twice():
    assert parse(["finetune", "--train", "a", "b", "--train", "c"])["train"] == ["a", "b", "c"]
    assert parse(["evaluate", "--data", "a", "model", "--data", "b"])["data"] == ["a", "b"]
    assert parse(["pretrain", "--corpus", "a", "--corpus", "b"])["corpus"] == ["a", "b"]
    assert parse(["predict", "model", "text", "--choice", "a", "--choice", "b"])["choice"] == ["a", "b"]
    with pytest.raises(AlbertError, match="--out takes one value, and is given twice"):
        parse(["finetune", "--train", "a", "--out", "b", "--out", "c"])


@pytest.mark.parametrize(
    ("content", "name", "text"),
    [
        ("body,Subject,label\nit broke, Lamp ,x\n", "subject,body", "Lamp it broke"),
        ("body,subject,label\nit broke,,x\n", ["subject", "body"], "it broke"),
        ('a,b,"a,b",label\none,two,both,x\n', "a,b", "both"),
        ('{"a": "one", "b": 2, "label": "x"}\n', "b,a", "2 one"),
    ],
)
def test_columns_are_joined_unless_one_has_just_that_name(tmp_path, content, name, text):
    path = written(tmp_path / "rows.txt", content)
    assert pairs(path, text=name) == [(text, "x")]
    columns = Columns.of({"text": name})
    TASKS["classify"](None, Card()).reader.read_labelled(path, columns, check=False)
    model = TASKS["classify"](None, Card(columns=columns.found))
    assert [example.text for example in model.reader.read_inputs(path, Columns.of(None, model.card))] == [text]


def test_the_note_on_an_unused_column_names_the_flag(tmp_path, capsys):
    read(written(tmp_path / "a.csv", "title,body,label\nmy lamp is dark,it broke last night,x\n"))
    assert "--text-column title,body" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress", "tag", "intent"])
def test_a_group_stays_on_one_side(task):
    rows = [{"text": f"text {n}", "label": str(2 + n % 2), "spans": [[0, 4, "x"]], "Who": n % 7} for n in range(70)]
    examples = read(rows, task, group="who")
    trained, held_out = split(TASKS[task](None, Card()), examples, [True] * 70, 14, None, 0)
    assert held_out and not {row % 7 for row in trained} & {row % 7 for row in held_out}
    with pytest.raises(AlbertError, match="no column named 'whom' for --group-column"):
        read(rows, task, group="whom")


@pytest.mark.slow
def test_a_run_on_two_files_knows_both_and_export_checks_on_both(cli, pretrained, tmp_path):
    files = [toy.write_task("classify", tmp_path, 40, seed) for seed in (1, 2)]
    flags = ["--train", files[0], "--train", files[1], "--from", pretrained, "--epochs", 1]
    cli("finetune", *flags, "--out", tmp_path / "run")
    assert albert_tf.load(tmp_path / "run").evaluate(files)["trained_on"] == 80
    assert (
        "and 1 more"
        in cli("export", tmp_path / "run", "--out", tmp_path / "a.tflite", "--quantize", "none")[0]["checked_on"]
    )
    files[1].write_text(files[1].read_text() + "One more.,pos\n")
    assert "a file has changed" in cli("finetune", *flags, "--out", tmp_path / "run", fails=True)
