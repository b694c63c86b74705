"""The check of a file that decodes by itself."""

import numpy as np
import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.runtime.text_file import TextFile
from albert_tf.schema.card import Card
from tests.checks import random_model

CARD = Card("tag", ("O", "B-LOC", "I-LOC", "B-PER", "I-PER"), 24, iob2=True)


def export_with_renamed_entities(tokenizer, folder, monkeypatch, lead):
    """Every word opens a place, which leads a person by `lead`; but the file answers with persons."""
    model, decode = random_model(CARD, vocab_size=len(tokenizer)), TextFile.decode
    model.classifier.kernel.assign(model.classifier.kernel.numpy() * 0)
    model.classifier.bias.assign(np.float32([0, 2 + lead, 0, 2, 0]))
    save_folder(model, tokenizer, folder)

    def as_persons(*arguments):
        return {"entities": [entity | {"label": "PER"} for entity in decode(*arguments)["entities"]]}

    monkeypatch.setattr(TextFile, "decode", as_persons)
    return albert_tf.export_model(folder, folder.with_suffix(".tflite"), quantize="none", min_agreement=0)


@pytest.mark.slow
def test_either_of_two_sequences_of_tags_that_tie_is_right(tokenizer, tmp_path, monkeypatch):
    result = export_with_renamed_entities(tokenizer, tmp_path / "tied", monkeypatch, lead=0)
    assert result["agreement"] == 0 and result["drift"] < 1e-5


@pytest.mark.slow
def test_a_sequence_that_is_only_nearly_as_likely_is_refused(tokenizer, tmp_path, monkeypatch):
    with pytest.raises(albert_tf.AlbertError, match="reads the network's outputs wrongly"):
        export_with_renamed_entities(tokenizer, tmp_path / "close", monkeypatch, lead=1e-3)
