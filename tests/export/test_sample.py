"""What an export is calibrated and checked on."""

import shutil
from collections import Counter

import pytest
from albert_tf.export.check.sample import FEWEST_CHOSEN, choose_sets, made_texts

import albert_tf
from albert_tf.options.inference import ExportOptions
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.classify import Classify
from albert_tf.text.wordpiece_tokenizer import SPECIAL_TOKENS, Normalisation, WordPieceTokenizer
from tests import toy
from tests.checks import edit_json, written


def sets_for(model, **options):
    folder = ModelFolder.open(model)
    task = folder.choose_task(None)(folder.tokenizer(), folder.card)
    return choose_sets(ExportOptions(model, "m.tflite", **options), folder, task, folder.trained_rows())


@pytest.fixture
def naming(trained, tmp_path):
    """A model whose run names these files."""

    def folder(train, eval=None):
        copy = shutil.copytree(trained("classify"), tmp_path / "model", dirs_exist_ok=True)
        edit_json(copy / "run.json", inputs={"train": str(train), "eval": eval and str(eval)})
        return copy

    return folder


def test_made_text_is_in_the_vocabularys_language_and_names_the_labels():
    words = [chr(0x4E00 + number) for number in range(300)]
    tokenizer = WordPieceTokenizer([*SPECIAL_TOKENS, "[unused1]", ".", *words, "##ing", "ok"], Normalisation())
    texts = made_texts(Classify(tokenizer, Card("classify", ("东_丢", "丁丁"))), 50)
    counts = Counter(word for text in texts for word in text[:-1].split())
    assert sum(counts[word] for word in words) > 0.9 * counts.total() and counts["丁丁"] > 5
    assert tokenizer.special.unk not in tokenizer.encode(" ".join(texts)) and len(set(texts)) == 50


def test_without_data_the_runs_rows_serve_while_they_can_be_read(naming, tmp_path):
    train, eval = (toy.write_task("classify", tmp_path, 40, seed) for seed in (1, 2))
    model = naming(train, eval)
    assert [(each.name, each.labelled) for each in sets_for(model)][0] == (str(eval), True)
    written(eval, "text,label\nfine,another label\n")
    assert sets_for(model)[0].name == str(train)
    assert [(each.is_made, len(each.examples)) for each in sets_for(model, min_agreement=0)] == [(True, FEWEST_CHOSEN)]
    train.unlink()
    assert [each.is_made for each in sets_for(model)] == [True]


@pytest.mark.parametrize("format", ["tflite", "savedmodel"])
def test_no_text_of_the_run_goes_into_the_export(naming, tmp_path, format):
    rows = "".join(f"Zanzibar{number} saw a great film.,pos\n" for number in range(9))
    model, out = naming(written(tmp_path / "secret.csv", "text,label\n" + rows)), tmp_path / "out"
    assert "9 rows of" in albert_tf.export_model(model, out, format=format)["checked_on"]
    content = b"".join(file.read_bytes() for file in (out, *out.rglob("*")) if file.is_file())
    assert b"Zanzibar" not in content and b"secret" not in content


@pytest.mark.parametrize("header", ["text\n", "text,label\n", ""])
def test_a_sample_is_drawn_from_the_whole_file(trained, tmp_path, header):
    lines = [f"A {word} film {n}.{',pos' * (',' in header)}\n" for word in ("dull", "great") for n in range(1500)]
    data = written(tmp_path / ("a.csv" if header else "a.txt"), header + "".join(lines))
    first, again = (sets_for(trained("classify"), data=data)[0].examples for _ in range(2))
    assert first == again and 0.35 < sum("dull" in example.text for example in first) / len(first) < 0.65


def test_many_rows_of_few_groups_do_not_judge_the_loss_alone(trained, tmp_path):
    lines = "".join(f"shop {n % 7},A great film {n}.,pos\n" for n in range(600))
    data = written(tmp_path / "a.csv", "shop,text,label\n" + lines)
    plain, grouped = (sets_for(trained("classify"), data=data, columns=each) for each in (None, {"group": "shop"}))
    assert [each.decides for each in plain] == [True] and [each.decides for each in grouped] == [False, False]
    assert grouped[0].name == f"7 groups of {data}"


@pytest.mark.slow
def test_requests_with_labels_alone_are_checked_on_and_not_scored(trained, tmp_path):
    rows = [{"text": f"{name} went to Oslo.", "intent": "travel"} for name in toy.NAMES]
    given = sets_for(trained("intent"), data=written(tmp_path / "labels.json", rows))[0]
    assert not given.labelled and {example.text for example in given.examples} == {row["text"] for row in rows}
