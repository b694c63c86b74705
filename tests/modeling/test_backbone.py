import keras
import numpy as np
import pytest
import tensorflow as tf

import albert_tf
from albert_tf import AlbertBackbone, AlbertConfig, TransformerEncoder
from albert_tf.modeling.layers import gelu_tanh
from albert_tf.schema.card import Card
from tests.checks import micro_config, random_inputs, random_model

VARIANTS = [
    {},
    {"sharing": "attention"},
    {"sharing": "feed-forward", "hidden_act": "relu"},
    {"sharing": "none", "embedding_size": 64},
    {"num_hidden_groups": 2, "inner_group_num": 2},
    {"position_embedding_type": "sinusoidal", "hidden_act": "gelu"},
    {"position_embedding_type": "relative", "max_relative_distance": 3},
    {"head_dim": 8, "num_attention_heads": 3},
]


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_each_variant_counts_its_weights_ignores_padding_and_can_skip_rows(changes):
    backbone, inputs = random_model(**changes).backbone, random_inputs()
    assert sum(np.prod(w.shape) for w in backbone.trainable_weights) == sum(backbone.config.parameter_counts().values())
    full = backbone.encode(inputs).numpy()
    alone = backbone.encode({name: array[1:2, :7] for name, array in inputs.items()})
    np.testing.assert_allclose(alone[0], full[1, :7], atol=1e-4)
    np.testing.assert_allclose(backbone.encode(inputs, positions=1), full[:, :1], atol=1e-4)
    np.testing.assert_allclose(
        backbone.encode(inputs, positions=np.array([[2, 1]] * 3, "int32")), full[:, [2, 1]], atol=1e-4
    )
    swapped = {**inputs, "ids": inputs["ids"][:, [0, 2, 1, *range(3, 12)]]}
    assert np.abs(backbone.encode(swapped)[0, 0] - full[0, 0]).max() > 1e-5  # position matters


def test_more_passes_add_no_weights():
    assert (
        AlbertBackbone(micro_config()).count_params()
        == AlbertBackbone(micro_config(num_hidden_layers=9)).count_params()
    )


def test_hidden_states_and_attention_maps_come_on_request():
    backbone, inputs = random_model().backbone, random_inputs()
    outputs = backbone(inputs, details=True)
    assert len(outputs["hidden_states"]) == 5 and len(outputs["attentions"]) == 4
    maps = np.array(outputs["attentions"])
    np.testing.assert_allclose(maps.sum(-1), 1, atol=1e-5)
    assert maps[:, 1, :, :, 7:].max() == 0
    again = backbone.blocks[0](outputs["hidden_states"][2], inputs["mask"])
    assert isinstance(backbone.blocks[0], TransformerEncoder)
    np.testing.assert_allclose(again, outputs["hidden_states"][3], atol=1e-5)


def test_presets_drop_out_in_the_head_alone():
    assert AlbertConfig.preset("base").classifier_dropout_prob == 0.1
    model, inputs = random_model(Card("classify", ("a", "b"))), random_inputs()
    assert np.array_equal(*(model.backbone(inputs, training=True)["sequence"] for _ in range(2)))
    assert not np.array_equal(*(model(inputs, training=True) for _ in range(2)))


def test_gelu_in_bfloat16_is_the_float32_one_rounded():
    x = tf.cast(np.r_[-1e6, np.linspace(-6, 6, 999), 1e6], tf.bfloat16)
    exact = gelu_tanh(tf.cast(x, tf.float32))
    np.testing.assert_allclose(tf.cast(gelu_tanh(x), tf.float32), exact, rtol=0.015, atol=0.002)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("constant", [False, True])
def test_half_precision_is_finite_on_empty_rows_and_constant_vectors(policy, constant):
    model = random_model(dtype=policy)
    feed = model.backbone.feed_forwards[0]
    feed.widen.bias.assign(np.full(128, 100.0))  # past where gelu's cube overflows float16
    if constant:
        embeddings = model.backbone.embeddings
        for table in (embeddings.words, embeddings.positions, embeddings.segments):
            table.assign(np.ones(table.shape))
    with tf.GradientTape() as tape:
        outputs = model(random_inputs(sizes=(12, 2, 0)))
        loss = sum(tf.reduce_mean(output) for output in outputs.values())
    gradients = tape.gradient(loss, model.trainable_weights)
    assert outputs["mlm"].dtype == tf.float32
    assert all(np.isfinite(tf.convert_to_tensor(x)).all() for x in (*outputs.values(), *gradients))


def test_recomputing_gives_equal_gradients_even_with_dropout():
    model, found = random_model(hidden_dropout_prob=0.2), []
    for model.backbone.recompute in (False, True):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model.forward(random_inputs(), tf.constant([1, 2]))["mlm"] ** 2)
        found.append(tape.gradient(loss, [w.value for w in model.trainable_weights], unconnected_gradients="zero"))
    for plain, recomputed in zip(*found, strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(plain), tf.convert_to_tensor(recomputed), atol=1e-6)


@pytest.mark.slow
def test_the_backbone_trains_inside_a_users_model_and_survives_a_keras_file(tmp_path):
    inputs = {name: keras.Input((12,), dtype="int32", name=name) for name in ("ids", "mask", "segment_ids")}
    model = keras.Model(inputs, keras.layers.Dense(1)(AlbertBackbone(micro_config())(inputs)["pooled"]))
    model.compile(keras.optimizers.Adam(1e-3), "mse")
    losses = model.fit(random_inputs(), np.array([1.0, 0, -1]), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "own.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "own.keras")(random_inputs()), model(random_inputs()))


def test_a_task_model_is_an_ordinary_keras_model(trained, tmp_path, capsys):
    model, inputs = albert_tf.load_keras(trained("classify")), random_inputs(vocabulary=50)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs, np.array([0, 1, 0]), verbose=0)
    model.summary()
    assert "backbone" in capsys.readouterr().out
    model.save(tmp_path / "task.keras")
    again = keras.saving.load_model(tmp_path / "task.keras")
    assert again.card == model.card and np.array_equal(again(inputs), model(inputs))


@pytest.mark.parametrize("changes", [{}, {"num_hidden_groups": 2, "inner_group_num": 2}], ids=str)
def test_weights_go_to_keras_nlp_and_back(changes):
    ours, inputs = random_model(**changes).backbone, random_inputs()
    theirs = albert_tf.to_keras_nlp(ours)
    outputs = theirs({"token_ids": inputs["ids"], "padding_mask": inputs["mask"], "segment_ids": inputs["segment_ids"]})
    np.testing.assert_allclose(outputs["pooled_output"], ours(inputs)["pooled"], atol=1e-4)
    assert np.array_equal(albert_tf.from_keras_nlp(theirs)(inputs)["sequence"], ours(inputs)["sequence"])
    with pytest.raises(albert_tf.AlbertError, match="only the standard"):
        albert_tf.to_keras_nlp(AlbertBackbone(micro_config(sharing="attention")))
