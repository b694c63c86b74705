"""The default TFLite file, untouched, in the clients that apps use."""

import shutil
import subprocess

import pytest

import albert_tf
from tests import toy
from tests.checks import ROOT, assert_close

MARKUP = "<img src=x> great"
TEXTS = [*toy.raw_sentences(), MARKUP]


@pytest.fixture(scope="module")
def cases(peer, trained, exported, world):
    albert_tf.compress(trained("classify"), toy.write_task("classify", world), speedup=6, out=world / "thin")
    albert_tf.export_model(world / "thin", world / "thin.tflite")
    files = [(exported(task, "tflite", "int8"), task) for task in ("classify", "embed")]
    return [
        {"path": path, "task": task, "texts": TEXTS} for path, task in (*files, (world / "thin.tflite", "classify"))
    ]


def check(cases, results):
    for case, answers in zip(cases, results, strict=True):
        key = "scores" if case["task"] == "classify" else "embedding"
        expected = [{key: answer[key]} for answer in albert_tf.load(case["path"]).predict_many(TEXTS)]
        assert_close(answers, expected, 1e-3)


def test_mediapipe_in_python_gives_the_answers_of_predict(peer, cases):
    offline = ["unshare", "--map-root-user", "--net"]  # MediaPipe sends usage metrics
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("networking cannot be switched off here")
    check(cases, peer("in_mediapipe.py", cases, offline))


def test_the_example_page_gives_the_answers_of_predict_and_keeps_text_as_text(peer, cases, tmp_path):
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("needs chromium and npm")
    site = shutil.copytree(ROOT / "examples" / "web", tmp_path / "site")
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=site, check=True)
    found = peer("in_browser.py", {"site": site, "cases": cases})
    last = found["results"][0][-1]
    assert MARKUP in last["status"] and last["images"] == 0 and not found["outside"]
    check(cases, found["results"])
