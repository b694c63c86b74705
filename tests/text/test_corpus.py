import gzip
import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from albert_tf import AlbertError
from albert_tf.text.corpus import find_files, read_documents
from albert_tf.text.sentences import MAX_SENTENCE, split_sentences

FIRST = ["Dr. Lee came home late on the night of the great storm.", "She lit the lamp and sat down by the fire."]
SECOND = ["The harbour was empty when the boats came back in.", "Nobody had waited up for any of them."]
LAYOUTS = {
    "sentences.txt": "\n".join([*FIRST, "", *SECOND]) + "\n",
    "wiki_00": "".join(f'<doc id="1" title="T">\nT\n\n{" ".join(document)}\n</doc>\n' for document in (FIRST, SECOND)),
    "wiki_01": "".join(json.dumps({"title": "T", "text": "T\n" + " ".join(d)}) + "\n" for d in (FIRST, SECOND)),
    "wiki.raw": "".join(f" = T = \n\n = = Part = = \n {' '.join(d)} \n\n" for d in (FIRST, SECOND)),
}
SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaced": lambda text: f"\n\n{text}\n\n".encode(),
    "gz": lambda text: gzip.compress(text.encode()),
}


def documents(path):
    return [document.sentences for document in read_documents(path)]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_documents(tmp_path, name, saved):
    path = tmp_path / (name + ".gz" * (saved == "gz"))
    path.write_bytes(SAVED[saved](LAYOUTS[name]))
    assert documents(path) == [FIRST, SECOND]


def test_a_wrapped_book_is_unwrapped_and_loses_its_licence(tmp_path):
    body = "\n\n".join(textwrap.fill(" ".join(part * 3), 70) for part in (FIRST, SECOND))
    (tmp_path / "book.txt").write_text(f"Licence.\n*** START OF THE BOOK ***\n\n{body}\n\n*** END OF IT ***\nMore.")
    assert documents(tmp_path / "book.txt") == [FIRST * 3 + SECOND * 3]


def test_a_paragraph_to_a_line_is_split_into_sentences(tmp_path):
    (tmp_path / "lines.txt").write_text(f"{' '.join(FIRST)}\n{' '.join(SECOND)}\n")
    assert documents(tmp_path / "lines.txt") == [FIRST + SECOND]


def test_text_with_no_line_break_comes_in_bounded_parts_and_loses_nothing(tmp_path):
    text = " ".join(FIRST * 3000)
    (tmp_path / "one.txt").write_text(text)
    parts = [" ".join(sentences) for sentences in documents(tmp_path / "one.txt")]
    assert max(map(len, parts)) < 5000 and " ".join(parts) == text


@pytest.mark.parametrize(
    "sentences", [["今日は晴れ。", "明日は雨！"], ["यह किताब है।", "वह घर है।"], ["ฝนตกหนัก", "ถนนลื่นมาก"]]
)
def test_other_scripts_are_split(sentences):
    assert split_sentences(("" if "。" in sentences[0] else " ").join(sentences)) == sentences


@given(st.text("aB .!?”。\t", max_size=60), st.integers(1, 80))
def test_splitting_loses_only_spaces(text, times):
    sentences = split_sentences(text * times)
    assert "".join("".join(sentences).split()) == "".join((text * times).split())
    assert all(0 < len(sentence) <= MAX_SENTENCE for sentence in sentences)


def test_folders_and_globs_name_each_file_once_and_no_hidden_one(tmp_path):
    for name in ("b.txt", "a.txt", ".DS_Store"):
        (tmp_path / name).write_text("x")
    assert [path.name for path in find_files([tmp_path, tmp_path / "*.txt"])] == ["a.txt", "b.txt"]
    with pytest.raises(AlbertError, match="no such file"):
        find_files([tmp_path / "*.md"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "too little text"),
        (b"Only one sentence is here.\n", "too little text"),
        (b"Fine.\n\x89PNG\x00\x01", "bad.txt:2: not UTF-8"),
        ("Café.".encode("utf-16"), "bad.txt:1: not UTF-8"),
        (b'{"text": "A b."}\n{"text": \n', "bad.txt:2: not valid JSON"),
    ],
)
def test_a_bad_corpus_gets_one_clear_line(cli, tmp_path, content, cause):
    (tmp_path / "bad.txt").write_bytes(content)
    assert cause in cli("pretrain", "--corpus", tmp_path / "bad.txt", "--out", tmp_path / "run", fails=True)


def test_every_book_of_a_joined_file_is_read_and_so_is_other_text_after_them(tmp_path):
    book = "A header.\n*** START OF THE BOOK ***\n{} is here.\n\n*** END OF THE BOOK ***\nThe licence.\n".format
    path = tmp_path / "all.txt"
    for rest, count in (("", 0), ("My own notes.\n\n" * 6000, 6000)):
        path.write_text(book("One") + book("Two") + rest)
        sentences = [sentence for document in read_documents(path, "wrapped") for sentence in document.sentences]
        assert sentences[:2] == ["One is here.", "Two is here."]
        assert sum("My own notes." in sentence for sentence in sentences) == count and (rest or len(sentences) == 2)


@given(st.text(' \taB.?!")', max_size=12))
def test_ascii_text_is_split_as_any_other(text):
    other = split_sentences(text.replace("a", "ä"))
    assert split_sentences(text) == [sentence.replace("ä", "a") for sentence in other]
