import keras
import numpy as np
import pytest

from albert_tf.training.optimizers import AlbertOptimizer, WarmupDecay


def test_the_rate_rises_and_then_falls_to_nothing():
    rates = [float(WarmupDecay(1.0, 2, 6)(step)) for step in range(7)]
    assert rates == pytest.approx([0.5, 1, 1, 0.75, 0.5, 0.25, 0])


def test_lamb_scales_matrices_to_their_norm_and_leaves_vectors_undecayed():
    matrix, vector = keras.Variable([[3.0, 4.0]]), keras.Variable([3.0])
    AlbertOptimizer(0.1, lamb=True).apply([np.float32([[1, -1]]), np.float32([1])], [matrix, vector])
    adam = 0.1 / 0.001**0.5  # with no bias correction
    update = np.array([adam + 0.03, -adam + 0.04])
    np.testing.assert_allclose(matrix.numpy()[0], [3, 4] - 0.1 * 5 * update / np.linalg.norm(update), rtol=1e-4)
    np.testing.assert_allclose(vector.numpy(), 3 - 0.1 * adam, rtol=1e-4)


def test_adamw_follows_keras():
    ours, theirs = (keras.Variable([[1.0, -2.0]]) for _ in range(2))
    optimizers = AlbertOptimizer(0.01), keras.optimizers.AdamW(0.01, weight_decay=0.01, epsilon=1e-8)
    for gradient in np.random.default_rng(0).normal(size=(5, 1, 2)).astype("float32"):
        for optimizer, variable in zip(optimizers, (ours, theirs), strict=True):
            optimizer.apply([gradient], [variable])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


def test_muon_steps_as_far_in_a_weak_direction_as_in_a_strong_one_and_leaves_the_rest_to_adam():
    left, right = (np.linalg.qr(np.random.default_rng(0).normal(size=(rows, 4)))[0] for rows in (16, 4))
    gradient = np.float32(left * [10, 3, 1, 0.1] @ right)
    matrix, other = (keras.Variable(np.zeros((16, 4), np.float32)) for _ in range(2))
    AlbertOptimizer(1.0, muon=[matrix]).apply([gradient, gradient], [matrix, other])
    steps = -left.T @ matrix.numpy() @ right.T / (0.3 * 16**0.5)
    np.testing.assert_allclose(steps, np.eye(4), atol=0.35)
    np.testing.assert_allclose(other.numpy(), -np.sign(gradient), atol=1e-3)
