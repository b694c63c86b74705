"""Folders as transformers saves them: no `albert_tf.json`, and from version 5 no `spiece.model`."""

import json
import shutil

import numpy as np
import pytest

import albert_tf
from albert_tf.storage.folder import ModelFolder
from albert_tf.text import vocabulary
from albert_tf.text.loading import open_tokenizer
from tests import toy
from tests.checks import edit_json, read_file, written


@pytest.fixture
def foreign(any_model, tmp_path):
    def copy(task, name="copy", **config):
        ignored = shutil.ignore_patterns("albert_tf.json", "spiece.model", "run.json")
        folder = shutil.copytree(any_model(task), tmp_path / name, ignore=ignored)
        edit_json(folder / "config.json", **config)
        return folder

    return copy


def test_tokenizer_json_alone_gives_the_same_ids(foreign, tokenizer):
    rebuilt, texts = open_tokenizer(foreign("classify")), toy.raw_sentences() + toy.AWKWARD
    assert list(map(rebuilt.encode, texts)) == list(map(tokenizer.encode, texts))


def test_a_classifier_saved_by_transformers_exports_with_its_ids_and_scores(peer, shared, tmp_path):
    files = ("MRPC/train.tsv", "STS-B/train.tsv", "RTE/train.tsv", "QNLI/dev.tsv.gz")
    texts = [example.text_b for file in files for example in read_file(shared / "data" / "glue" / file)[:1250]]
    theirs = peer("save_in_transformers.py", {"folder": tmp_path / "saved", "texts": texts})
    assert len(texts) == 5000 and not (tmp_path / "saved" / "spiece.model").exists()
    albert_tf.export_model(tmp_path / "saved", tmp_path / "m.tflite", quantize="none")
    predictor = albert_tf.load(tmp_path / "m.tflite")
    ids = [predictor.definition.row(predictor.definition.encode(text)).ids for text in texts]
    assert [text for text, ours, answer in zip(texts, ids, theirs, strict=True) if ours != answer["ids"]] == []
    scores = [list(answer["scores"].values()) for answer in predictor.predict_many(texts)]
    np.testing.assert_allclose(scores, [answer["scores"] for answer in theirs], atol=1e-4)


def test_pairs_and_abstaining_are_told_by_labels_by_name_or_by_flag(foreign):
    assert not ModelFolder.open(foreign("classify")).card.pair
    assert ModelFolder.open(foreign("classify", "a", id2label={0: "ENTAILMENT", 1: "other"})).card.pair
    assert ModelFolder.open(foreign("classify", "albert-mrpc")).card.pair
    assert ModelFolder.open(foreign("answer", "albert-squad_v2")).card.no_answer
    plain = foreign("answer", "questions")
    assert not ModelFolder.open(plain).card.no_answer and albert_tf.load(plain, abstain=True).definition.card.no_answer


def test_a_regressor_with_several_outputs_is_refused(cli, foreign):
    assert "no task here has this head" in cli("info", foreign("classify", problem_type="regression"), fails=True)


def test_added_tokens_and_bin_files_name_their_remedy(cli, foreign, tokenizer):
    folder = foreign("classify", vocab_size=len(tokenizer) + 1)
    edit_json(folder / "tokenizer.json", added_tokens=[{"id": len(tokenizer), "content": "<url>"}])
    assert f"resize_token_embeddings({len(tokenizer)})" in cli("predict", folder, "a", fails=True)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "AlbertForSequenceClassification.from_pretrained" in cli("predict", folder, "a", fails=True)


@pytest.mark.parametrize("content", ["[]", "{}", json.dumps({"model": {"type": "BPE"}}), "{"])
def test_another_tokenizer_json_gets_one_line(foreign, content):
    with pytest.raises(albert_tf.AlbertError, match="tokenizer.json"):
        open_tokenizer(written(foreign("classify") / "tokenizer.json", content).parent)


def test_a_vocabulary_with_combining_marks_keeps_them_unless_told_not_to(tmp_path, capsys):
    model = vocabulary.parse(vocabulary.train(["আমি ভালো আছি", "তুমি কেমন আছো"] * 5, 40, False, False))
    model.normalizer_spec.name = "nmt_nfkc"
    written(tmp_path / "spiece.model", model.SerializeToString())
    assert "ভালো" in open_tokenizer(tmp_path).normalize("ভালো")
    written(tmp_path / "tokenizer_config.json", {"keep_accents": False})
    assert "ভালো" not in open_tokenizer(tmp_path).normalize("ভালো")
    assert "keep_accents is false" in capsys.readouterr().err
