"""The default TFLite file, untouched, in the clients that apps use."""

import shutil
import subprocess

import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from tests import toy, wordpiece
from tests.checks import assert_close, random_model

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
    said = albert_tf.export_model(folder, path, quantize="none", ids_only=True)["mediapipe_differs"]
    assert "accents, capitals outside ASCII, or unusual spaces" in said
    alike = [*(text for text in TEXTS if text.isascii()), "Filming, 1,250! 東京。 😀", "it's a [SEP]\tb\nc"]
    unlike = ["a naïve film", "a Σ film", "a\xa0film", "a fi\u200blm"]
    (answers,) = peer("in_mediapipe.py", [{"path": path, "task": "classify", "texts": alike + unlike}], offline)
    expected = albert_tf.load(path).predict_many(alike + unlike)
    same = [abs(one["scores"]["a"] - other["scores"]["a"]) < 1e-5 for one, other in zip(answers, expected, strict=True)]
    assert same == [True] * len(alike) + [False] * len(unlike)


def test_mediapipe_gives_the_gated_scores(peer, offline, tokenizer, tmp_path):
    model = random_model(Card("classify", ("a", "b", "c"), 48, off_topic=True), vocab_size=len(tokenizer))
    save_folder(model, tokenizer, tmp_path / "model")
    albert_tf.export_model(tmp_path / "model", path := tmp_path / "m.tflite", quantize="none")
    texts = toy.raw_sentences()[:20]
    ours = [answer["scores"] for answer in albert_tf.load(tmp_path / "model").predict_many(texts)]
    assert max(sum(scores.values()) for scores in ours) < 0.99
    (theirs,) = peer("in_mediapipe.py", [{"path": path, "task": "classify", "texts": texts}], offline)
    assert_close([answer["scores"] for answer in theirs], ours, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"length": 4096, "window": 16, "head_pooling": "mean"}, {"exit_threshold": 0.8}])
def test_mediapipe_reads_windows_and_takes_exits(peer, offline, tokenizer, tmp_path, changes):
    card = Card("classify", ("a", "b"), **{"length": 48, **changes})
    save_folder(random_model(card, vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    albert_tf.export_model(tmp_path / "model", tmp_path / "model.tflite", quantize="none")
    texts = [*toy.raw_sentences()[:12], " ".join(toy.raw_sentences()[: 60 if card.window else 1])]
    cases = [{"path": tmp_path / "model.tflite", "task": "classify", "texts": texts}]
    (theirs,) = peer("in_mediapipe.py", cases, offline)
    ours = [answer["scores"] for answer in albert_tf.load(tmp_path / "model").predict_many(texts)]
    assert_close([answer["scores"] for answer in theirs], ours, 1e-4)
