"""The factorized embedding, and the backbone that runs one block many times."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.src.backend import set_keras_mask

from albert_tf.core.disk import StrPath
from albert_tf.modeling import int4
from albert_tf.modeling.keras_model import (
    TextModel,
    freeze,
    frozen_layers,
    is_text,
    named_inputs,
    real_tokens,
    whole_inputs,
)
from albert_tf.modeling.layers import (
    Attention,
    BaseLayer,
    FeedForward,
    Function,
    Linear,
    Norm,
    Tensor,
    TransformerEncoder,
    as_config,
    cast_once,
    dropout,
    lookup,
    offset_seed,
    padding_bias,
    take_rows,
)
from albert_tf.modeling.vocabulary import Vocabulary
from albert_tf.modeling.weight_names import assign_backbone
from albert_tf.modeling.windows import encode_in_windows
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import WEIGHTS

Inputs = dict[str, Tensor]  # int32 [batch, length]: "ids", "mask", "segment_ids"
POOLER_ACTIVATIONS = {"tanh": ops.tanh, "relu": ops.relu}
TEXT_LENGTH = 128
SAVED_STATE = ("frozen", "vocabulary")
DROPOUT_SITES = 4  # the number of seeds that one layer may use


def sinusoids(length: int, frequencies: np.ndarray) -> np.ndarray:
    """Returns [length, 2 * len(frequencies)], in which sines and cosines alternate."""
    angles = np.arange(length)[:, None] * frequencies
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(length, -1).astype("float32")


class Embeddings(BaseLayer):
    """Word, position and segment vectors, summed and normalised at width E."""

    def __init__(self, config: AlbertConfig) -> None:
        super().__init__(config, name="embeddings")
        width, kind = config.embedding_size, config.position_embedding_type
        self.words = self.new("words", (config.vocab_size, width))
        if config.has_segments:
            self.segments = self.new("segments", (config.type_vocab_size, width))
        if kind == "absolute":
            self.positions = self.new("positions", (config.max_position_embeddings, width))
        elif kind == "relative":
            shape = (2 * config.max_relative_distance + 1, config.num_attention_heads)
            self.distances = self.new("distances", shape, "zeros")
        self.norm = Norm(config, width)
        self.in_int4 = False

    def call(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        config, length = self.config, ops.shape(ids)[1]
        x = self.word_vectors(ids)  # [batch, length, E]
        if config.has_segments:
            x = x + lookup(self.segments, segment_ids)
        if config.position_embedding_type == "absolute":
            x = x + self.positions[:length]
        elif config.position_embedding_type == "sinusoidal":
            width = config.embedding_size
            table = sinusoids(config.max_position_embeddings, 1e-4 ** (np.arange(0, width, 2) / width))
            # The table is scaled like the word embeddings, so that the positions do not outweigh them.
            x = x + ops.convert_to_tensor(table[:, :width] * config.initializer_range)[:length]
        return self.norm(x)

    def compute_output_shape(self, ids_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*ids_shape, self.config.embedding_size)

    def word_vectors(self, ids: Tensor) -> Tensor:
        vectors = lookup(self.words, ids)
        return int4.rounded(vectors, -1) if self.in_int4 else vectors

    def score_words(self, x: Tensor) -> Tensor:
        """Applies the tied output layer, from [tokens, E] to float32 [tokens, vocabulary]."""
        return ops.cast(ops.matmul(x, ops.transpose(ops.cast(self.words, x.dtype))), "float32")

    def attention_bias(self, bias: Tensor, queries: Tensor | int | None = None) -> Tensor:
        """Adds the relative position scores to the padding's `bias`, if the model has relative positions.

        There is one learnt score for each attention head and each clipped distance.
        """
        if self.config.position_embedding_type != "relative":
            return bias
        limit, keys = self.config.max_relative_distance, ops.arange(ops.shape(bias)[-1], dtype="int32")
        if queries is None or isinstance(queries, int):
            queries = keys[None, :queries]
        distance = ops.minimum(ops.maximum(keys - ops.expand_dims(queries, -1), -limit), limit)
        return bias + ops.transpose(lookup(self.distances, distance + limit), (0, 3, 1, 2))


def part_of_each_layer(config: AlbertConfig, part: str) -> list[int]:
    """Returns, for each layer, the index of the "attention" or "feed-forward" part that it runs.

    Consecutive layers form a group, and all use that group's `inner_group_num` parts. Most ALBERT models give [0, 0, 0,
    ...].
    """
    indices = []
    for layer in range(config.num_hidden_layers):
        group = layer * config.copies(part) // config.num_hidden_layers
        indices += [group * config.inner_group_num + inner for inner in range(config.inner_group_num)]
    return indices


@keras.saving.register_keras_serializable("albert_tf")
class AlbertBackbone(TextModel):
    """ALBERT without a head: gives `sequence` [batch, length, H] and `pooled` [batch, H].

    >>> backbone = AlbertBackbone.from_preset("mini")
    >>> backbone({"ids": ids, "mask": mask}, details=True)["attentions"]
    """

    def __init__(self, config: AlbertConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config = as_config(config)
        self.vocabulary: Vocabulary | None = None
        self.recompute = False  # if set, the backward pass keeps only each layer's input and recomputes the rest
        self.window = 0  # if set, a text is read in windows of this many tokens
        self.embeddings = Embeddings(config)
        if config.projects:
            self.projection = Linear(config, config.embedding_size, config.hidden_size, "projection")

        attention_of, feed_of = part_of_each_layer(config, "attention"), part_of_each_layer(config, "feed-forward")
        attentions = [Attention(config, f"attention_{i}") for i in range(max(attention_of) + 1)]
        feeds = [FeedForward(config, f"feed_forward_{i}") for i in range(max(feed_of) + 1)]
        pairs = list(zip(attention_of, feed_of, strict=True))
        distinct = list(dict.fromkeys(pairs))
        self.blocks = [
            TransformerEncoder(config, attentions[a], feeds[f], name=f"block_{i}", dtype=self.dtype_policy)
            for i, (a, f) in enumerate(distinct)
        ]
        self.order = tuple(distinct.index(pair) for pair in pairs)  # the block of each layer
        self.pooler = Linear(config, config.hidden_size, config.hidden_size, "pooler")
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    @classmethod
    def from_preset(cls, name: StrPath, **kwargs: Any) -> "AlbertBackbone":
        """Returns the encoder of `mini`, a hub id or a model folder, with its vocabulary attached."""
        folder = ModelFolder.open(name)
        backbone = cls(folder.config, **kwargs)
        assign_backbone(backbone, folder.tensors(), folder.path / WEIGHTS)
        backbone.vocabulary = Vocabulary(folder.tokenizer(), folder.card.prefixes)
        return backbone

    @property
    def text_length(self) -> int:
        """The number of tokens to which a string input is cut."""
        return min(TEXT_LENGTH, self.config.max_position_embeddings)

    @property
    def attentions(self) -> list[Attention]:
        return list(dict.fromkeys(block.attention for block in self.blocks))

    @property
    def feed_forwards(self) -> list[FeedForward]:
        return list(dict.fromkeys(block.feed_forward for block in self.blocks))

    def block_matrices(self) -> list[Linear]:
        """Returns the linear layers of all blocks.

        This is not a property, because a `.keras` file would then store the weights under its name.
        """
        attending = [layer for each in self.attentions for layer in (each.query, each.key, each.value, each.dense)]
        return attending + [layer for each in self.feed_forwards for layer in (each.widen, each.narrow)]

    def call(self, inputs: Any, training: bool = False, details: bool = False) -> dict[str, Any]:
        inputs, seed = whole_inputs(inputs, self.vocabulary, self.text_length), self.dropout_seed(training)
        trace = self.trace(inputs, seed) if details else {}
        sequence = ops.cast(trace["hidden_states"][-1], "float32") if details else self.encode(inputs, seed)
        pooled = self.pool(sequence)
        set_keras_mask(sequence, real_tokens(inputs))
        return {"sequence": sequence, "pooled": pooled, **trace}

    def compute_output_spec(self, inputs: Any, training: bool = False, details: bool = False) -> dict[str, Any]:
        batch, length = (inputs.shape[0], None) if is_text(inputs) else named_inputs(inputs)["ids"].shape
        states, weights = (
            (batch, length, self.config.hidden_size),
            (batch, self.config.num_attention_heads, length, length),
        )
        outputs: dict[str, Any] = {"sequence": keras.KerasTensor(states), "pooled": keras.KerasTensor(states[::2])}
        if details:
            outputs["hidden_states"] = [keras.KerasTensor(states, self.compute_dtype) for _ in (None, *self.order)]
            outputs["attentions"] = [keras.KerasTensor(weights, self.compute_dtype) for _ in self.order]
        return outputs

    def symbolic_call(self, inputs: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        outputs = super().symbolic_call(inputs, *args, **kwargs)
        if not is_text(inputs):  # strings have no mask until they are tokenized
            set_keras_mask(outputs["sequence"], real_tokens(named_inputs(inputs)))
        return outputs

    def connect_layers(self) -> None:
        if self.embeddings._inbound_nodes:
            return
        ids, mask, segments = (keras.Input((None,), dtype="int32") for _ in range(3))
        x = self.embeddings(ids, segments)
        x = self.projection(x) if self.config.projects else x
        for block in self.blocks:
            x = block(x, mask)
        self.pooler(x[:, 0])

    def dropout_seed(self, training: bool) -> Tensor | None:
        return self.seeds.next() if training else None

    def encode(self, inputs: Inputs, seed: Tensor | None = None, positions: Tensor | int | None = None) -> Tensor:
        """Returns the final states in float32, [batch, length, H], or only those at `positions` (see `take_rows`)."""
        if not self.window:
            return self.encode_at_once(inputs, seed, positions)
        states = encode_in_windows(lambda x: self.encode_at_once(x, seed), inputs, self.window, self.config.hidden_size)
        return states if positions is None else take_rows(states, positions)

    def encode_at_once(
        self, inputs: Inputs, seed: Tensor | None, positions: Tensor | int | None = None, watch: Function | None = None
    ) -> Tensor:
        """Encodes the inputs without windows. `watch` is called with the flat states of each layer but the last."""
        x = self.embed(inputs, seed)  # [tokens,H]
        bias = self.embeddings.attention_bias(padding_bias(inputs["mask"]))  # [batch, 1, 1, length]
        with cast_once():
            for number in range(len(self.order) - 1):
                x = self.run_layer(number, x, x, bias, seed)
                if watch:
                    watch(x)
            return self.last_layer(x, inputs["mask"], seed, positions)

    def last_layer(self, x: Tensor, mask: Tensor, seed: Tensor | None, positions: Tensor | int | None) -> Tensor:
        queries, bias = x, self.embeddings.attention_bias(padding_bias(mask), positions)
        if positions is not None:  # the other positions need neither queries nor a feed-forward pass
            queries = self.as_rows(take_rows(self.as_batch(x, mask), positions), self.config.hidden_size)
        x = self.run_layer(len(self.order) - 1, queries, x, bias, seed)
        return ops.cast(self.as_batch(x, mask), "float32")

    def until_answered(self, step: Function, progress: Any) -> Any:
        """Calls `step` for each layer but the last, for early exits. Only an export skips work after an exit."""
        for number in range(len(self.order) - 1):
            progress = step(number, progress)
        return progress

    def embed(self, inputs: Inputs, seed: Tensor | None) -> Tensor:
        x = self.embeddings(ops.cast(inputs["ids"], "int32"), ops.cast(inputs["segment_ids"], "int32"))
        x = self.as_rows(x, self.config.embedding_size)  # [tokens,E]
        x = ops.cast(dropout(x, self.config.hidden_dropout_prob, seed, 0), self.compute_dtype)
        return self.projection(x) if self.config.projects else x

    def run_layer(self, number: int, queries: Tensor, x: Tensor, bias: Tensor, seed: Tensor | None) -> Tensor:
        block, seed = self.blocks[self.order[number]], _layer_seed(seed, number)
        if not self.recompute:
            return block.update(queries, x, bias, seed)[0]

        def recomputed(queries: Tensor, x: Tensor, bias: Tensor) -> Tensor:
            with cast_once():  # cast again: gradients reach variables that are read here, not captured tensors
                return block.update(queries, x, bias, seed)[0]

        return keras.remat(recomputed)(queries, x, bias)

    def trace(self, inputs: Inputs, seed: Tensor | None) -> dict[str, list[Tensor]]:
        """Returns the states before each layer and after the last, and each layer's attention weights."""
        x, bias = self.embed(inputs, seed), self.embeddings.attention_bias(padding_bias(inputs["mask"]))
        states, attentions = [self.as_batch(x, inputs["mask"])], []
        for number, index in enumerate(self.order):
            x, weights = self.blocks[index].update(x, x, bias, _layer_seed(seed, number))
            states.append(self.as_batch(x, inputs["mask"]))
            attentions.append(weights)
        return {"hidden_states": states, "attentions": attentions}

    def as_rows(self, x: Tensor, width: int) -> Tensor:
        """Flattens [batch, length, width] to [tokens, width]."""
        return ops.reshape(x, (-1, width))

    def as_batch(self, x: Tensor, mask: Tensor) -> Tensor:
        """Reshapes [tokens, H] to [batch, length, H]."""
        return ops.reshape(x, (ops.shape(mask)[0], -1, self.config.hidden_size))

    def pool(self, sequence: Tensor) -> Tensor:
        return self.through_pooler(sequence[:, 0])

    def through_pooler(self, states: Tensor) -> Tensor:
        return POOLER_ACTIVATIONS[self.config.pooler_act](self.pooler(states))  # [batch, H]

    def get_config(self) -> dict[str, Any]:
        config = dataclasses.asdict(self.config)
        return {"config": config, "name": self.name, "dtype": self.dtype_policy.name, **self.saved_state(self)}

    def saved_state(self, model: keras.Model) -> dict[str, Any]:
        """Returns what a `.keras` file stores besides the arguments of `model`, which is or contains this backbone."""
        return {"frozen": frozen_layers(model), "vocabulary": self.vocabulary and self.vocabulary.get_config()}

    def restore_state(self, model: keras.Model, config: dict[str, Any]) -> None:
        freeze(model, config.get("frozen", []))
        self.vocabulary = Vocabulary.from_config(config["vocabulary"]) if config.get("vocabulary") else None

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "AlbertBackbone":
        backbone = cls(**{name: value for name, value in config.items() if name not in SAVED_STATE})
        backbone.restore_state(backbone, config)
        return backbone


def _layer_seed(seed: Tensor | None, number: int) -> Tensor | None:
    return offset_seed(seed, DROPOUT_SITES * (number + 1))
