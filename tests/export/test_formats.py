"""Every task through every format."""

import base64
import gzip

import numpy as np
import onnx
import onnxruntime
import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.runtime.engines import open_engine
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example, pad_rows
from tests import toy
from tests.checks import FOLDER_TASKS, assert_close, quick_for, random_inputs, random_model


@pytest.mark.parametrize("format", ["savedmodel", "onnx", "tflite"])
@pytest.mark.parametrize("task", quick_for(FOLDER_TASKS))
def test_awkward_texts_get_the_answers_of_keras_alone_and_together(any_model, exported, task, format):
    room = {"max_bytes": 30_000} if format == "tflite" and TASKS[task].reads_windows else {}  # for 2,400 entities
    theirs, ours = albert_tf.load(exported(task, format, **room)), albert_tf.load(any_model(task), task)
    ours.definition.length = theirs.definition.length
    inputs = toy.inputs_for(task, toy.AWKWARD)
    alone = [ours.predict(*parts) for parts in inputs]
    assert_close(list(theirs.predict_many(inputs)), alone, 1e-3)
    assert_close(list(ours.predict_many(inputs)), alone, 1e-4)


@pytest.mark.parametrize("format", ["tflite", "onnx"])
@pytest.mark.parametrize("task", quick_for(FOLDER_TASKS, ["classify"]))
def test_int8_stays_faithful(trained, exported, task, format):
    theirs, ours = albert_tf.load(exported(task, format, "int8")), albert_tf.load(trained(task), task)
    texts = [f"{name} saw a {word} film. Anna went to Oslo." for name in toy.NAMES for word in ("dull", "great")]
    if task == "choose":  # as in training; after a context that holds one of the choices, the toy scores both alike
        texts = [f"{name} went to {city}." for name in toy.NAMES for city in toy.CITIES[:4]]
    inputs = toy.inputs_for(task, texts)
    agreement = np.mean(list(map(ours.definition.scorer.agree, ours.predict_many(inputs), theirs.predict_many(inputs))))
    assert agreement > (0.99 if task == "regress" else 0.9)  # for a regressor, an error of 0.04 standard deviations


def test_onnx_has_named_dynamic_axes_and_int8_does_not_feel_its_batch(exported):
    path = exported("classify", "onnx", "int8")
    session = onnxruntime.InferenceSession(path)
    assert {i.name: i.shape for i in session.get_inputs()} == dict.fromkeys(
        ("ids", "mask", "segment_ids"), ["batch", "length"]
    )
    assert session.run(["scores"], random_inputs((40, 9, 3), 40, 50))[0].shape == (3, 2)
    rows = [albert_tf.load(path).definition.rows(Example(text))[0] for text in toy.AWKWARD]
    together = open_engine(path)(pad_rows(rows))["scores"]
    np.testing.assert_allclose(together, [session.run(None, pad_rows([row]))[0][0] for row in rows], atol=1e-4)
    onnx.checker.check_model(path)


@pytest.mark.parametrize("format", ["tflite", "onnx"])
@pytest.mark.slow
def test_shared_weights_are_stored_once(tokenizer, tmp_path, format):
    sizes = {}
    for passes, quantize, activation in ((2, "none", "gelu"), (6, "none", "relu"), (6, "int8", "gelu_new")):
        shape = {"num_hidden_layers": passes, "intermediate_size": 8192, "hidden_act": activation}
        save_folder(
            random_model(Card("classify", ("a", "b"), 16), vocab_size=len(tokenizer), **shape), tokenizer, tmp_path
        )
        options = {"quantize": quantize, "force": True, "max_drift": 0.5}
        written = albert_tf.export_model(tmp_path, tmp_path / f"model.{format}", **options)["bytes"]
        packed = base64.b64encode(gzip.compress(tokenizer.file_content)) if format == "onnx" else tokenizer.file_content
        sizes[passes, quantize] = written - len(packed)
    assert sizes[6, "none"] < 1.03 * sizes[2, "none"]
    assert sizes[6, "int8"] < 0.31 * sizes[6, "none"]


def test_onnx_int8_multiplies_unsigned_weights_which_saturate_on_no_cpu(exported):
    graph = onnx.load(exported("classify", "onnx", "int8")).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    assert {types[node.input[1]] for node in graph.node if node.op_type == "MatMulInteger"} == {onnx.TensorProto.UINT8}
