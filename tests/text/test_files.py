import gzip

import pytest

from albert_tf import AlbertError
from albert_tf.text import files


def read(path, content):
    path.write_bytes(content)
    return "".join(files.Opened(path, encoding=None).lines())


@pytest.mark.parametrize("plain_rows", [0, 3, 20_000])
@pytest.mark.parametrize("words", ["naïve", "a naïve plot", "£5 or €3", "5°C", "São João", "it’s “fine”", "Straße"])
def test_a_few_accents_of_windows_1252_stay_as_they_are(tmp_path, words, plain_rows):
    text = "text,label\n" + "the bus was late,a\n" * plain_rows + f"{words},b\n"
    assert read(tmp_path / "a.csv", text.encode("cp1252")) == text


@pytest.mark.parametrize("text", ["a\x1b[2J\n", "a +AGE- b ~{ab~}\n", "é\n", "東" * 40 + "\n", "a\n" * 60 + "é\n"])
def test_utf8_is_never_taken_for_another_encoding_even_if_the_sample_cuts_it(tmp_path, monkeypatch, capsys, text):
    monkeypatch.setattr(files, "ENCODING_SAMPLE", 100)
    assert read(tmp_path / "a.txt", text.encode()) == text
    assert not capsys.readouterr().err


def test_gzip_is_told_by_the_bytes_and_binary_data_is_named(tmp_path):
    assert read(tmp_path / "a", gzip.compress(b"one\r\ntwo\r")) == "one\ntwo\n"
    with pytest.raises(AlbertError, match="a.png:.: not UTF-8 text"):
        read(tmp_path / "a.png", b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR")


@pytest.mark.parametrize(
    "encoding, row",
    [
        ("cp1250", "Zásilka přišla pozdě a byla poškozená"),
        ("cp1250", "Paczka przyszła późno i była uszkodzona"),
        ("cp1254", "Kargo çok geç geldi ve kutu ezilmişti"),
    ],
)
def test_the_languages_of_other_latin_code_pages_are_read_too(tmp_path, encoding, row):
    text = "text,label\n" + f"{row},a\n" * 5
    assert read(tmp_path / "a.csv", text.encode(encoding)) == text
