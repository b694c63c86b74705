import pytest

from albert_tf import AlbertConfig, AlbertError


@pytest.mark.parametrize(
    ("preset", "count"),
    [("base", 11_683_584), ("large", 17_683_968), ("xlarge", 58_724_864), ("xxlarge", 222_595_584)],
)
def test_presets_have_the_published_sizes(cli, preset, count):
    assert cli("info", preset)[0]["parameters"] == count


def test_base_without_factorizing_and_sharing_is_bert(cli):
    base, bert = cli("info", "base")[0], cli("info", "bert-base")[0]
    assert bert["parameters"] == 109_482_240 - 522 * 768  # BERT has 30,522 tokens
    assert bert["parameters"] == base["parameters"] + base["saved_by_factorizing"] + base["saved_by_sharing"]


def test_gelu_means_the_tanh_form_only_in_googles_configs():
    assert AlbertConfig.from_json({"hidden_act": "gelu", "net_structure_type": 0}).hidden_act == "gelu_new"
    assert AlbertConfig.from_json({"hidden_act": "gelu", "model_type": "albert"}).hidden_act == "gelu"


@pytest.mark.parametrize(
    "values", [{"hidden_act": "swish"}, {"hidden_size": -1}, {"model_type": "roberta"}, {"tie_word_embeddings": False}]
)
def test_an_unknown_value_is_named(values):
    with pytest.raises(AlbertError, match=next(iter(values))):
        AlbertConfig.from_json(values)


def test_an_unknown_key_is_named(capsys):
    AlbertConfig.from_json({"rope_theta": 1})
    assert "rope_theta" in capsys.readouterr().err


@pytest.mark.parametrize("change", [{"sharing": "attention"}, {"head_dim": 8}, {"position_embedding_type": "relative"}])
def test_an_architecture_that_transformers_lacks_gets_its_own_type(change):
    config = AlbertConfig.preset("tiny", **change)
    assert config.to_json()["model_type"] == "albert_tf"
    assert AlbertConfig.from_json(config.to_json()) == config
