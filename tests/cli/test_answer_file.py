import errno
from pathlib import Path

import pytest

from albert_tf import AlbertError
from albert_tf.cli.answer_file import answer_file, write_answers
from albert_tf.schema.card import Card
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Example


def write(path, label="up", **record):
    answered = [(Example("fine", record=record), {"label": label, "score": 0.5, "scores": {}})]
    write_answers(answer_file(path, None, force=True), Classify(None, Card()), answered, all_scores=False)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_force_replaces_answers_but_no_file_of_the_users_however_like_them(tmp_path, name):
    assert write(tmp_path / name) != (second := write(tmp_path / name, "down"))
    for path, content in ((tmp_path / f"my-{name}", second), (tmp_path / name, second.replace(b"down", b"mended"))):
        path.write_bytes(content)
        with pytest.raises(AlbertError, match="did not write this file"):
            write(path)
        assert path.read_bytes() == content


def test_force_replaces_the_table_that_version_0_1_wrote_for_labelled_rows(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'"text","label","predicted_label","predicted_score"\r\n"a","b","b",0.75\r\n')
    assert b"fine" in write(tmp_path / "a.csv")


def test_json_lines_have_null_for_nan_and_infinity(tmp_path):
    line = write(tmp_path / "a.jsonl", weight=float("nan"), sizes=[float("inf")])
    assert line.startswith(b'{"weight": null, "sizes": [null], ')


def test_a_disk_with_no_room_for_the_checksum_leaves_no_table_in_the_way(cli, exported, tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["predict", exported("classify", "tflite"), "a great film", "--out", tmp_path / "answers.csv"]
    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", fill_the_disk)  # the table is written row by row, and so fits
        assert "No space left" in cli(*command, fails=True)
    assert not list(tmp_path.iterdir())
    cli(*command), cli(*command, "--force")
    assert "a great film" in (tmp_path / "answers.csv").read_text()
