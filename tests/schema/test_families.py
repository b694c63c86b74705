"""BERT and DistilBERT, as the same model under other names."""

import json
import shutil

import numpy as np
import pytest
from albert_tf.export.serving.savedmodel import predict_text
from safetensors.numpy import load_file, save_file

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import locate
from albert_tf.tasks.features import Example, make_row, pad_rows
from albert_tf.text.loading import open_tokenizer
from tests import toy, wordpiece
from tests.checks import assert_close, edit_json, random_inputs, read_file, written

CLASSIFIER = Card("classify", ("a", "b"), 48)
TAGGER = Card("tag", ("O", "B-LOC", "I-LOC"), 48)


@pytest.mark.parametrize(
    ("family", "architecture", "names"),
    [
        ("bert", "BertForSequenceClassification", {"bert.encoder.layer.1.output.dense.bias", "bert.pooler.dense.bias"}),
        ("distilbert", "DistilBertForSequenceClassification", {"distilbert.transformer.layer.1.ffn.lin2.bias"}),
    ],
)
def test_a_family_is_saved_under_its_own_names_and_opens_without_our_card(tmp_path, family, architecture, names):
    folder = wordpiece.saved_bert(tmp_path, CLASSIFIER, family)
    config, stored = json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")
    assert (config["model_type"], config["architectures"]) == (family, [architecture])
    assert names <= stored.keys() and not any("albert." in name for name in stored)
    expected = albert_tf.load(folder).predict("a great film")
    (folder / "albert_tf.json").unlink()
    assert albert_tf.load(folder).predict("a great film") == expected


def test_old_names_of_norms_and_a_next_sentence_head_are_read(cli, tmp_path):
    folder, inputs = wordpiece.saved_bert(tmp_path, Card(heads=("mlm", "nsp"), length=64)), random_inputs()
    expected = albert_tf.load_keras(folder)(inputs)
    stored = load_file(folder / "model.safetensors")
    old = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x for n, x in stored.items()}
    save_file(old, folder / "model.safetensors")
    (folder / "albert_tf.json").unlink()
    for name, found in albert_tf.load_keras(folder)(inputs).items():
        np.testing.assert_array_equal(found, expected[name])
    assert "no trained sentence-order head" in cli("predict", folder, "a", "b", "--task", "order", fails=True)


def test_a_thinned_distilbert_keeps_its_family_in_our_own_type(tmp_path):
    folder = wordpiece.saved_bert(tmp_path, CLASSIFIER, "distilbert", head_dim=8)
    assert json.loads((folder / "config.json").read_text())["model_type"] == "albert_tf"
    assert albert_tf.load_keras(folder).config.pooler_act == "relu"


@pytest.mark.parametrize(
    ("change", "cause"), [({"model_type": "roberta"}, "'roberta'"), ({"is_decoder": True}, "decoder")]
)
def test_another_kind_of_model_is_refused_by_name(cli, tmp_path, change, cause):
    edit_json(wordpiece.saved_bert(tmp_path) / "config.json", **change)
    assert cause in cli("info", tmp_path, fails=True)


def test_a_bert_that_replaces_an_albert_has_its_own_vocabulary(trained, tmp_path):
    folder = wordpiece.saved_bert(shutil.copytree(trained("classify"), tmp_path / "model"), CLASSIFIER)
    assert not (folder / "spiece.model").exists()
    shutil.copy(trained("classify") / "spiece.model", folder)  # as release 0.1.0 left it
    assert open_tokenizer(folder).digest == wordpiece.tokenizer().digest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "card", "family"),
    [("tflite", CLASSIFIER, "distilbert"), ("onnx", CLASSIFIER, "distilbert"), ("savedmodel", TAGGER, "bert")],
)
def test_exports_carry_the_wordpiece_vocabulary(tmp_path, format, card, family):
    folder, texts = wordpiece.saved_bert(tmp_path / "model", card, family), toy.AWKWARD[2:6]
    albert_tf.export_model(folder, tmp_path / "out", format=format, quantize="none")
    predictor, expected = albert_tf.load(tmp_path / "out"), list(albert_tf.load(folder).predict_many(texts))
    assert_close(list(predictor.predict_many(texts)), expected, 1e-4)
    if format == "savedmodel":
        assert_close(predict_text(predictor.engine, predictor.definition, list(map(Example, texts))), expected, 1e-4)


@pytest.mark.slow
def test_a_distilbert_is_pretrained_on_a_prepared_corpus_and_fine_tuned(world, tmp_path):
    start = wordpiece.saved_bert(tmp_path / "start", Card(heads=("mlm",), length=64), "distilbert")
    planted = written(tmp_path / "corpus" / "spiece.model", "the user's")
    corpus = albert_tf.prepare(world / "days.txt", tmp_path / "corpus", start=start, force=True)["out"]
    albert_tf.pretrain(corpus, start=start, steps=5, length=32, held_out_pairs=20, out=tmp_path / "continued")
    data = toy.write_task("classify", tmp_path)
    result = albert_tf.finetune(data, start=tmp_path / "continued", out=tmp_path / "tuned", **toy.TUNING)
    assert result["learnt"] and albert_tf.load(tmp_path / "tuned").evaluate(data)["accuracy"] > 0.95
    assert ModelFolder.open(tmp_path / "tuned").naming == "distilbert" and planted.read_text() == "the user's"


def in_transformers(peer, cases):
    """Each case is a folder, transformers' class for it, texts, and what gives our outputs under its names."""
    results = peer("in_transformers.py", [{"folder": f, "kind": k, "texts": texts} for f, k, texts, _ in cases])
    for (folder, _, texts, named), result in zip(cases, results, strict=True):
        assert not result["missing"]
        model, tokenizer = albert_tf.load_keras(folder), open_tokenizer(folder)
        for parts, answer in zip(texts, result["answers"], strict=True):
            first, second = (*map(tokenizer.encode, parts), None)[:2]
            row = make_row(tokenizer.special, first, second, 512)
            assert answer["ids"] == row.ids
            for name, ours in named(model, pad_rows([row])).items():
                np.testing.assert_allclose(answer[name], ours[0], atol=1e-4, rtol=1e-5)


def logits(model, inputs):
    return {"logits": model(inputs)}


def both_heads(model, inputs):
    return dict(zip(("prediction_logits", "seq_relationship_logits"), model(inputs).values(), strict=True))


def states(model, inputs):
    return {"last_hidden_state": model.backbone.encode(inputs)}


def test_our_folders_open_in_transformers(peer, tmp_path):
    texts = [["Chloé saw a GREAT film in  Oslo, 1,000"], ["Anna went.", "東京 ``ﬁlm''"]]
    heads = [
        ("SequenceClassification", CLASSIFIER, logits),
        ("TokenClassification", TAGGER, logits),
        ("QuestionAnswering", Card("answer", length=48), lambda model, inputs: model.name_outputs(model(inputs))),
        ("MaskedLM", Card(heads=("mlm",), length=48), lambda model, inputs: {"logits": model(inputs)["mlm"]}),
    ]
    cases = [
        (wordpiece.saved_bert(tmp_path / f"{family}{kind}", card, family, case), f"AutoModelFor{kind}", texts, named)
        for family, case in (("bert", None), ("distilbert", wordpiece.CASED))
        for kind, card, named in heads
    ]
    in_transformers(
        peer, [*cases, (wordpiece.saved_bert(tmp_path / "both"), "AutoModelForPreTraining", texts, both_heads)]
    )


@pytest.mark.parametrize(
    ("name", "kind", "named"),
    [
        ("google-bert/bert-base-uncased", "AutoModelForPreTraining", both_heads),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "AutoModelForSequenceClassification", logits),
        ("dslim/bert-base-NER", "AutoModelForTokenClassification", logits),
        ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", states),
        ("intfloat/e5-small-v2", "AutoModel", states),
    ],
)
def test_released_checkpoints_give_the_ids_and_outputs_of_transformers(
    peer, large_checkpoints, shared, name, kind, named
):
    files = ("MRPC/train.tsv", "STS-B/train.tsv", "RTE/train.tsv", "QNLI/dev.tsv.gz")
    texts = [example.text_b for file in files for example in read_file(shared / "data" / "glue" / file)[:1250]]
    folder, tokenizer = locate(name), ModelFolder.open(name).tokenizer()
    ids = [make_row(tokenizer.special, tokenizer.encode(text), None, 10**6).ids for text in texts]
    assert len(ids) == 5000 and ids == peer("ids_in_transformers.py", {"model": name, "texts": texts})
    in_transformers(peer, [(folder, kind, [[text] for text in texts[::500]] + [texts[1300:1302]], named)])
