import albert_tf
from tests import toy
from tests.checks import written


def test_a_run_knows_its_label_columns(cli, pretrained, tmp_path):
    train = written(
        tmp_path / "a.csv", "text,a,b,c\n" + "".join(f"film {n},{n % 2},1,{n % 3 % 2}\n" for n in range(30))
    )
    command = ["finetune", "--task", "multilabel", "--train", train, "--from", pretrained, "--out", tmp_path / "run"]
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
