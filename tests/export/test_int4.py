import numpy as np
import pytest
from albert_tf.export.quantizing.rounding import best_peaks, rounded, rounded_in_turn
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.schema.card import Card
from tests import toy, wordpiece


@given(st.integers(0, 1000))
def test_clipping_never_adds_error_and_each_column_reaches_its_last_level(seed):
    matrix = np.random.default_rng(seed).standard_t(3, (64, 5)).astype("float32")
    peaks = best_peaks(matrix, 7)
    clipped, plain = rounded(matrix, peaks, 7), rounded(matrix, np.abs(matrix).max(0), 7)
    assert (np.square(clipped - matrix).sum(0) <= np.square(plain - matrix).sum(0) + 1e-6).all()
    np.testing.assert_allclose(np.abs(clipped).max(0), peaks, rtol=1e-6)  # from which the converter finds the step


@pytest.mark.parametrize("seed", range(5))
def test_rounding_in_turn_gives_less_output_error_on_new_inputs_with_the_same_levels(seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(1000, 8)) @ random.normal(size=(8, 64)) + random.normal(0, 0.5, (1000, 64))
    kernel = random.normal(size=(64, 32)).astype("float32")
    peaks = best_peaks(kernel, 7)
    plain, in_turn = rounded(kernel, peaks, 7), rounded_in_turn(kernel, peaks, 7, np.cov(inputs[:500].T))
    plain_error, error = (np.linalg.norm(inputs[500:] @ (stored - kernel)) for stored in (plain, in_turn))
    assert error < 0.75 * plain_error
    np.testing.assert_allclose(in_turn, rounded(in_turn, peaks, 7), atol=1e-5)


def test_packing_saves_half_a_byte_of_each_weight_and_changes_no_answer(trained, exported, tmp_path, monkeypatch):
    packed, plain = exported("classify", "tflite", "int4"), tmp_path / "plain.tflite"
    monkeypatch.setattr("albert_tf.export.tflite.writer.pack_int4", lambda graph: None)
    report = albert_tf.export_model(trained("classify"), plain, quantize="int4")
    assert report["clients"][-1] == "MediaPipe TextClassifier (1.0 or later)"
    assert report["clients"][0] == "LiteRT (Android, Python)"
    hidden, units = toy.MICRO["hidden_size"], toy.MICRO["intermediate_size"]
    weights = hidden * (4 * hidden + 2 * units)  # the block; a probe's pooler is no matrix in the file
    weights += len(albert_tf.load(packed).definition.tokenizer) * toy.MICRO["embedding_size"]
    assert plain.stat().st_size - packed.stat().st_size == pytest.approx(weights / 2, rel=0.05)
    ours, theirs = (
        [answer["scores"]["pos"] for answer in albert_tf.load(path).predict_many(toy.raw_sentences())]
        for path in (packed, plain)
    )
    assert np.ptp(ours) > 0.5 and np.mean(np.abs(np.subtract(ours, theirs))) < 0.005


@pytest.mark.slow
def test_the_tied_output_layer_works_in_int4(tmp_path):
    folder = wordpiece.saved_bert(tmp_path / "bert", Card(heads=("mlm",), length=48), num_hidden_layers=1)
    assert albert_tf.export_model(folder, tmp_path / "m.tflite", quantize="int4")["agreement"] > 0.9
