import numpy as np
import tensorflow as tf
from albert_tf.export.quantizing.rounding import is_int4
from hypothesis import given, settings
from hypothesis import strategies as st

from albert_tf.modeling import int4
from albert_tf.schema.card import Card
from tests.checks import random_inputs, random_model


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 200))
def test_rounding_gives_the_steps_that_export_keeps_and_passes_the_gradient_on(seed, rows):
    weights = tf.constant(np.random.default_rng(seed).standard_t(4, (rows, 6)), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(weights)
        rounded = int4.rounded(weights, 0)
    assert is_int4(rounded.numpy()) and (tape.gradient(rounded, weights).numpy() == 1).all()
    assert rows < 20 or not is_int4(weights.numpy())


def test_a_model_answers_the_same_once_it_keeps_the_weights_that_it_trained_with():
    model, inputs = random_model(Card("classify", ("a", "b"))), random_inputs()
    before = model(inputs)
    int4.train_in_int4(model.backbone)
    in_training = model(inputs)
    int4.keep_int4(model.backbone)
    np.testing.assert_allclose(model(inputs), in_training, atol=1e-4)
    assert np.abs(before - in_training).max() > 1e-3
