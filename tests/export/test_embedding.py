"""`export --embedding` adds a text's vector to a classifier's outputs."""

import numpy as np
import pytest

import albert_tf
from albert_tf.tasks.features import Example, pad_rows

TEXTS = ["Anna saw a great film.", "The soup was cold, and Tom did not like the long wait in Paris."]


@pytest.mark.parametrize(
    "name, options",
    [
        ("model.tflite", {}),
        pytest.param("model.tflite", {"ids_only": True}, marks=pytest.mark.slow),
        pytest.param("model.onnx", {}, marks=pytest.mark.slow),
        pytest.param("served", {}, marks=pytest.mark.slow),
    ],
)
def test_the_scores_stay_and_the_vector_is_the_mean_of_kerass_states(trained, tmp_path, name, options):
    folder = trained("classify")
    albert_tf.export_model(folder, tmp_path / name, quantize="none", embedding=True, **options)
    plain, backbone = albert_tf.load(folder), albert_tf.load_keras(folder).backbone
    for text, answer in zip(TEXTS, albert_tf.load(tmp_path / name).predict_many(TEXTS), strict=True):
        states = backbone(pad_rows(plain.definition.rows(Example(text))))["sequence"][0]
        np.testing.assert_allclose(answer["embedding"], np.mean(states, axis=0), atol=1e-3)
        assert answer["scores"] == pytest.approx(plain.predict(text)["scores"], abs=1e-4)


@pytest.mark.slow
def test_an_int8_file_has_the_same_scores_with_and_without_the_vector(trained, exported, tmp_path):
    albert_tf.export_model(trained("classify"), tmp_path / "both.tflite", embedding=True)
    both, plain = albert_tf.load(tmp_path / "both.tflite"), albert_tf.load(exported("classify", "tflite", "int8"))
    for text in TEXTS:
        assert both.predict(text)["scores"] == pytest.approx(plain.predict(text)["scores"], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.tflite", "model.onnx", "served"])
def test_a_classifier_from_mini_gives_minis_vector_of_length_one(tmp_path, name):
    albert_tf.finetune(labels="late delivery,refund,broken item", out=tmp_path / "run")
    albert_tf.export_model(tmp_path / "run", tmp_path / name, quantize="none", embedding=True)
    found = [answer["embedding"] for answer in albert_tf.load(tmp_path / name).predict_many(TEXTS)]
    expected = [answer["embedding"] for answer in albert_tf.load("mini", task="embed").predict_many(TEXTS)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, atol=1e-4)
