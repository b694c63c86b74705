import hashlib
import json
import shutil

import pytest

import albert_tf
from albert_tf.core.disk import fingerprint, same_fingerprint
from tests import toy
from tests.checks import written

FILLER = "x" * 5000


def large_table(path, middle):
    """5 MB, with `middle` as the label of a row past the first 4 MB and before the end."""
    rows = [f"a film {n},{middle if n == 950 else ('pos', 'neg')[n % 2]},{FILLER}\n" for n in range(1000)]
    return written(path, "text,label,filler\n" + "".join(rows))


def first_fingerprint(path):
    """As format version 1 began: the size, the first 4 MB and the last 64 kB."""
    content = path.read_bytes()
    return hashlib.sha256(str(len(content)).encode() + content[: 1 << 22] + content[-(1 << 16) :]).hexdigest()[:16]


def test_a_change_anywhere_is_seen_and_an_old_fingerprint_still_fits_its_file(tmp_path):
    one, other = large_table(tmp_path / "a.csv", "pos"), large_table(tmp_path / "b.csv", "neg")
    assert not same_fingerprint(fingerprint([one]), fingerprint([other]))
    assert same_fingerprint(first_fingerprint(one), fingerprint([one]))
    assert not same_fingerprint(first_fingerprint(one), fingerprint([written(other, b"t" * one.stat().st_size)]))


def test_a_run_sees_a_late_change_and_resumes_by_an_old_fingerprint(pretrained, tmp_path):
    train = large_table(tmp_path / "a.csv", "pos")
    options = {"start": pretrained, "out": tmp_path / "run", "max_examples": 32, "max_minutes": 1e-6}
    steps = albert_tf.finetune(train, **options)["steps"]
    with pytest.raises(albert_tf.AlbertError, match="this run has another data"):
        albert_tf.finetune(large_table(tmp_path / "b.csv", "neg"), **options)
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    record["settings"]["data"] = first_fingerprint(train)
    written(tmp_path / "run" / "run.json", record)
    assert albert_tf.finetune(train, **options)["steps"] > steps


def test_a_corpus_sees_a_late_change_and_is_kept_by_an_old_fingerprint(pretrained, tmp_path):
    def text(name, middle):
        lines = [
            {"text": f"Anna saw a {middle if n == 950 else 'song'}. It was dull.", "x": FILLER} for n in range(999)
        ]
        return written(tmp_path / name, "\n".join(map(json.dumps, lines)))

    corpus, out = text("a.jsonl", "film"), tmp_path / "out"
    result = albert_tf.prepare(corpus, out, start=pretrained)
    with pytest.raises(albert_tf.AlbertError, match="prepared from other text"):
        albert_tf.prepare(text("b.jsonl", "soup"), out, start=pretrained)
    manifest = json.loads((out / "corpus.json").read_text())
    manifest["settings"]["text"] = first_fingerprint(corpus)
    written(out / "corpus.json", manifest)
    assert albert_tf.prepare(corpus, out, start=pretrained) == result


def test_a_finished_run_without_its_weights_says_so(pretrained, trained, tmp_path):
    (shutil.copytree(trained("classify"), tmp_path / "run") / "model.safetensors").unlink()
    with pytest.raises(albert_tf.AlbertError, match="its model is gone"):
        albert_tf.finetune(toy.write_task("classify", tmp_path), start=pretrained, out=tmp_path / "run", **toy.TUNING)


def test_a_run_knows_its_label_columns(cli, pretrained, tmp_path):
    train = written(
        tmp_path / "a.csv", "text,a,b,c\n" + "".join(f"film {n},{n % 2},1,{n % 3 % 2}\n" for n in range(30))
    )
    command = ["finetune", "--task", "multilabel", "--train", train, "--from", pretrained, "--out", tmp_path / "run"]
    cli(*command, "--max-minutes", 1e-6, "--label-column", "a,b")
    assert "another labels" in cli(*command, "--label-column", "a,c", fails=True)


def test_text_that_the_vocabulary_cannot_spell_stops_training(cli, pretrained, tmp_path):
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
