"""Comparisons and small models that several tests share."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

from albert_tf import AlbertConfig
from albert_tf.data.dataset import step_dataset
from albert_tf.modeling.heads import new_model
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import as_source
from albert_tf.tasks import PRETRAINED, TASKS, TRAINABLE
from albert_tf.text.tokenizer import SpecialIds
from tests import toy

ROOT = Path(__file__).parent.parent
TRAIN = [sys.executable, str(ROOT / "train.py")]


def assert_close(found, expected, tolerance):
    """Nested predictions: equal but for their floats."""
    if isinstance(expected, dict):
        assert found.keys() >= expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], tolerance)
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other, tolerance)
    else:
        assert found == (pytest.approx(expected, tolerance, tolerance) if isinstance(expected, float) else expected)


def weight_gap(one, other):
    ours, theirs = (load_file(Path(folder) / "model.safetensors") for folder in (one, other))
    assert ours.keys() == theirs.keys()
    return max(np.abs(ours[name] - theirs[name]).max() for name in ours)


def micro_config(**changes):
    return AlbertConfig(**{**toy.MICRO, "vocab_size": 100, "num_hidden_layers": 4, **changes})


def random_model(card=None, dtype="float32", **changes):
    """With weights that are large enough for every part to matter."""
    model = new_model(micro_config(**changes), card or Card(heads=("mlm", "sop"), length=64), dtype)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(
            keras.ops.convert_to_numpy(weight) * 0 + random.normal(weight.name == "gamma", 0.15, weight.shape)
        )
    return model


def random_inputs(sizes=(12, 7, 3), length=12, vocabulary=100):
    mask = (np.arange(length) < np.array(sizes)[:, None]).astype(np.int32)
    ids = np.random.default_rng(1).integers(5, vocabulary, mask.shape, np.int32) * mask
    return {"ids": ids, "mask": mask, "segment_ids": mask * (np.arange(length, dtype=np.int32) > 4)}


def run_python(code, *arguments, **options):
    """The output of code in a fresh process."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


FOLDER_TASKS = [task.name for task in TRAINABLE + PRETRAINED]  # those that a model folder can have
SPECIAL = SpecialIds(pad=0, unk=1, cls=2, sep=3, mask=4)


def quick_for(tasks, quick=("classify", "tag")):
    """As parameters. Each trained model takes a quarter of a minute, so the quick tests have only a few."""
    return [pytest.param(task, marks=() if task in quick else pytest.mark.slow) for task in tasks]


def read_file(path, task="classify", tokenizer=None, **columns):
    """The examples that `finetune` would train on."""
    return TASKS[task](tokenizer, Card()).reader.read_labelled(as_source(path), Columns(columns), check=False)


def texts_and_targets(path, task="classify", **columns):
    return [(example.text, example.target) for example in read_file(path, task, **columns)]


def written(path, content):
    """`content` is bytes, text, or what JSON can hold."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, bytes | str) else json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def batch_at(batches, step, part=0, parts=1):
    return next(step_dataset(batches, step, step + 1, range(part, part + 1), parts).as_numpy_iterator())


def dataset_ops(dataset):
    graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    return {node.op for nodes in (graph.node, *(each.node_def for each in graph.library.function)) for node in nodes}
