"""The factorized embedding, and the backbone that runs one block many times."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.config import AlbertConfig
from albert_tf.modeling.layers import (
    MASKED,
    Attention,
    FeedForward,
    Function,
    Linear,
    Norm,
    Tensor,
    TransformerEncoder,
    Weights,
    as_config,
    dropout,
    lookup,
    offset_seed,
    padding_bias,
    take_rows,
)

Inputs = dict[str, Tensor]  # int32 [batch, length]: "ids", "mask", "segment_ids"


@dataclass
class Plan:
    """How the backbone is executed; no choice here changes what it computes."""

    recompute: bool = False  # keep only each pass's input for the backward pass
    loop: bool = False  # one loop body instead of unrolled passes


def sinusoids(length: int, frequencies: np.ndarray) -> np.ndarray:
    """[length, 2 * len(frequencies)], sines and cosines in turn."""
    angles = np.arange(length)[:, None] * frequencies
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(length, -1).astype("float32")


class Embeddings(Weights):
    """Word, position and segment vectors, summed and normalised at width E."""

    def __init__(self, config: AlbertConfig) -> None:
        super().__init__(config, name="embeddings")
        width, kind = config.embedding_size, config.position_embedding_type
        self.words = self.new("words", (config.vocab_size, width))
        self.segments = self.new("segments", (config.type_vocab_size, width))
        if kind == "absolute":
            self.positions = self.new("positions", (config.max_position_embeddings, width))
        elif kind == "relative":
            shape = (2 * config.max_relative_distance + 1, config.num_attention_heads)
            self.distances = self.new("distances", shape, "zeros")
        self.norm = Norm(config, width)
        # An int8 export stores each word as a unit-range row, and its magnitude here.
        self.word_scales: np.ndarray | None = None
        self.masked = MASKED  # a full-integer export needs one within the range of the scores

    def embed(self, ids: Tensor, segment_ids: Tensor) -> Tensor:
        config, length = self.config, ops.shape(ids)[1]
        x = lookup(self.words, ids)
        if self.word_scales is not None:
            x = x * lookup(ops.convert_to_tensor(self.word_scales[:, None]), ids)
        x = x + lookup(self.segments, segment_ids)
        if config.position_embedding_type == "absolute":
            x = x + self.positions[:length]
        elif config.position_embedding_type == "sinusoidal":
            width = config.embedding_size
            table = sinusoids(config.max_position_embeddings, 1e-4 ** (np.arange(0, width, 2) / width))
            # At the words' own scale, so that position does not drown them.
            x = x + ops.convert_to_tensor(table[:, :width] * config.initializer_range)[:length]
        return self.norm.normalize(ops.reshape(x, (-1, config.embedding_size)))

    def score_words(self, x: Tensor) -> Tensor:
        """The tied output layer: [rows, E] to float32 [rows, vocabulary]."""
        scores = ops.matmul(x, ops.transpose(ops.cast(self.words, x.dtype)))
        scores = ops.cast(scores, "float32")
        return scores if self.word_scales is None else scores * self.word_scales

    def attention_bias(self, mask: Tensor, queries: Tensor | int | None = None) -> Tensor:
        """Padding, plus for relative positions a learnt score per head and clipped distance."""
        bias = padding_bias(mask, self.masked)
        if self.config.position_embedding_type != "relative":
            return bias
        limit, keys = self.config.max_relative_distance, ops.arange(ops.shape(mask)[1], dtype="int32")
        if queries is None or isinstance(queries, int):
            queries = keys[None, :queries]
        distance = ops.minimum(ops.maximum(keys - ops.expand_dims(queries, -1), -limit), limit)
        return bias + ops.transpose(lookup(self.distances, distance + limit), (0, 3, 1, 2))


@keras.saving.register_keras_serializable("albert_tf")
class AlbertBackbone(keras.Model):
    """ALBERT without a head: gives `sequence` [batch, length, H] and `pooled` [batch, H].

    >>> backbone = AlbertBackbone(AlbertConfig.preset("tiny"))
    >>> backbone({"ids": ids, "mask": mask, "segment_ids": segments}, details=True)["attentions"]
    """

    def __init__(self, config: AlbertConfig | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config = as_config(config)
        self.plan = Plan()
        self.embeddings = Embeddings(config)
        if config.projects:
            self.projection = Linear(config, config.embedding_size, config.hidden_size, "projection")

        inner, layers = config.inner_group_num, config.num_hidden_layers
        copies = [config.copies("attention"), config.copies("feed-forward")]
        attentions = [Attention(config, f"attention_{i}") for i in range(copies[0] * inner)]
        feeds = [FeedForward(config, f"feed_forward_{i}") for i in range(copies[1] * inner)]
        uses = [
            tuple(layer * count // layers * inner + i for count in copies)
            for layer in range(layers)
            for i in range(inner)
        ]
        distinct = list(dict.fromkeys(uses))
        self.blocks = [
            TransformerEncoder(config, attentions[a], feeds[f], name=f"block_{i}", dtype=self.dtype_policy)
            for i, (a, f) in enumerate(distinct)
        ]
        self.order = tuple(distinct.index(use) for use in uses)  # the block of each pass
        self.pooler = Linear(config, config.hidden_size, config.hidden_size, "pooler")
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    @property
    def attentions(self) -> list[Attention]:
        return list(dict.fromkeys(block.attention for block in self.blocks))

    @property
    def feed_forwards(self) -> list[FeedForward]:
        return list(dict.fromkeys(block.feed_forward for block in self.blocks))

    def call(self, inputs: Inputs, training: bool = False, details: bool = False) -> dict[str, Any]:
        trace: dict[str, list[Tensor]] = {"hidden_states": [], "attentions": []} if details else {}
        sequence = self.encode(inputs, self.dropout_seed(training), trace=trace)
        return {"sequence": sequence, "pooled": self.pool(sequence), **trace}

    def dropout_seed(self, training: bool) -> Tensor | None:
        return self.seeds.next() if training else None

    def encode(
        self,
        inputs: Inputs,
        seed: Tensor | None = None,
        only: Tensor | int | None = None,
        trace: dict[str, list[Tensor]] | None = None,
    ) -> Tensor:
        """Final hidden states in float32, of all positions or `only` some (see `take_rows`).

        The last pass then runs its queries and its feed-forward on those positions alone.
        """
        config, dtype, plan = self.config, self.compute_dtype, self.plan
        ids, mask = ops.cast(inputs["ids"], "int32"), inputs["mask"]
        batch = ops.shape(ids)[0]

        def rows(flat: Tensor) -> Tensor:
            return ops.reshape(flat, (batch, -1, config.hidden_size))

        x = self.embeddings.embed(ids, ops.cast(inputs["segment_ids"], "int32"))
        x = ops.cast(dropout(x, config.hidden_dropout_prob, seed, 0), dtype)
        if config.projects:
            x = self.projection.bind(dtype)(x)
        bias = self.embeddings.attention_bias(mask)
        blocks = [block.bind(dtype) for block in self.blocks]

        if plan.loop:
            x = ops.fori_loop(0, len(self.order), lambda _, x: blocks[0](x, x, bias, batch, None)[0], x)
            return ops.cast(rows(x) if only is None else take_rows(rows(x), only), "float32")

        for count, index in enumerate(self.order, 1):
            if trace:
                trace["hidden_states"].append(rows(x))
            queries, pass_seed = x, offset_seed(seed, 4 * count)
            if only is not None and count == len(self.order):
                queries = ops.reshape(take_rows(rows(x), only), (-1, config.hidden_size))
                bias = self.embeddings.attention_bias(mask, only)
            if plan.recompute and not trace:
                x = self._recomputed(self.blocks[index], batch, pass_seed)(queries, x, bias)
            else:
                x, weights = blocks[index](queries, x, bias, batch, pass_seed)
            if trace:
                trace["attentions"].append(weights)
        if trace:
            trace["hidden_states"].append(rows(x))
        return ops.cast(rows(x), "float32")

    def _recomputed(self, block: TransformerEncoder, batch: Any, seed: Tensor | None) -> Function:
        def run(queries: Tensor, x: Tensor, bias: Tensor) -> Tensor:
            # Bound in here: gradients reach the variables that this function reads, not captured tensors.
            return block.bind(self.compute_dtype)(queries, x, bias, batch, seed)[0]

        return keras.remat(run)

    def pool(self, sequence: Tensor) -> Tensor:
        return ops.tanh(self.pooler.bind()(sequence[:, 0]))

    def get_config(self) -> dict[str, Any]:
        config = dataclasses.asdict(self.config)
        return {"config": config, "name": self.name, "dtype": self.dtype_policy.name}
