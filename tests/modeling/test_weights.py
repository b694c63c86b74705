"""Our folders in other libraries, and theirs in ours."""

import numpy as np

import albert_tf
from albert_tf.modeling.weights import read_weights, save_folder
from albert_tf.schema.card import Card
from albert_tf.tasks.features import make_row, pad_rows
from albert_tf.text.loading import open_tokenizer, train_tokenizer
from tests import toy
from tests.checks import SPECIAL, assert_close, random_inputs, random_model

TEXTS = [["Chloé saw a GREAT film in  Oslo, 1,000"], ["Anna went.", "বাংলা ``ﬁlm''"]]
HEADS = {
    "fill-mask": ("AutoModelForPreTraining", lambda x: {"prediction_logits": x["mlm"][0], "sop_logits": x["sop"][0]}),
    "classify": ("AutoModelForSequenceClassification", lambda x: {"logits": x[0]}),
    "regress": ("AutoModelForSequenceClassification", lambda x: {"logits": x[0]}),
    "choose": ("AutoModelForMultipleChoice", lambda x: {"logits": x[0]}),
    "tag": ("AutoModelForTokenClassification", lambda x: {"logits": x[0]}),
    "answer": ("AutoModelForQuestionAnswering", lambda x: {"start_logits": x[0, :, 0], "end_logits": x[0, :, 1]}),
}


def test_any_architecture_survives_its_folder(tokenizer, tmp_path):
    model = random_model(vocab_size=len(tokenizer), sharing="feed-forward", position_embedding_type="relative")
    save_folder(model, tokenizer, tmp_path)
    inputs = random_inputs(vocabulary=len(tokenizer))
    assert np.array_equal(albert_tf.load_keras(tmp_path)(inputs)["mlm"], model(inputs)["mlm"])


def test_transformers_gives_the_same_ids_and_logits(peer, trained, released, tmp_path):
    cased = train_tokenizer([text for parts in TEXTS for text in parts], 80, True, True)
    odd = {"cased": {"sharing": "none", "hidden_act": "gelu"}, "thin": {"head_dim": 8}}
    for name, changes in odd.items():
        save_folder(random_model(vocab_size=len(cased), **changes), cased, tmp_path / name)
    adopted = open_tokenizer(released)
    save_folder(random_model(Card("classify", ("a", "b"), 64), vocab_size=len(adopted)), adopted, tmp_path / "adopted")
    cases = [(trained(task), task) for task in HEADS]
    cases += [(tmp_path / "adopted", "classify"), (tmp_path / "cased", "fill-mask"), (tmp_path / "thin", "fill-mask")]
    request = [{"folder": folder, "kind": HEADS[task][0], "texts": TEXTS} for folder, task in cases]
    *results, thin = peer("in_transformers.py", request)
    assert "albert_tf" in thin["refused"]
    for (folder, task), result in zip(cases[:-1], results, strict=True):
        assert not result["missing"]
        model, encode = albert_tf.load_keras(folder), open_tokenizer(folder).encode
        for parts, answer in zip(TEXTS, result["answers"], strict=True):
            row = make_row(SPECIAL, encode(parts[0]), encode(parts[1]) if parts[1:] else None, 64)
            assert answer["ids"] == row.ids
            for name, ours in HEADS[task][1](model(pad_rows([row]))).items():
                np.testing.assert_allclose(answer[name], ours, atol=1e-4, rtol=1e-5)


def test_embeddings_equal_those_of_sentence_transformers(peer, paraphrase_model):
    texts = ["A man is playing a guitar.", "Crème brûlée, 1,000 TIMES!", "It rained. " * 80, ""]
    request = {"model": "sentence-transformers/paraphrase-albert-small-v2", "texts": texts}
    ours = [answer["embedding"] for answer in albert_tf.load(paraphrase_model).predict_many(texts)]
    assert_close(ours, peer("in_sentence_transformers.py", request), 1e-4)


def test_multilabel_scores_equal_those_of_transformers_both_ways(peer, trained, tmp_path):
    texts = toy.raw_sentences()[:5] + ["Anna saw a great film. Elif went to Lima."]
    texts = [text[:60] for text in texts]
    options = {"start": trained("fill-mask"), "task": "multilabel", "pooling": "cls", **toy.TUNING}
    ours = albert_tf.finetune(toy.write_task("multilabel", tmp_path), out=tmp_path / "ours", **options)["out"]
    theirs = peer("in_pipeline.py", {"folder": ours, "texts": texts, "save_to": tmp_path / "theirs"})
    for folder in (ours, tmp_path / "theirs"):
        predictor = albert_tf.load(folder)
        assert predictor.task == "multilabel"
        assert_close([answer["scores"] for answer in predictor.predict_many(texts)], theirs, 1e-4)


def test_read_weights_are_not_copied_and_keep_their_values_when_the_model_changes():
    model, name = random_model(), "albert.embeddings.word_embeddings.weight"
    words = model.backbone.embeddings.words
    read, before = read_weights(model)[name], words.numpy()
    assert np.shares_memory(read, read_weights(model)[name])
    words.assign_add(np.ones_like(before))
    assert np.array_equal(read, before) and np.array_equal(read_weights(model)[name], before + 1)
