"""Texts that are longer than the encoder reads at once."""

import json

import numpy as np
import pytest
from albert_tf.export.check.text_check import is_same
from albert_tf.export.serving.savedmodel import predict_text

import albert_tf
from albert_tf.fitting import long_text
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example, make_row, pad_rows
from tests import toy
from tests.checks import SPECIAL, random_model

CARD = Card("classify", ("a", "b"), 100, head_pooling="mean", window=12)


def test_each_token_has_the_state_that_its_own_window_gives_it():
    model, rng = random_model(CARD), np.random.default_rng(0)
    texts = [rng.integers(5, 100, size).tolist() for size in (0, 3, 10, 11, 20, 27)]
    rows = [make_row(SPECIAL, text, None, 100) for text in texts]
    together = model.backbone.encode(pad_rows(rows)).numpy()
    for text, row, found in zip(texts, rows, together, strict=True):
        windows = [make_row(SPECIAL, text[first : first + 10], None, 12) for first in range(0, len(text) or 1, 10)]
        states = model.backbone.encode_at_once(pad_rows(windows), None).numpy()
        inner = [state[1 : len(window.ids) - 1] for state, window in zip(states, windows, strict=True)]
        expected = np.concatenate([states[0, :1], *inner, states[-1, len(windows[-1].ids) - 1][None]])
        np.testing.assert_allclose(found[: len(row.ids)], expected, atol=1e-4)


def test_the_rows_lengths_decide_and_the_parts_cover_the_text(tokenizer):
    task, sentences = TASKS["classify"](tokenizer, Card("classify", ("a", "b"), 32)), toy.raw_sentences()
    short, long = [Example("Anna")] * 20, [Example(" ".join(sentences[n : n + 12])) for n in range(3)]
    assert long_text.reading_in_windows(task, short + long[:1]) is task
    windowed = long_text.reading_in_windows(task, short + long)
    assert (windowed.card.window, windowed.length) == (32, long_text.MOST_TOKENS)
    for example in long:
        parts = long_text.parts(windowed, example)
        assert "".join(part.text for part in parts) == example.text
        assert not any(task.rows(part)[0].truncated for part in parts)
    excerpts = long_text.excerpts(windowed, long[:1], 0, copies=8)
    assert len({each.text for each in excerpts}) > 3 and max(len(task.encode(each.text)) for each in excerpts) <= 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"), [("a.tflite", {}), ("b.tflite", {"text": True}), ("c.onnx", {}), ("served", {})]
)
def test_every_export_reads_the_whole_text_as_the_model_does(tokenizer, tmp_path, name, options):
    save_folder(random_model(CARD, vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    albert_tf.export_model(tmp_path / "model", tmp_path / name, quantize="none", **options)
    texts = ["", "Anna", *(" ".join(toy.raw_sentences()[:count]) for count in (1, 2, 3, 30))]
    expected, file = list(albert_tf.load(tmp_path / "model").predict_many(texts)), albert_tf.load(tmp_path / name)
    assert is_same(list(file.predict_many(texts)), expected)
    if name == "served":
        found = predict_text(file.engine, file.definition, list(map(Example, texts)))
        assert is_same([each["scores"] for each in found], [each["scores"] for each in expected])


@pytest.mark.slow
def test_a_label_that_only_the_end_of_a_text_shows_is_learnt(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr(TASKS["classify"], "default_length", 24)
    rng = np.random.default_rng(0)

    def rows(count):
        opening = (" ".join(rng.choice(toy.NAMES, 30)) for _ in range(count))
        return [(text + f" {toy.CITIES[n % 2]}" * 6, "ab"[n % 2]) for n, text in enumerate(opening)]

    result = albert_tf.finetune(rows(100), start=pretrained, out=tmp_path / "run")
    assert json.loads((tmp_path / "run" / "albert_tf.json").read_text())["window"] == 24 and result["learnt"]
    assert albert_tf.load(tmp_path / "run").evaluate(rows(50))["accuracy"] > 0.9
