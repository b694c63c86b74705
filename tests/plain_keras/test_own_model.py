"""A user's own Keras model on our backbone, from `fit` to a checked file."""

import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from albert_tf.export.serving.savedmodel import predict_text

import albert_tf
from albert_tf.tasks.features import Example, pad_rows
from tests import toy
from tests.checks import run_python

TEXTS = ["Anna saw a great film.", "Boris went to New Delhi, and at night he saw a dull garden", "Crème 🙂"]


def own_model(folder):
    """It takes strings, and has an output for the text and one for each token."""
    keras.utils.set_random_seed(0)
    text = keras.Input((), dtype="string", name="text")
    states = albert_tf.AlbertBackbone.from_preset(folder)(albert_tf.TextEncoder(folder, 32)(text))["sequence"]
    pooled = keras.layers.BatchNormalization()(keras.layers.GlobalAveragePooling1D()(states))
    return keras.Model(text, {"scores": keras.layers.Dense(3)(pooled), "tags": keras.layers.Dense(2)(states)})


def on_ids(folder, head, length=None):
    inputs = {name: keras.Input((length,), dtype="int32", name=name) for name in ("token_ids", "padding_mask")}
    return keras.Model(inputs, head(albert_tf.AlbertBackbone.from_preset(folder)(inputs)))


def assert_answers_as(model, file):
    for text, answer in zip(TEXTS, file.predict_many(TEXTS), strict=True):
        for name, expected in model(tf.constant([text])).items():
            np.testing.assert_allclose(answer[name], expected[0], atol=1e-3)


def test_the_file_takes_bytes_and_gives_each_output_under_its_name(pretrained, tmp_path):
    model, out = own_model(pretrained), tmp_path / "own.tflite"
    model.compile("adam", {"scores": "mse", "tags": None})
    model.fit(np.array(TEXTS, object), {"scores": np.eye(3)}, verbose=0)
    together = model.predict(np.array(TEXTS, object), verbose=0)["scores"]
    np.testing.assert_allclose(together[0], model(tf.constant(TEXTS[:1]))["scores"][0], atol=1e-4)  # no padding counts

    albert_tf.export_model(model, out, labels=["a", "b", "c"], quantize="none")
    assert_answers_as(model, file := albert_tf.load(out))
    assert file.predict(TEXTS[0])["best_labels"] == {"scores": "abc"[together[0].argmax()]}
    assert zipfile.ZipFile(out).read("scores_labels.txt") == b"a\nb\nc\n"
    run = Interpreter(str(out)).get_signature_runner()
    found = run(text=np.frombuffer(TEXTS[0].encode().ljust(512, b"\0"), np.uint8)[None])
    np.testing.assert_allclose(found["scores"][0], together[0], atol=1e-3)
    spans = file.definition.offsets(TEXTS[0])
    assert found["tags"].shape == (1, 32, 2) and not found["tags"][0, len(spans) + 2 :].any()
    assert found["offsets"][0, : len(spans) + 2].tolist() == [[0, 0], *map(list, spans), [0, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own.onnx", "served"])
def test_the_other_formats_give_the_same_outputs(pretrained, tmp_path, name):
    albert_tf.export_model(model := own_model(pretrained), tmp_path / name, quantize="none")
    assert_answers_as(model, file := albert_tf.load(tmp_path / name))
    if name == "served":
        served = predict_text(file.engine, file.definition, list(map(Example, TEXTS)))
        np.testing.assert_allclose([each["scores"] for each in served], model(tf.constant(TEXTS))["scores"], atol=1e-3)


LOAD = """
import sys, albert_tf.plain_keras, keras, tensorflow as tf
print(float(keras.saving.load_model(sys.argv[1])(tf.constant([sys.argv[2]]))["scores"][0, 0]))
"""


@pytest.mark.slow
def test_a_saved_model_loads_in_a_new_process_after_its_vocabulary_is_gone(pretrained, tmp_path):
    model = own_model(shutil.copytree(pretrained, tmp_path / "start"))
    model.save(tmp_path / "own.keras")
    shutil.rmtree(tmp_path / "start")
    expected = float(model(tf.constant(TEXTS[:1]))["scores"][0, 0])
    assert float(run_python(LOAD, tmp_path / "own.keras", TEXTS[0])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_the_command_exports_a_keras_file_with_one_output_and_a_fixed_length(cli, pretrained, tmp_path):
    head = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
    model = on_ids(pretrained, lambda states: head(states["sequence"]), length=24)
    model.save(tmp_path / "own.keras")
    cli("export", tmp_path / "own.keras", "--out", tmp_path / "own.tflite", "--quantize", "none", "--labels", "no, yes")
    row = pad_rows(albert_tf.load(pretrained).definition.rows(Example(TEXTS[0])), 24)
    expected = model({"token_ids": row["ids"], "padding_mask": row["mask"]})[0].numpy()
    answer = cli("predict", tmp_path / "own.tflite", TEXTS[0])[0]
    np.testing.assert_allclose(answer["outputs"], expected, atol=1e-3)
    assert answer["best_labels"] == {"outputs": ["no", "yes"][expected.argmax()]}


@pytest.mark.slow
def test_the_int8_file_of_base_has_one_copy_of_the_block(released, tmp_path):
    result = albert_tf.export_model(own_model(released), tmp_path / "own.tflite")
    assert result["bytes"] < 14e6 and result["agreement"] > 0.98


def through(function, **options):
    layer = keras.layers.Lambda(function, output_shape=lambda shape: shape, name="odd", **options)
    return lambda states: layer(states["pooled"])


def with_an_age(folder):
    text, age = keras.Input((), dtype="string"), keras.Input((1,), name="age")
    return keras.Model([text, age], albert_tf.AlbertBackbone.from_preset(folder)(text)["pooled"] * age)


def cleaning(folder):
    text = keras.Input((), dtype="string")
    lower = keras.layers.Lambda(tf.strings.lower, output_shape=lambda shape: shape, dtype="string")(text)
    return keras.Model(
        text, albert_tf.AlbertBackbone.from_preset(folder)(albert_tf.TextEncoder(folder)(lower))["pooled"]
    )


def without_a_vocabulary(folder):
    backbone = albert_tf.AlbertBackbone(albert_tf.AlbertConfig.preset("tiny", **toy.MICRO))
    return keras.Model(backbone.input, backbone.output["pooled"])


def in_python(x):
    return tf.ensure_shape(tf.numpy_function(np.tanh, [x], tf.float32), x.shape)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (with_an_age, {}, "the input 'age' .* is not text"),
        (cleaning, {}, "straight to one call of its TextEncoder"),
        (without_a_vocabulary, {}, "does not know its vocabulary"),
        (lambda folder: keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]), {}, "has 0 AlbertBackbone"),
        (lambda folder: on_ids(folder, through(in_python)), {}, "the layer 'odd' .* calls Python"),
        (
            lambda folder: on_ids(folder, through(lambda x: tf.math.cumprod(x, 1))),
            {},
            "the layer 'odd' .* cannot be converted",
        ),
        (own_model, {"vocabulary": "mini"}, "another vocabulary"),
        (own_model, {"labels": {"scores": ["a", "b"]}}, "2 labels do not fit"),
        (own_model, {"labels": {"score": ["a", "b"]}}, "the outputs are scores, tags"),
    ],
)
def test_what_cannot_be_exported_is_named_and_nothing_is_written(pretrained, tmp_path, make, options, message):
    with pytest.raises(albert_tf.AlbertError, match=message):
        albert_tf.export_model(make(pretrained), tmp_path / "own.tflite", **options)
    assert not list(tmp_path.iterdir())
