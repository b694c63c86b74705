import numpy as np
import pytest
from albert_tf.export.command import FORMATS, converted_copy
from albert_tf.export.graph import Form
from albert_tf.export.quantizing.equalize import unit_word_rows
from albert_tf.export.quantizing.rounding import LEVELS

import albert_tf
from albert_tf.modeling.weights import read_weights, save_folder
from albert_tf.schema.card import Card
from albert_tf.tasks.features import Row
from tests.checks import random_inputs, random_model


def with_outliers(**changes):
    """As in the released model, a few channels before each matrix are far larger than the rest."""
    model = random_model(Card("embed", length=32), hidden_act="relu", num_hidden_layers=2, **changes)
    block = model.backbone.blocks[0]
    for before, after in (
        (block.feed_forward.widen, block.feed_forward.narrow),
        (block.attention.value, block.attention.dense),
    ):
        factors = np.where(np.arange(before.bias.shape[0]) % 30 == 7, 20.0, 1.0)
        before.set_weights([weight * factors for weight in before.get_weights()])
        after.kernel.assign(after.kernel.numpy() / factors[:, None])
    return model


@pytest.mark.parametrize("sharing", ["all", "attention"])
def test_the_copy_computes_what_the_model_does_and_the_model_is_left_alone(sharing):
    model, inputs = with_outliers(sharing=sharing), random_inputs()
    weights, expected = read_weights(model), model(inputs).numpy()
    rows = [Row(ids.tolist(), 5) for ids in np.random.default_rng(0).integers(5, 100, (16, 12))]
    copy = converted_copy(model, FORMATS["onnx"], Form("onnx", "embed", "int8", 32, True), rows)
    assert 0 < np.linalg.norm(copy(inputs) - expected) < 0.05 * np.linalg.norm(expected)
    assert np.array_equal(model(inputs), expected)
    assert all(np.array_equal(value, weights[name]) for name, value in read_weights(model).items())


@pytest.mark.parametrize("width", [16, 15])
def test_packed_words_unpack_to_their_int4_values(width):
    vectors = []
    for packed in (False, True):
        model = random_model(Card("embed", length=32), embedding_size=width)
        unit_word_rows(model, LEVELS["int8" if packed else "int4"], packed)
        vectors.append(model.backbone.embeddings.word_vectors(np.arange(model.config.vocab_size)[None]))
    np.testing.assert_allclose(*vectors, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_a_cut_vocabulary_takes_half_a_byte_for_each_weight(tokenizer, tmp_path, monkeypatch, suffix):
    model = random_model(Card("embed", length=32), vocab_size=len(tokenizer), embedding_size=1024)
    save_folder(model, tokenizer, tmp_path / "model")
    monkeypatch.setattr("albert_tf.export.command.kept_tokens", lambda *_: np.arange(len(tokenizer)))
    cut, whole = (
        albert_tf.export_model(tmp_path / "model", tmp_path / f"{every}.{suffix}", all_tokens=every)
        for every in (False, True)
    )
    assert whole["bytes"] - cut["bytes"] == pytest.approx(len(tokenizer) * 512, rel=0.1)
    assert cut["agreement"] > 0.99


@pytest.mark.slow
def test_equalizing_cuts_the_drift_that_outliers_cause(tokenizer, tmp_path, monkeypatch):
    save_folder(with_outliers(vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    equalized = albert_tf.export_model(tmp_path / "model", tmp_path / "equalized.tflite")["drift"]
    monkeypatch.setattr("albert_tf.export.command.equalize", lambda *_: None)
    stock = albert_tf.export_model(tmp_path / "model", tmp_path / "stock.tflite", max_drift=10)["drift"]
    assert equalized < stock / 2


def probe_started(beside_diagonal, **changes):
    """A classifier whose pooler is a probe's, with what tuning adds to it."""
    model = random_model(Card("classify", ("a", "b", "c"), 32), hidden_size=64, **changes)
    kernel = 0.5 * np.eye(64) + beside_diagonal * np.random.default_rng(0).choice([-1, 1], (64, 64))
    model.backbone.pooler.set_weights([kernel, np.zeros(64)])
    return model


def test_small_weights_beside_a_probes_diagonal_survive_rounding():
    model, states = probe_started(0.4 * 0.5 / 127), np.random.default_rng(1).normal(size=(20, 64)).astype("float32")
    rows = [Row(ids.tolist(), 5) for ids in np.random.default_rng(0).integers(5, 100, (16, 12))]
    copy = converted_copy(model, FORMATS["tflite"], Form("tflite", "classify", "int8", 32, True), rows)
    np.testing.assert_allclose(copy.backbone.pooler(states), model.backbone.pooler(states), atol=1e-4)


@pytest.mark.slow
def test_a_diagonal_pooler_takes_no_room_for_its_zeros(tokenizer, tmp_path):
    sizes = []
    for beside_diagonal in (0, 0.01):
        save_folder(probe_started(beside_diagonal, vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
        sizes.append(albert_tf.export_model(tmp_path / "model", tmp_path / "model.tflite", force=True)["bytes"])
    assert sizes[0] < sizes[1] - 64 * 64 / 2
