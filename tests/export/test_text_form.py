import json
import zipfile

import numpy as np
import pytest
from albert_tf.export.check.text_check import is_same
from albert_tf.export.tflite.text_form import TEXT_OUTPUTS

import albert_tf
from albert_tf.runtime.predictor import _example
from tests import toy
from tests.checks import FOLDER_TASKS, quick_for

TASKS = [task for task in FOLDER_TASKS if TEXT_OUTPUTS[task]]
TEXTS = [
    "Anna saw a great film.",
    "  Café 🙂 in Zürich,\t東京!  ",
    "",
    "\u200b",
    " ".join(toy.raw_sentences()[:40]),
]


@pytest.mark.parametrize("task", quick_for(TASKS, ["intent"]))
def test_the_text_form_gives_the_models_answers(exported, any_model, task):
    path, model = exported(task, "tflite", text=True), albert_tf.load(any_model(task), task)
    file, inputs = albert_tf.load(path), toy.inputs_for(task, TEXTS)
    for given, found, expected in zip(inputs, file.predict_many(inputs), model.predict_many(inputs), strict=True):
        assert is_same(found, expected), given
        example = _example(given, 1)
        flags = [int(outputs["truncated"][0]) for outputs in file.engine.outputs(example)]
        assert max(flags) == any(row.truncated for row in model.definition.rows(example))

    engine, rng = file.engine.engine, np.random.default_rng(0)
    shapes = {name: tuple(each["shape_signature"]) for name, each in engine.runner.get_output_details().items()}
    assert not any(name.startswith("row_") for name in shapes)
    for size in (0, 1, 2, 3, 40, 300):  # bytes that are no text
        data = np.zeros((1, file.engine.max_bytes), np.uint8)
        data[0, :size] = rng.choice([0x80, 0xC3, 0xE2, 0xF0, 0xFF, 0x9F, 0x20, 0x61, 0], size)
        outputs = engine(dict.fromkeys(engine.runner.get_input_details(), data))
        assert {name: x.shape for name, x in outputs.items()} == shapes
        assert all(np.isfinite(x).all() for x in outputs.values())
    assert all("outputs" in sample for sample in json.loads(zipfile.ZipFile(path).read("samples.json")))
