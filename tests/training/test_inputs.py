import shutil

import pytest

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.training.inputs import check_examples_vocabulary
from tests import toy
from tests.checks import written


def test_a_run_knows_its_label_columns(cli, tmp_path):
    train = written(
        tmp_path / "a.csv", "text,a,b,c\n" + "".join(f"film {n},{n % 2},1,{n % 3 % 2}\n" for n in range(30))
    )
    command = ["finetune", "--task", "multilabel", "--train", train, "--from", "mini", "--out", tmp_path / "run"]
    cli(*command, "--max-minutes", 1e-6, "--label-column", "a,b")
    assert "another labels" in cli(*command, "--label-column", "a,c", fails=True)


def test_text_that_is_out_of_vocabulary_stops_training(cli, pretrained, tmp_path):
    train = written(tmp_path / "a.csv", "text,label\nΠολύ καλή ταινία,pos\nΒαρετή ταινία,neg\n")
    message = cli("finetune", "--train", train, "--from", pretrained, "--out", tmp_path / "run", fails=True)
    assert "100% of the tokens are unknown" in message and "pretrain --corpus" in message
    assert not (tmp_path / "run").exists()
    corpus = written(tmp_path / "a.txt", "Πολύ καλή ταινία\nΒαρετή ταινία\n\n" * 50)
    assert "are unknown" in cli(
        "pretrain", "--corpus", corpus, "--from", pretrained, "--out", tmp_path / "run", fails=True
    )


def test_some_unknown_text_is_a_warning(pretrained, tmp_path, capsys):
    albert_tf.prepare(written(tmp_path / "a.txt", toy.corpus(60)), tmp_path / "known", start=pretrained)
    assert "unknown" not in capsys.readouterr().err
    mixed = written(tmp_path / "a.txt", toy.corpus(60).replace("went", "πήγε και πάλι"))
    albert_tf.prepare(mixed, tmp_path / "mixed", start=pretrained)
    assert "of the tokens are unknown" in capsys.readouterr().err


def test_rows_in_a_script_without_spaces_are_counted_though_each_is_one_token(tokenizer, capsys):
    task, english = TASKS["classify"](tokenizer, Card()), [Example("Anna saw a great film in Oslo. " * 3)] * 90
    check_examples_vocabulary(task, english + [Example("这部电影很好看")] * 10, "tiny")
    assert "cannot read 10 of 100 rows" in capsys.readouterr().err
    with pytest.raises(albert_tf.AlbertError, match="cannot read 100 of 190 rows"):
        check_examples_vocabulary(task, english + [Example("这部电影很好看")] * 100, "tiny")


def test_unknown_symbols_are_not_blamed_on_the_language(tokenizer, capsys):
    check_examples_vocabulary(
        TASKS["classify"](tokenizer, Card()), [Example("Anna saw a_great {film} in Oslo")], "tiny"
    )
    said = capsys.readouterr().err
    assert "symbols such as _ { }" in said and "--from mini" in said and "language" not in said


def test_a_refused_run_with_force_leaves_the_finished_one_whole(cli, trained, pretrained, tmp_path):
    run, train = (
        shutil.copytree(trained("classify"), tmp_path / "run"),
        written(tmp_path / "a.csv", "text,label\nAnna,a\nElif,b\n"),
    )
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert "too few" in cli("finetune", "--train", train, "--from", pretrained, "--out", run, "--force", fails=True)
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
