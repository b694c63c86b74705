"""Exported files on LiteRT's ARM kernels, under QEMU."""

import os
from pathlib import Path

import numpy as np
import pytest
from albert_tf.export.tflite.text_form import TEXT_OUTPUTS

import albert_tf
from benchmarks.arm import CPUS, outputs, outputs_on_arm
from tests import toy
from tests.checks import FOLDER_TASKS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("ARM_ROOT"), reason="ARM_ROOT names no ARM Python (docs/development.md)"),
]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    ("task", "quantize", "options", "tolerance"),
    [
        ("tag", "none", {"ids_only": True}, 1e-4),
        ("classify", "int8", {}, 0.02),
        ("classify", "int8", {"padded": True}, 0.02),
        ("classify", "int4", {}, 0.02),
    ],
)
def test_arm_gives_the_outputs_of_this_machine(exported, cpu, task, quantize, options, tolerance):
    path = str(exported(task, "tflite", quantize, **options))
    definition = albert_tf.load(path).definition
    rows = [definition.row(definition.encode(text)).ids for text in toy.raw_sentences()[:30]]
    here = np.array(outputs(path, rows))
    assert np.ptp(here, axis=0).max() > 0.5
    np.testing.assert_allclose(outputs_on_arm(Path(os.environ["ARM_ROOT"]), cpu, path, rows), here, atol=tolerance)


@pytest.mark.parametrize(
    ("task", "quantize"),
    [*((task, "none") for task in FOLDER_TASKS if TEXT_OUTPUTS[task]), ("classify", "int8"), ("classify", "int4")],
)
def test_arm_reads_text_as_this_machine_does(exported, task, quantize):
    path = str(exported(task, "tflite", quantize, text=True))
    texts = [f"[MASK] {text}" for text in (*toy.raw_sentences()[:8], " ".join(toy.raw_sentences()[:12]))] + [""]
    there = outputs_on_arm(Path(os.environ["ARM_ROOT"]), "cortex-a76", path, texts)
    np.testing.assert_allclose(there, outputs(path, texts), atol=1e-3 if quantize == "none" else 0.02)
