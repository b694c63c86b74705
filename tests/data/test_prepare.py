import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import albert_tf
from albert_tf.data import prepare, shards
from albert_tf.data.shards import Corpus, write_shard
from tests import toy


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "SHARD_BYTES", 100)
    (tmp_path / "books").mkdir()
    for number in range(3):
        (tmp_path / "books" / f"{number}.txt").write_text(toy.corpus(20 + number), encoding="utf-8")
    return tmp_path / "books"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_machines_that_share_the_work_and_resume_write_what_one_does(cli, books, corpus, tmp_path):
    common = ["prepare", "--corpus", books, "--from", corpus, "--out"]
    assert cli(*common, tmp_path / "whole")[0]["documents"] == 63
    cli(*common, tmp_path / "parts", "--shard", "1/2")
    with pytest.raises(albert_tf.AlbertError, match="2 of 3 shards are not prepared"):
        Corpus(tmp_path / "parts")
    written = (tmp_path / "parts" / "00001.train").stat().st_mtime_ns
    cli(*common, tmp_path / "parts")
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")
    assert (tmp_path / "parts" / "00001.train").stat().st_mtime_ns == written


def test_other_text_or_a_full_folder_is_not_overwritten(cli, books, corpus):
    assert "other text or settings" in cli("prepare", "--corpus", books, "--out", corpus, fails=True)
    assert "not an empty folder" in cli("prepare", "--corpus", books / "0.txt", "--out", books, fails=True)


def test_force_replaces_an_earlier_corpus_and_none_of_the_users_files(cli, books, corpus, tmp_path):
    (books / "00001.txt").write_text(toy.corpus(30), encoding="utf-8")
    before = contents(books)
    command = ["prepare", "--corpus", books, "--from", corpus, "--out", books, "--force"]
    assert cli(*command)[0]["documents"] == cli(*command)[0]["documents"] == 93
    assert contents(books).items() >= before.items() and (books / "00003.train").exists()
    cli("prepare", "--corpus", books / "0.txt", "--from", corpus, "--out", books, "--force")
    assert contents(books).items() >= before.items() and not (books / "00003.train").exists()


@pytest.mark.parametrize("name", ["00000.json", "corpus.json", "spiece.model"])
def test_force_does_not_replace_a_users_file_that_has_one_of_our_names(cli, books, corpus, tmp_path, name):
    (books / name).write_text('{"text": "Mine."}')
    before = contents(books)
    command = ["prepare", "--corpus", books / "0.txt", "--from", corpus, "--out", books, "--force"]
    assert f"{name}: prepare did not write this file" in cli(*command, fails=True)
    assert contents(books) == before


def test_a_cut_off_shard_is_named(books, corpus, tmp_path):
    albert_tf.prepare(books / "0.txt", tmp_path / "out", start=corpus)
    (tmp_path / "out" / "00000.train").write_bytes(b"ab")
    with pytest.raises(albert_tf.AlbertError, match=r"00000\.train: missing or cut off"):
        Corpus(tmp_path / "out")


def test_the_vocabularys_sample_is_bounded_and_spans_the_text(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"Line {number} is here.\n" for number in range(5000)))
    sample = prepare.sample_sentences([tmp_path / "a.txt"], "auto", 4000)
    assert 3000 < sum(map(len, sample)) <= 4000 and int(sample[-1].split()[1]) > 4500


class PoolThatIsNeverLate(ThreadPoolExecutor):
    """Every waiting block holds its ids, so the peak is the greatest that any timing of the threads gives."""

    def submit(self, *args):
        future = super().submit(*args)
        future.result()
        return future


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_text(tmp_path, tokenizer, separator, monkeypatch):
    monkeypatch.setattr(shards, "ThreadPoolExecutor", PoolThatIsNeverLate)
    (tmp_path / "spiece.model").write_bytes(tokenizer.file_content)
    peaks = []
    for count in (40_000, 160_000):
        (tmp_path / "text").write_text(f"In the morning Anna went to Oslo with a lovely book.{separator}" * count)
        tracemalloc.start()
        write_shard(tmp_path, 0, [tmp_path / "text"], "auto", 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
