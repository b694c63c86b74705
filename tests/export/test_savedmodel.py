import json
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_text
from albert_tf.export.check.sample import built_in, shaped_for
from albert_tf.export.serving.decoders import DECODERS
from albert_tf.export.serving.savedmodel import PLAIN_BATCHING, _write_batching, text_inputs
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.tasks.features import pad_rows
from tests import toy, wordpiece
from tests.checks import FOLDER_TASKS, ROOT, assert_close, quick_for, run_python, written

TEXT = "Chloé saw a GREAT film."
# Of tensorflow-text's ops, those that we use. The stock server links them all (its `ops_lib`).
LINKED_TEXT_OPS = {
    "SentencepieceOp",
    "SentencepieceTokenizeOp",
    "SentencepieceTokenizeWithOffsetsOp",
    "TFText>FastSentencepieceTokenize",
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "FastWordpieceTokenizeWithOffsets",
}


@pytest.fixture(scope="module")
def served(exported):
    return exported("classify", "savedmodel")


def nodes_in(path, but=None):
    graph = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    functions = [each for each in graph.library.function if not but or but not in each.signature.name]
    return [*graph.node, *(node for function in functions for node in function.node_def)]


def ops_in(path):
    return {node.op for node in nodes_in(path)}


@pytest.mark.slow
def test_every_op_is_tensorflows_own_or_one_that_the_stock_server_links(exported, tmp_path):
    albert_tf.export_model(wordpiece.saved_bert(tmp_path / "bert", Card("tag", ("O", "B-X"), 48)), tmp_path / "served")
    used = ops_in(tmp_path / "served/1").union(*(ops_in(exported(task, "savedmodel") / "1") for task in FOLDER_TASKS))
    code = (
        "import sys; from tensorflow.python.framework import op_def_registry as ops;"
        "print(*(name for name in sys.argv[1:] if not ops.get(name)))"
    )
    assert set() < set(run_python(code, *used).split()) <= LINKED_TEXT_OPS
    assert not [name for name in used if "PyFunc" in name or name.startswith(("Xla", "_"))]


@pytest.mark.slow
def test_the_c_api_answers_raw_text_in_a_fresh_process(served, trained, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    wheel, program = Path(tf.__file__).parent, tmp_path / "serve_once"
    libraries = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2", f"-L{wheel}", f"-Wl,-rpath,{wheel}"]
    subprocess.run(
        ["cc", Path(__file__).parent / "serve_once.c", f"-I{wheel}/include", *libraries, "-o", program], check=True
    )
    ops = next(Path(tensorflow_text.__file__).parent.rglob("_fast_sentencepiece_tokenizer.so"))
    signature = albert_tf.load(served).engine.signatures["serving_default"]
    names = [signature.inputs["text"].name.split(":")[0], *signature.outputs["scores"].name.split(":")]
    done = subprocess.run([program, ops, served / "1", *names, TEXT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    expected = albert_tf.load(trained("classify")).predict(TEXT)["scores"]
    assert_close(list(map(float, done.stdout.split())), list(expected.values()), 1e-5)


@pytest.mark.slow
def test_an_ids_only_export_needs_tensorflow_alone_and_gets_the_next_version(served, trained, tmp_path):
    shutil.copytree(served, tmp_path, dirs_exist_ok=True)
    assert albert_tf.export_model(trained("classify"), tmp_path, ids_only=True)["out"] == str(tmp_path / "2")
    assert {path.name for path in tmp_path.iterdir()} == {"1", "2", "batching.config"}
    code = (
        "import sys, tensorflow as tf; model = tf.saved_model.load(sys.argv[1]); x = tf.constant([[2, 3]]);"
        "print(float(model.signatures['serving_default'](ids=x, mask=x * 0 + 1, segment_ids=x * 0)['scores'][0, 1]))"
    )
    assert float(run_python(code, tmp_path / "2")) == pytest.approx(
        albert_tf.load(served).predict("")["scores"]["pos"], abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", FOLDER_TASKS)
def test_the_warm_up_requests_run_and_every_output_is_batch_first(exported, task):
    path = exported(task, "savedmodel")
    engine, names = albert_tf.load(path).engine, set()
    for record in tf.data.TFRecordDataset(str(path / "1/assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        assert {len(output) for output in engine.run(request.model_spec.signature_name, inputs).values()} == {4}
        names.add(request.model_spec.signature_name)
    assert names == ({"ids"} if task == "choose" else {"ids", "serving_default"})


def test_the_weights_are_stored_once(served, trained):
    stored = sum(path.stat().st_size for path in (served / "1" / "variables").iterdir())
    assert stored < 1.1 * (trained("classify") / "model.safetensors").stat().st_size


EIGHT_THREADS = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import albert_tf
from tests import toy

engine, texts = albert_tf.load(sys.argv[1]).engine, toy.raw_sentences()

def ask(number):
    return engine.run("serving_default", {"text": [texts[number % 200].encode()]})["scores"][0, 0]

expected = list(map(ask, range(200)))
with ThreadPoolExecutor(8) as threads:
    for _ in range(5):
        np.testing.assert_allclose(list(threads.map(ask, range(2000))), expected * 10, atol=1e-6)
        print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE"))
"""


@pytest.mark.slow
def test_eight_threads_get_the_same_answers_in_flat_memory(served):
    # In a process of its own: in this one, new threads go on touching the pages that earlier tests freed.
    resident = list(map(int, run_python(EIGHT_THREADS, served).split()))
    assert len(resident) == 5 and resident[-1] - resident[1] < 10e6


def test_without_tensorflow_text_the_remedy_is_named(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.text.graph_ops.has_text_ops", lambda: False)
    assert "--ids-only" in cli("export", trained("classify"), "--out", tmp_path / "served", fails=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on PATH")
def test_a_real_server_answers_over_rest_with_batching(served):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        grpc, rest = one.getsockname()[1], other.getsockname()[1]
    flags = [f"--port={grpc}", f"--rest_api_port={rest}", "--model_name=m", f"--model_base_path={served}"]
    flags += ["--enable_batching", f"--batching_parameters_file={served / 'batching.config'}"]

    def post(body):
        with urllib.request.urlopen(f"http://127.0.0.1:{rest}/v1/models/m:predict", json.dumps(body).encode()) as reply:
            return json.load(reply)

    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(60):
                try:
                    post({"instances": [TEXT]})
                    break
                except OSError:
                    time.sleep(1)
            rows, columns = post({"instances": toy.AWKWARD})["predictions"], post({"inputs": toy.AWKWARD})["outputs"]
        finally:
            server.kill()
    expected = [{"label": a["label"], "score": a["score"]} for a in albert_tf.load(served).predict_many(toy.AWKWARD)]
    assert_close(rows, expected, 1e-4)
    assert columns["label"] == [row["label"] for row in rows]


@pytest.mark.slow
def test_the_loader_of_the_pinned_server_runs_every_task(older_tensorflow, exported, tmp_path):
    albert_tf.export_model(wordpiece.saved_bert(tmp_path / "bert", Card("tag", ("O", "B-X"), 48)), tmp_path / "served")
    paths, requests, expected = [*(exported(task, "savedmodel") for task in FOLDER_TASKS), tmp_path / "served"], [], []
    for path in paths:
        predictor = albert_tf.load(path)
        task, examples = predictor.definition, built_in(predictor.definition)[:3]
        inputs = {name: [text.decode() for text in texts] for name, texts in text_inputs(task, examples).items()}
        if task.name == "choose":
            inputs = {name: array.tolist() for name, array in pad_rows(task.rows(examples[0])).items()}
        requests.append([str(path / "1"), inputs])
        outputs = predictor.engine.run("serving_default", inputs)
        expected.append(json.loads(json.dumps({name: x.tolist() for name, x in outputs.items()}, default=bytes.decode)))
    command = [older_tensorflow, ROOT / "tests/peers/in_session_loader.py"]
    done = subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["version"].startswith("2.20.")
    for results in (found["results"], expected):
        for outputs in results:  # these hold floats inside JSON
            outputs |= {name: list(map(json.loads, outputs[name])) for name in outputs.keys() & {"entities", "masks"}}
    assert_close(found["results"], expected, 1e-4)


def test_large_requests_are_split_where_their_answers_can_be_joined(exported, served, tmp_path):
    split = (served / "batching.config").read_text()
    assert "enable_large_batch_splitting { value: true }" in split and "max_batch_size { value: 1024 }" in split
    assert (exported("embed-tokens", "savedmodel") / "batching.config").read_text() == PLAIN_BATCHING
    for before, after in ((PLAIN_BATCHING, split), ("# mine", "# mine")):
        _write_batching(written(tmp_path / "batching.config", before), served / "1")
        assert (tmp_path / "batching.config").read_text() == after


@pytest.mark.parametrize(
    "name", quick_for([name for name in FOLDER_TASKS if DECODERS[name]], ["classify", "embed-tokens"])
)
def test_a_decoder_knows_whether_its_shapes_depend_on_the_texts(exported, name):
    predictor = albert_tf.load(exported(name, "savedmodel"))
    task, shapes = predictor.definition, []
    for text in ("a", "Anna went to Lima, and Boris went to Oslo."):
        outputs = predictor.engine.run("serving_default", text_inputs(task, shaped_for(task, [text])))
        shapes.append({name: output.shape for name, output in outputs.items()})
    assert (shapes[0] != shapes[1]) == DECODERS[name].ragged


def test_no_op_is_tied_to_a_device(served):
    nodes = nodes_in(served / "1", but="_traced_")  # those save and restore, from the file that one constant names
    assert [node.op for node in nodes if node.device] == ["Const"]
