"""The default TFLite file, untouched, in the clients that apps use."""

import shutil
import subprocess

import numpy as np
import pytest

import albert_tf
from albert_tf.card import Card
from albert_tf.tasks.features import Example, pad_rows
from tests import toy, wordpiece
from tests.checks import ROOT, assert_close

MARKUP = "<img src=x> great"
LONG = "Anna saw a great film. " * 1000  # 5,000 words
TEXTS = [*toy.raw_sentences(), LONG, MARKUP]


@pytest.fixture(scope="module")
def cases(peer, trained, exported, world):
    albert_tf.compress(
        trained("classify"), toy.write_task("classify", world), speedup=6, epochs=2.5, out=world / "thin"
    )
    albert_tf.export_model(world / "thin", world / "thin.tflite")
    files = [(exported(task, "tflite", "int8"), task) for task in ("classify", "embed", "multilabel")]
    files.append((exported("classify", "tflite", "int4"), "classify"))
    return [
        {"path": path, "task": "embed" if task == "embed" else "classify", "texts": TEXTS}
        for path, task in (*files, (world / "thin.tflite", "classify"))
    ]


def check(cases, results):
    for case, answers in zip(cases, results, strict=True):
        key = "scores" if case["task"] == "classify" else "embedding"
        expected = [{key: answer[key]} for answer in albert_tf.load(case["path"]).predict_many(TEXTS)]
        assert_close(answers, expected, 1e-3)


@pytest.fixture
def offline():
    prefix = ["unshare", "--map-root-user", "--net"]  # MediaPipe sends usage metrics
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("networking cannot be switched off here")
    return prefix


def test_mediapipe_in_python_gives_the_answers_of_predict(peer, cases, offline):
    check(cases, peer("in_mediapipe.py", cases, offline))


def test_mediapipe_reads_wordpiece_as_we_do_but_for_the_text_that_export_names(peer, offline, tmp_path):
    folder, path = wordpiece.saved_bert(tmp_path / "bert", Card("classify", ("a", "b"), 48)), tmp_path / "m.tflite"
    said = albert_tf.export_model(folder, path, quantize="none")["mediapipe_differs"]
    assert "accents, capitals outside ASCII, or unusual spaces" in said
    alike = [*(text for text in TEXTS if text.isascii()), "Filming, 1,250! 東京。 😀", "it's a [SEP]\tb\nc"]
    unlike = ["a naïve film", "a Σ film", "a\xa0film", "a fi\u200blm"]
    (answers,) = peer("in_mediapipe.py", [{"path": path, "task": "classify", "texts": alike + unlike}], offline)
    expected = albert_tf.load(path).predict_many(alike + unlike)
    same = [abs(one["scores"]["a"] - other["scores"]["a"]) < 1e-5 for one, other in zip(answers, expected, strict=True)]
    assert same == [True] * len(alike) + [False] * len(unlike)


def test_the_example_page_gives_the_answers_of_predict_and_keeps_text_as_text(peer, cases, exported, world, tmp_path):
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("needs chromium and npm")
    site = shutil.copytree(ROOT / "examples" / "web", tmp_path / "site")
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=site, check=True)
    # WebAssembly now and then rounds an int8 activation the other way, which moves a score that is far from 0 and 1.
    in_float32 = {exported("multilabel", "tflite", "int8"): exported("multilabel", "tflite")}
    albert_tf.export_model(world / "thin", tmp_path / "thin.tflite", quantize="none")
    in_float32[world / "thin.tflite"] = tmp_path / "thin.tflite"
    cases = [case | {"path": in_float32.get(case["path"], case["path"])} for case in cases]
    found = peer("in_browser.py", {"site": site, "cases": cases})
    last = found["results"][0][-1]
    assert MARKUP in last["status"] and last["images"] == 0 and not found["outside"]
    check(cases, found["results"])


def test_litert_js_gives_the_outputs_of_litert(peer, exported, tmp_path):
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("needs chromium and npm")
    npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", tmp_path, "@litertjs/core@2.5.3"]
    subprocess.run(npm, check=True)
    cases, expected = [], []
    for task, quantize in (("classify", "int8"), ("tag", "none"), ("classify", "int4")):
        predictor = albert_tf.load(path := exported(task, "tflite", quantize))
        rows = [predictor.definition.rows(Example(text))[0] for text in ("a dull film", LONG, "")]
        inputs = [pad_rows([row], predictor.engine.length) for row in rows]
        cases.append({"path": path, "rows": [{name: x.tolist() for name, x in row.items()} for row in inputs]})
        expected.append([{name: np.ravel(x).tolist() for name, x in predictor.engine(row).items()} for row in inputs])
    assert_close(peer("in_litert_js.py", {"site": tmp_path, "cases": cases}), expected, 1e-3)
