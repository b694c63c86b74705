"""XLM-R's vocabulary, the choice of a multilingual encoder, and the cut of its tokens at export."""

import csv
import json
import string

import numpy as np
import pytest

import albert_tf
from albert_tf.finetuning import start
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MULTILINGUAL_MODEL
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.text import languages
from albert_tf.text.loading import open_tokenizer
from tests.checks import random_model, written

WORDS = ["▁der", "▁Hund", "▁schön", "▁château", "▁кот", "▁дом", "▁selten"]


@pytest.fixture
def xlm_r(tmp_path):
    tokens = [[token, 0.0] for token in ("<s>", "<pad>", "</s>", "<unk>")] + [[word, -4.0] for word in WORDS]
    tokens += [[character, -9.0] for character in f"▁{string.ascii_letters}.öâкотдм"] + [["<mask>", 0.0]]
    description = {"model": {"type": "Unigram", "unk_id": 3, "vocab": tokens}, "normalizer": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    return open_tokenizer(tmp_path)


def test_a_pair_has_two_separators_in_every_twin(xlm_r, tmp_path):
    from albert_tf.export.serving.text_graph import padded_rows
    from tokenizers import Tokenizer

    task = TASKS["classify"](xlm_r, Card("classify", ("a", "b"), 9, pair=True))
    assert task.rows(Example("der Hund", "кот €"))[0].ids == [0, 4, 5, 2, 2, 8, 11, 3, 2]
    library, in_graph = (
        Tokenizer.from_str(xlm_r.folder_files(9, True)["tokenizer.json"].decode()),
        xlm_r.in_graph(False),
    )
    for pair in (("der", "Hund"), ("der Hund der Hund", "кот дом кот")):
        row, (inputs, _) = task.rows(Example(*pair))[0], padded_rows(task, *(in_graph.tokenize([x]) for x in pair))
        assert inputs["ids"][0].numpy().tolist() == row.ids
        assert int(np.sum(inputs["segment_ids"])) == len(row.ids) - row.segment_b_start
    assert (library.encode("der", "Hund").ids, library.encode("der", "Hund").type_ids) == (
        [0, 4, 2, 2, 5, 2],
        [0, 0, 0, 0, 1, 1],
    )


def kept_for(tokenizer, *texts):
    trained = TrainedRows().plus(TASKS["classify"](tokenizer, Card("classify")), list(map(Example, texts)))
    return trained, tokenizer.keeping(languages.tokens_in_alphabets(tokenizer, trained.alphabets))


def test_a_language_keeps_every_token_of_its_alphabet_and_no_other(xlm_r, monkeypatch):
    monkeypatch.setattr(languages, "MULTILINGUAL_FROM", 10)
    kept = set(kept_for(xlm_r, "selten schön")[1].all_tokens)
    assert kept & set(WORDS) == {"▁der", "▁Hund", "▁schön", "▁selten"}
    assert {"â", ".", "▁", "<mask>"} <= kept and "к" not in kept


def test_one_row_among_many_keeps_the_tokens_of_its_whole_script(xlm_r, monkeypatch):
    monkeypatch.setattr(languages, "MULTILINGUAL_FROM", 10)
    _, cut = kept_for(xlm_r, "кот", *(f"der Hund {letter}" for letter in string.ascii_lowercase))
    assert cut.tokens(cut.encode("дом selten")) == ["▁дом", "▁selten"]


def test_neither_the_record_nor_the_kept_tokens_show_a_word_of_the_rows(xlm_r, monkeypatch):
    monkeypatch.setattr(languages, "MULTILINGUAL_FROM", 10)
    (record, one), (_, other) = kept_for(xlm_r, "selten", "der selten"), kept_for(xlm_r, "Hund", "der Hund")
    assert one.file_content == other.file_content and b"selten" not in record.to_json()


def test_a_record_that_lists_tokens_gives_their_alphabets(tmp_path):
    stored = {"format_version": 1, "complete": True, "hashes": "", "tokens": ["▁Öl", "▁кот", "7"]}
    assert TrainedRows.read(written(tmp_path / TRAINED_ROWS, stored)).alphabets == {"LATIN", "ö", "CYRILLIC"}


@pytest.mark.slow
def test_an_export_keeps_the_trained_language_and_its_check_sees_the_cut(xlm_r, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(languages, "MULTILINGUAL_FROM", 10)
    card, folder = Card("regress", length=16, pair=True, head_pooling="mean", value_scale=0.05), tmp_path / "model"
    save_folder(random_model(card, vocab_size=len(xlm_r)), xlm_r, folder)
    rows = [Example("der Hund", "schön"), Example("der", "Hund selten")]
    trained = TrainedRows().plus(TASKS["regress"](xlm_r, card), rows)
    assert trained.alphabets == {"LATIN", "ö"}
    (folder / TRAINED_ROWS).write_bytes(trained.to_json())

    albert_tf.export_model(folder, tmp_path / "a.tflite", quantize="none")
    file = albert_tf.load(tmp_path / "a.tflite")
    assert "▁кот" not in file.definition.tokenizer.all_tokens
    assert file.predict("der Hund", "schön") == pytest.approx(albert_tf.load(folder).predict("der Hund", "schön"), 1e-3)
    (tmp_path / "new.csv").write_text("text,text_b\nкот дом,дом\nдом,кот кот\nкот,кот\nдом дом,дом кот\n", "utf-8")
    command = ["export", folder, "--out", tmp_path / "b.tflite", "--quantize", "none", "--data", tmp_path / "new.csv"]
    assert "--all-tokens" in cli(*command, fails=True)
    assert cli(*command, "--all-tokens")[0]["agreement"] > 0.99


@pytest.mark.slow
def test_english_of_any_kind_stays_with_albert(shared):
    english = ModelFolder.open("mini").tokenizer()
    for name in ("banking77/train-10.csv", "everyday/reviews-train.csv", "suite/tune/search_snippets/train.csv"):
        with (shared / "data" / name).open(encoding="utf-8") as file:
            assert not start.needs_multilingual(english, [Example(row["text"]) for row in csv.DictReader(file)])


@pytest.mark.slow
def test_the_multilingual_encoder_is_chosen_and_has_transformers_ids_and_outputs(large_checkpoints, peer):
    texts = ["Wie heiß wird es morgen in Köln?", "Поставь будильник на семь", "明天天气怎么样", "``Ça'' coûte 5 € 🙂"]
    assert start.needs_multilingual(ModelFolder.open("mini").tokenizer(), [Example(texts[0])])
    folder, model = ModelFolder.open(MULTILINGUAL_MODEL), albert_tf.load(MULTILINGUAL_MODEL, "embed-tokens")
    inputs = [[text] for text in texts] + [texts[:2]]
    theirs = peer("transformers_states.py", {"folder": folder.path, "inputs": inputs})
    for given, found, expected in zip(inputs, model.predict_many(map(tuple, inputs)), theirs, strict=True):
        assert model.definition.rows(Example(*given))[0].ids == expected["ids"]
        np.testing.assert_allclose(found["embeddings"], expected["states"], atol=1e-4)
