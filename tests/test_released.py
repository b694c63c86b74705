"""The released checkpoint, against stored reference outputs."""

import json
import zipfile

import numpy as np
import pytest

import albert_tf
from albert_tf.tasks.features import Example, pad_rows
from tests.checks import ROOT, assert_close


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "albert-base-v2.json").read_text())


@pytest.fixture(scope="module")
def filler(released):
    return albert_tf.load(released)


def test_ids_and_outputs_equal_the_reference(filler, reference):
    for case in reference["encode"]:
        inputs = pad_rows(filler.definition.rows(Example(*case["text"])))
        assert inputs["ids"][0].tolist() == case["input_ids"]
        assert inputs["segment_ids"][0].tolist() == case["token_type_ids"]
        outputs = filler.engine.model.backbone(inputs)
        np.testing.assert_allclose(outputs["pooled"][0, :16], case["pooled_first16"], atol=1e-4)
        np.testing.assert_allclose(outputs["sequence"][0, -1, :16], case["last_token_first16"], atol=1e-4)


def test_fill_mask_uses_the_trained_bias(filler, reference):
    for case in reference["fill_mask"]:
        assert_close(filler.predict(case["text"])["masks"], case["masks"], 1e-4)


def test_capitals_accents_and_numbers_get_the_released_ids(cli, released):
    ids = cli("tokenize", released, "Hugging Face is GREAT, café 1,000,000")[0]["ids"]
    assert ids == [2, 20676, 276, 25, 374, 15, 6241, 137, 11623, 3]


@pytest.mark.slow
def test_the_backbone_equals_keras_nlps(filler):
    backbone = filler.engine.model.backbone
    inputs = pad_rows(filler.definition.rows(Example("The kettle boiled.", "Then we made tea.")))
    theirs = albert_tf.to_keras_nlp(backbone)(
        {"token_ids": inputs["ids"], "padding_mask": inputs["mask"], "segment_ids": inputs["segment_ids"]}
    )
    np.testing.assert_allclose(backbone(inputs)["sequence"], theirs["sequence_output"], atol=1e-4)


def test_order_is_refused_with_the_command_that_fits_its_head(cli, released):
    message = cli("predict", released, "The kettle boiled.", "Then we made tea.", "--task", "order", fails=True)
    assert "sop_classifier" in message and "--only-order-head" in message


def test_apple_the_fruit_is_not_apple_the_company(released):
    predictor = albert_tf.load(released, "embed-tokens")

    def apple(text):
        answer = predictor.predict(text)
        vector = np.array(answer["embeddings"][answer["pieces"].index("▁apple")])
        return vector / np.linalg.norm(vector)

    fruit = apple("I ate a juicy apple for lunch.")
    assert fruit @ apple("She picked a ripe apple from the tree.") > fruit @ apple("Apple released a new phone.")


@pytest.mark.slow
def test_int8_is_small_and_keeps_the_hidden_states(released, shared, tmp_path):
    out = tmp_path / "base.tflite"
    albert_tf.export_model(released, out, task="embed-tokens", length="dynamic")
    assert out.stat().st_size - zipfile.ZipFile(out).getinfo("spiece.model").file_size < 12.2e6
    texts = [line.split("\t")[0] for line in (shared / "data/glue/SST-2/dev.tsv").read_text().splitlines()[1:61]]
    exact, rounded = albert_tf.load(released, "embed-tokens"), albert_tf.load(out)
    cosines = list(map(exact.definition.scorer.agree, exact.predict_many(texts), rounded.predict_many(texts)))
    assert np.mean(cosines) >= 0.995


def test_outputs_equal_those_that_are_pinned_here(filler):
    pinned = json.loads((ROOT / "tests" / "albert-base-v2.json").read_text("utf-8"))
    for case in pinned["encode"]:
        inputs = pad_rows(filler.definition.rows(Example(*case["text"])))
        outputs = filler.engine.model.backbone(inputs)
        assert inputs["ids"][0].tolist() == case["ids"]
        np.testing.assert_allclose(outputs["pooled"][0, :8], case["pooled"], atol=1e-4)
        np.testing.assert_allclose(outputs["sequence"][0, -1, :8], case["last_state"], atol=1e-4)
    (guesses,) = filler.predict(pinned["fill_mask"]["text"], top=3)["masks"]
    assert [guess["token"] for guess in guesses] == pinned["fill_mask"]["tokens"]
    assert_close([guess["score"] for guess in guesses], pinned["fill_mask"]["scores"], 1e-4)
