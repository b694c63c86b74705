"""What sentence-transformers, SetFit and E5 say about how a checkpoint reads text."""

import shutil

import numpy as np
import pytest
from albert_tf.export.serving.savedmodel import predict_text

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.features import Example
from tests import toy, wordpiece
from tests.checks import assert_close, edit_json, written

PROMPTS = {"prompts": {"document": "song: ", "query": "book: ", "none": ""}, "default_prompt_name": "query"}


def modules(*kinds):
    return [{"type": f"sentence_transformers.models.{kind}", "path": f"{n}_{kind}"} for n, kind in enumerate(kinds)]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A cased sentence encoder with no setting of its own."""
    folder = tmp_path_factory.mktemp("encoder")
    wordpiece.saved_bert(folder, Card("embed", length=48), normalisation=wordpiece.CASED)
    (folder / "albert_tf.json").unlink()
    written(folder / "modules.json", modules("Transformer", "Pooling"))
    written(folder / "1_Pooling/config.json", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    return folder


@pytest.fixture
def encoder(plain, tmp_path):
    def copy(files, name="copy"):
        folder = shutil.copytree(plain, tmp_path / name)
        for file, content in files.items():
            written(folder / file, content)
        return folder

    return copy


def vectors(model, *texts):
    return np.array([answer["embedding"] for answer in albert_tf.load(model, "embed").predict_many(texts)])


def ids(model, text):
    folder = ModelFolder.open(model)
    return folder.choose_task(None)(folder.tokenizer(), folder.card).rows(Example(text))[0].ids


def test_the_default_prompt_and_e5s_prefix_go_before_a_text_that_has_none(plain, encoder):
    prompted, e5 = encoder({"config_sentence_transformers.json": PROMPTS}), encoder({}, "e5-small-v2")
    assert ids(prompted, "a film") == ids(prompted, "book: a film") == ids(plain, "book: a film")
    assert ids(prompted, "song: a film") == ids(plain, "song: a film")
    assert ids(e5, "a film") == ids(plain, "query: a film") and ids(e5, "passage: a") == ids(plain, "passage: a")
    written(e5 / "albert_tf.json", {"format_version": 1, "task": "embed", "length": 48})  # as earlier releases wrote it
    assert ids(e5, "a film") == ids(plain, "a film")


def test_do_lower_case_is_applied_and_leaves_accents(plain, encoder):
    lowered = encoder({"sentence_bert_config.json": {"max_seq_length": 32, "do_lower_case": True}})
    assert ids(lowered, "Anna É") == ids(plain, "anna é") != ids(plain, "Anna É")


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode_mean_sqrt_len_tokens": True}, {"pooling_mode": "mean_sqrt_len_tokens"}]
)
def test_mean_sqrt_len_divides_the_sum_by_the_root(plain, encoder, pooling):
    found = vectors(encoder({"1_Pooling/config.json": pooling}), "great film")
    np.testing.assert_allclose(found, vectors(plain, "great film") * 2, atol=1e-5)  # of four tokens


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"modules.json": modules("Transformer", "Pooling", "Dense")}, "its Dense module is not read"),
        ({"1_Pooling/config.json": {"pooling_mode": ["mean", "max"]}}, "its pooling is mean+max"),
        ({"config_sentence_transformers.json": {"truncate_dim": 8}}, "its truncate_dim is not applied"),
        ({"model_head.pkl": b"x"}, "SetFit model, whose head"),
        (
            {
                "config_sentence_transformers.json": PROMPTS,
                "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False},
            },
            "leaves out the prompt",
        ),
    ],
)
def test_a_folder_that_is_not_read_whole_gives_no_answer_but_is_a_start(cli, encoder, files, said):
    folder = encoder(files)
    assert said in cli("predict", folder, "a film", fails=True)
    assert albert_tf.new_task_model(folder, "classify", ["a", "b"], length=16).card.labels == ("a", "b")


def test_a_cross_encoder_takes_pairs_however_it_is_marked(tmp_path):
    def copy(name):
        folder = shutil.copytree(scorer, tmp_path / name)
        (folder / "albert_tf.json").unlink()
        return folder

    scorer = wordpiece.saved_bert(tmp_path / "scorer", Card("regress", length=48))
    written(copy("a") / "modules.json", modules("Transformer"))
    edit_json(copy("b") / "config.json", sbert_ce_default_activation_function="torch.nn.modules.linear.Identity")
    edit_json(copy("c") / "config.json", sentence_transformers={"activation_fn": "torch.nn.Sigmoid"})
    for folder in (tmp_path / "a", tmp_path / "b", tmp_path / "c", copy("my-reranker")):
        assert (ModelFolder.open(folder).card.task, ModelFolder.open(folder).card.pair) == ("regress", True)
    assert not ModelFolder.open(copy("d")).card.pair


@pytest.mark.slow
def test_the_settings_hold_in_fine_tuning_and_in_every_export(plain, encoder, tmp_path):
    start = encoder(
        {"config_sentence_transformers.json": PROMPTS, "sentence_bert_config.json": {"do_lower_case": True}}
    )
    model, expected = tmp_path / "tuned", ids(plain, "book: anna")
    albert_tf.finetune(toy.write_task("classify", tmp_path, 30), start=start, out=model, epochs=1, length=48)
    assert ids(model, "Anna") == expected == albert_tf.TextEncoder(start)(["Anna"])["ids"][0].numpy().tolist()
    assert albert_tf.new_task_model(start, "regress", length=16).card.prefixes == ("book: ", "song: ")
    assert "MediaPipe" not in str(albert_tf.export_model(model, tmp_path / "m.tflite", quantize="none")["clients"])
    albert_tf.export_model(model, tmp_path / "served")
    served, texts = albert_tf.load(tmp_path / "served"), ["Anna saw", "song: Anna", "book", ""]
    answers = list(albert_tf.load(model).predict_many(texts))
    assert_close(predict_text(served.engine, served.definition, list(map(Example, texts))), answers, 1e-5)
    assert_close(list(albert_tf.load(tmp_path / "m.tflite").predict_many(texts)), answers, 1e-5)
