import json
import shutil
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import albert_tf
from albert_tf.tasks.base import Example, pad_rows
from tests import toy
from tests.checks import assert_close, run_python


def graph_of(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def test_the_default_file_has_one_signature_a_fixed_length_and_plain_ops(trained, exported):
    graph = graph_of(exported("classify", "tflite", "int8"))
    assert len(graph.subgraphs) == len(graph.signatureDefs) == 1
    assert not any(code.customCode for code in graph.operatorCodes)
    longest = json.loads((trained("classify") / "albert_tf.json").read_text())["longest"]
    assert {tuple(graph.subgraphs[0].tensors[i].shape) for i in graph.subgraphs[0].inputs} == {(1, longest)}
    for tensor in graph.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.FLOAT32 and tensor.buffer:
            constants = np.frombuffer(graph.buffers[tensor.buffer].data, np.float32)
            assert np.isfinite(constants.astype(np.float16)).all()
            assert constants.size > 1 or constants.astype(np.float16) != 0


def test_the_encoder_is_one_delegate_partition_that_agrees_with_the_plain_kernels(exported):
    path = exported("classify", "tflite", "int8")
    predictor = albert_tf.load(path)
    names = [op["op_name"] for op in predictor.engine.interpreter._get_ops_details()]
    assert names.count("DELEGATE") <= 2  # the few ops before the lookups may make one more
    plain = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    inputs = pad_rows(predictor.definition.rows(Example("Anna saw a great film.")), predictor.engine.length)
    np.testing.assert_allclose(
        plain.get_signature_runner()(**inputs)["scores"], predictor.engine(inputs)["scores"], atol=0.01
    )


@pytest.mark.parametrize(
    "options",
    [{"quantize": "float16"}, {"quantize": "int8-full"}, {"length": "dynamic"}, {"looped": True, "length": "dynamic"}],
    ids=str,
)
def test_each_form_keeps_the_accuracy_and_holds_none_of_the_users_text(trained, tmp_path, options):
    data = toy.write_task("classify", tmp_path, 60, seed=1)
    report = albert_tf.export_model(trained("classify"), tmp_path / "m.tflite", data=data, **options)
    # Full-integer is lossy, by an amount that depends on the CPU that trained the toy; a broken file scores 0.5.
    changed = 0.1 if options.get("quantize") == "int8-full" else 0.02
    assert report["accuracy_after"] >= report["accuracy_before"] - changed and report["agreement"] >= 1 - changed
    assert albert_tf.load(tmp_path / "m.tflite").evaluate(data)["accuracy"] == report["accuracy_after"]
    assert ("MediaPipe TextClassifier" in report["clients"]) == ("looped" not in options)
    assert ("LiteRT.js" in report["clients"]) == ("length" not in options)
    assert b"saw a" not in (tmp_path / "m.tflite").read_bytes()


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
