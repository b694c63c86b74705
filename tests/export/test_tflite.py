import json
import re
import shutil
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import albert_tf
from albert_tf.tasks.features import Example, Row, pad_rows
from tests import toy
from tests.checks import FOLDER_TASKS, assert_close, quick_for, run_python


def graph_of(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def test_the_default_file_has_one_signature_a_fixed_length_and_plain_ops(trained, exported):
    graph = graph_of(exported("classify", "tflite", "int8"))
    assert len(graph.subgraphs) == len(graph.signatureDefs) == 1
    assert not any(code.customCode for code in graph.operatorCodes)
    length = json.loads((trained("classify") / "albert_tf.json").read_text())["length"]
    assert {tuple(graph.subgraphs[0].tensors[i].shape) for i in graph.subgraphs[0].inputs} == {(1, length)}
    for tensor in graph.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.FLOAT32 and tensor.buffer:
            constants = np.frombuffer(graph.buffers[tensor.buffer].data, np.float32)
            assert np.isfinite(constants.astype(np.float16)).all()
            assert constants.size > 1 or constants.astype(np.float16) != 0


def test_the_encoder_is_one_delegate_partition_that_agrees_with_the_plain_kernels(exported):
    path = exported("classify", "tflite", "int8", padded=True)
    predictor = albert_tf.load(path)
    names = [op["op_name"] for op in predictor.engine.interpreter._get_ops_details()]
    assert names.count("DELEGATE") <= 2  # the few ops before the lookups may make one more
    plain = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    inputs = pad_rows(predictor.definition.rows(Example("Anna saw a great film.")), predictor.engine.length)
    np.testing.assert_allclose(
        plain.get_signature_runner()(**inputs)["scores"], predictor.engine(inputs)["scores"], atol=0.01
    )


def test_the_default_file_computes_on_real_tokens_alone_and_a_padded_one_has_static_shapes(exported):
    def has_dynamic_shapes(path):
        tensors = graph_of(path).subgraphs[0].tensors
        return any(tensor.shapeSignature is not None and -1 in tensor.shapeSignature for tensor in tensors)

    default, padded = exported("classify", "tflite", "int8"), exported("classify", "tflite", "int8", padded=True)
    assert has_dynamic_shapes(default) and not has_dynamic_shapes(padded)
    predictor = albert_tf.load(default)
    inputs = pad_rows(predictor.definition.rows(Example("Anna saw a great film.")), predictor.engine.length)
    expected = predictor.engine(inputs)["scores"]
    inputs["ids"][inputs["mask"] == 0] = 10**6  # a lookup of this id would fail
    assert np.array_equal(predictor.engine(inputs)["scores"], expected)
    assert np.isfinite(predictor.engine({name: 0 * x for name, x in inputs.items()})["scores"]).all()
    np.testing.assert_allclose(
        list(albert_tf.load(padded).predict("Anna saw a great film.")["scores"].values()), expected[0], atol=0.02
    )


@pytest.mark.parametrize("task", quick_for(["tag", "answer", "embed-tokens"], ["answer"]))
def test_outputs_for_each_token_keep_the_length_of_the_inputs(exported, task):
    engine = albert_tf.load(exported(task, "tflite", ids_only=True)).engine
    outputs = engine(pad_rows([Row([2, 9, 3], 3)], engine.length))
    for name, details in engine.runner.get_output_details().items():
        assert outputs[name].shape == tuple(details["shape_signature"]) and outputs[name].shape[1] == engine.length


@pytest.mark.slow
def test_the_file_reads_as_much_as_the_model_and_a_shorter_length_is_held_to_the_uncut_score(cli, trained, tmp_path):
    rows = [
        f"Dmitri saw a {word} film. Boris went to Lima.,{label}\n"
        for word, label in [("great", "pos"), ("dull", "neg")]
    ]
    (tmp_path / "late.csv").write_text("text,label\n" + "".join(rows) * 20)
    command = [
        "export",
        trained("classify"),
        "--data",
        tmp_path / "late.csv",
        "--out",
        tmp_path / "m.tflite",
        "--force",
    ]
    whole = cli(*command)[0]
    assert (whole["length"], whole["truncated"], whole["accuracy_after"]) == (48, 0, 1.0)
    assert "from 1.0000 to 0.5000" in (message := cli(*command, "--length", 8, fails=True))
    assert "a longer --length" in message
    cut = cli(*command, "--length", 8, "--max-drop", 100)[0]
    assert (cut["truncated"], cut["accuracy_before"], cut["accuracy_after"], cut["agreement"]) == (40, 1.0, 0.5, 1.0)


@pytest.mark.parametrize(
    "options",
    [{"quantize": "float16"}, {"length": "dynamic"}, {"looped": True, "length": "dynamic"}],
    ids=str,
)
@pytest.mark.slow
def test_each_form_keeps_the_accuracy_and_holds_none_of_the_users_text(trained, tmp_path, options):
    data = toy.write_task("classify", tmp_path, 60, seed=1)
    report = albert_tf.export_model(trained("classify"), tmp_path / "m.tflite", data=data, **options)
    assert report["accuracy_after"] >= report["accuracy_before"] - 0.02 and report["agreement"] >= 0.98
    assert albert_tf.load(tmp_path / "m.tflite").evaluate(data)["accuracy"] == report["accuracy_after"]
    assert ("MediaPipe TextClassifier" in report["clients"]) == ("looped" not in options)
    assert ("LiteRT.js" in report["clients"]) == ("length" not in options)
    assert re.fullmatch(r"[12]\.\d+\.\d+", report["min_runtime"])
    assert b" saw a " not in (tmp_path / "m.tflite").read_bytes()


def test_the_samples_inside_are_what_the_file_answers(exported):
    path = exported("classify", "tflite", "int8")
    archive = zipfile.ZipFile(path)
    assert archive.read("labels.txt") == b"neg\npos\n"
    for sample in json.loads(archive.read("samples.json")):
        assert_close(sample, albert_tf.load(path).predict(sample["text"]), 1e-6)


@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_a_file_alone_predicts_without_tensorflow(exported, tmp_path, format):
    path = shutil.copy(exported("classify", format, "int8"), tmp_path)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'sklearn', 'scipy', 'rich']));"
        "from albert_tf.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    assert run_python(code, "predict", path, "Anna saw a great film.").startswith("pos\t")


@pytest.mark.parametrize("task", quick_for(FOLDER_TASKS, ["classify"]))
def test_every_activation_of_a_padded_file_has_a_first_dimension_of_one(exported, task):
    graph = graph_of(exported(task, "tflite", "int8" if task == "classify" else "none", padded=True))
    activations = [graph.subgraphs[0].tensors[i] for op in graph.subgraphs[0].operators for i in op.outputs]
    assert {tuple(tensor.shape) for tensor in activations if len(tensor.shape) < 2 or tensor.shape[0] != 1} == set()


@pytest.mark.parametrize("task", quick_for(["tag", "answer", "fill-mask"], ["answer"]))
def test_the_samples_have_names_a_text_of_several_windows_and_the_offsets_of_each_token(exported, task):
    path = exported(task, "tflite", ids_only=True)
    samples, definition = json.loads(zipfile.ZipFile(path).read("samples.json")), albert_tf.load(path).definition
    assert len(samples[-1]["ids"]) > 1 or task == "fill-mask"
    text, offsets = samples[2]["text_b"] or samples[2]["text"], samples[2]["offsets"][-1]
    assert "Merkel" in text and len(offsets) == len(definition.encode(text))
    assert "".join(text[start:end] for start, end in offsets).replace(" ", "") == text.replace(" ", "")
