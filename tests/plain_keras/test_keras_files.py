import numpy as np
import pytest

import albert_tf
from tests.checks import random_inputs, run_python

LOAD = """
import sys, albert_tf.plain_keras, keras
model = keras.saving.load_model(sys.argv[1])
print(len(model.trainable_weights), float(sum(keras.ops.sum(weight) for weight in model.trainable_weights)))
"""


@pytest.mark.slow
def test_a_model_with_a_frozen_backbone_comes_back_frozen_in_a_fresh_process(trained, tmp_path):
    model = albert_tf.load_keras(trained("classify"))
    model(random_inputs(vocabulary=50))
    model.backbone.trainable = False
    model.save(tmp_path / "frozen.keras")
    count, total = run_python(LOAD, tmp_path / "frozen.keras").split()
    assert int(count) == 2
    np.testing.assert_allclose(float(total), sum(weight.numpy().sum() for weight in model.trainable_weights), atol=1e-4)
