import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.tasks.regress import log_shift_for
from tests import toy


@given(st.integers(0, 99))
def test_prices_and_counts_are_learnt_as_logarithms_and_ratings_and_signed_values_are_not(seed):
    rng = np.random.default_rng(seed)
    prices = rng.lognormal(4, 2, 300)
    assert log_shift_for(prices) == 0 and log_shift_for(np.append(np.floor(prices / 5), [0, 1])) == 1
    assert log_shift_for(rng.integers(1, 6, 300).astype(float)) is None and log_shift_for(prices - 50) is None


def test_errors_are_in_the_users_units_beside_a_constants():
    examples = [Example("", target=value) for value in (10, 20, 1000)]
    scores = TASKS["regress"](None, Card("regress")).scorer.score(examples, [{"value": x} for x in (11, 25, 700)])
    names = "mean_error", "median_error", "constant_mean_error", "constant_median_error"
    assert [scores[name] for name in names] == [102, 5, 330, 10]


@pytest.mark.slow
def test_skewed_prices_come_back_in_their_units_from_every_export(pretrained, tmp_path):
    rng, prices = random.Random(0), dict(zip(toy.THINGS, (2, 5, 20, 90, 700, 30_000), strict=True))
    rows = [
        (f"{name} saw a {word} {thing}.", price * rng.uniform(0.9, 1.1))
        for name in toy.NAMES
        for word in toy.GOOD + toy.BAD
        for thing, price in prices.items()
    ]
    result = albert_tf.finetune(
        rows, task="regress", start=pretrained, out=tmp_path / "run", **toy.TUNING | {"epochs": 25}
    )
    assert result["median_error"] < result["constant_median_error"] / 4
    exports = [albert_tf.export_model(tmp_path / "run", tmp_path / x)["out"] for x in ("a.tflite", "a.onnx", "served")]
    for model in map(albert_tf.load, [tmp_path / "run", *exports]):
        for thing, price in prices.items():
            assert price / 2 < model.predict(f"Boris saw a lovely {thing}.")["value"] < 2 * price
    assert '"model_type": "albert_tf"' in (tmp_path / "run/config.json").read_text()  # transformers would give logs
