import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from albert_tf.storage.folder import BY_TOKEN
from albert_tf.text import vocabulary
from tests.checks import edit_json, written


@pytest.fixture
def copy(pretrained, tmp_path):
    return shutil.copytree(pretrained, tmp_path / "copy")


def test_cut_off_weights_are_named(cli, copy):
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:5000])
    assert "model.safetensors: cut off" in cli("predict", copy, "[MASK]", fails=True)


def test_a_missing_tensor_is_named(cli, copy):
    tensors = load_file(copy / "model.safetensors")
    del tensors["albert.embeddings.LayerNorm.bias"]
    save_file(tensors, copy / "model.safetensors")
    assert "missing: albert.embeddings.LayerNorm.bias" in cli("predict", copy, "[MASK]", fails=True)


def test_a_misshapen_tensor_is_named(cli, copy):
    edit_json(copy / "config.json", intermediate_size=96)
    assert "ffn.weight has the shape (128, 64)" in cli("predict", copy, "[MASK]", fails=True)


def test_a_wrong_vocabulary_is_refused(cli, copy):
    (copy / "spiece.model").write_bytes(vocabulary.train(["one two", "two three"], 20, False, False))
    assert "another model's vocabulary" in cli("predict", copy, "[MASK]", fails=True)
    (copy / "spiece.model").write_text("[PAD]\n[UNK]\n")
    assert "spiece.model: not a SentencePiece model" in cli("predict", copy, "[MASK]", fails=True)


def test_a_later_format_asks_for_an_upgrade(cli, copy):
    edit_json(copy / "albert_tf.json", format_version=99)
    assert "upgrade albert-tf" in cli("info", copy, fails=True)


def test_a_missing_model_is_named(cli):
    assert cli("predict", "runs/absent", "x", fails=True) == "Error: runs/absent: no such file or folder"


def test_a_foreign_folder_opens_with_sharded_weights_and_with_spare_embedding_rows(cli, pretrained, copy):
    tensors = load_file(copy / "model.safetensors")
    size = len(tensors["predictions.bias"])
    for name in BY_TOKEN:
        tensors[name] = np.concatenate([tensors[name], 9 + tensors[name][:2]])
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in tensors if shards[name] == shard}, copy / shard)
    written(copy / "model.safetensors.index.json", {"weight_map": shards})
    edit_json(copy / "config.json", vocab_size=size + 2)
    for name in ("model.safetensors", "albert_tf.json"):
        (copy / name).unlink()
    assert cli("predict", copy, "Anna [MASK]") == cli("predict", pretrained, "Anna [MASK]")
