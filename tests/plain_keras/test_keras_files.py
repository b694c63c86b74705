import keras
import numpy as np

import albert_tf
from albert_tf.plain_keras import keras_files
from tests.checks import random_inputs, run_python

LOAD = """
import sys, albert_tf, keras
model = keras.saving.load_model(sys.argv[1])
print(len(model.trainable_weights), float(sum(keras.ops.sum(weight) for weight in model.trainable_weights)))
"""


def test_every_class_of_ours_has_a_stand_in():
    ours = {name for name in keras.saving.get_custom_objects() if name.startswith("albert_tf>")}
    assert ours == {f"albert_tf>{name}" for name in keras_files.CLASSES}
    assert all(issubclass(keras.saving.get_registered_object(name), keras.Layer) for name in ours)


def test_a_model_with_a_frozen_backbone_comes_back_frozen_in_a_fresh_process(trained, tmp_path):
    model = albert_tf.load_keras(trained("classify"))
    model(random_inputs(vocabulary=50))
    model.backbone.trainable = False
    model.save(tmp_path / "frozen.keras")
    count, total = run_python(LOAD, tmp_path / "frozen.keras").split()
    assert int(count) == 2
    np.testing.assert_allclose(float(total), sum(weight.numpy().sum() for weight in model.trainable_weights), atol=1e-4)
