"""The backbone with a head: ordinary Keras models, each with its deployed outputs."""

import dataclasses
from typing import Any

import keras
from keras import ops

from albert_tf.config import AlbertConfig
from albert_tf.folder import Card
from albert_tf.modeling.backbone import AlbertBackbone, Inputs
from albert_tf.modeling.layers import ACTIVATIONS, Linear, Norm, Tensor, Weights, as_config, dropout
from albert_tf.tasks.pretrained import MAX_MASKS, SUGGESTIONS
from albert_tf.text.tokenizer import MASK

Tensors = dict[str, Tensor]
serializable = keras.saving.register_keras_serializable("albert_tf")


class TaskModel(keras.Model):
    """Calling it gives logits; `serve` gives the named tensors that exports return."""

    def __init__(self, config: AlbertConfig | dict[str, Any], card: Card | dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = as_config(config)
        self.card = card if isinstance(card, Card) else Card.from_json(card, "the Keras file")
        self.backbone = AlbertBackbone(self.config, name="backbone", dtype=self.dtype_policy)
        self.add_head()
        self.built = True

    def add_head(self) -> None:
        """Creates the head's layers."""

    def call(self, inputs: Inputs, training: bool = False) -> Any:
        return self.forward(inputs, self.backbone.dropout_seed(training))

    def forward(self, inputs: Inputs, seed: Tensor | None) -> Any:
        return self.head(self.backbone.encode(inputs, seed, self.reads()), inputs, seed)

    def reads(self) -> int | None:
        """How many leading positions the head looks at; None for all."""
        return None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Any:
        raise NotImplementedError

    def name_outputs(self, logits: Any) -> Tensors:
        raise NotImplementedError

    def serve(self, inputs: Inputs, task: str) -> Tensors:
        if task == "embed-tokens":
            return {"hidden": self.backbone.encode(inputs)}
        if task == "embed":
            return {"embedding": self.embed(self.backbone.encode(inputs), inputs["mask"])}
        return self.name_outputs(self.forward(inputs, None))

    def embed(self, hidden: Tensor, mask: Tensor) -> Tensor:
        vectors = pool_states(hidden, mask, self.card.pooling)
        return unit_length(vectors) if self.card.normalize else vectors

    def dropped(self, x: Tensor, seed: Tensor | None) -> Tensor:
        return dropout(x, self.config.classifier_dropout_prob, seed, 1)

    def get_config(self) -> dict[str, Any]:
        own = {"config": dataclasses.asdict(self.config), "card": self.card.to_json()}
        return {**own, "name": self.name, "dtype": self.dtype_policy.name}


def pool_states(hidden: Tensor, mask: Tensor, pooling: str) -> Tensor:
    """[batch, length, H] to [batch, H]: the state of [CLS], or the mean of the real pieces' states."""
    if pooling == "cls":
        return hidden[:, 0]
    weights = ops.expand_dims(ops.cast(mask, "float32"), -1)
    return ops.sum(hidden * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1.0)


def unit_length(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-7)


@serializable
class AlbertClassifier(TaskModel):
    """[batch, labels] logits; for `regress` and `choose`, [batch, 1]."""

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, len(self.card.labels) or 1, "classifier")

    def reads(self) -> int | None:
        return 1 if self.card.head_pooling == "cls" else None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        states = pool_states(hidden, inputs["mask"], self.card.head_pooling)
        logits = self.classifier.bind()(self.dropped(ops.tanh(self.backbone.pooler.bind()(states)), seed))
        if self.card.task == "regress":  # learnt in standard units, so that any scale of value trains alike
            return logits * self.card.value_scale + self.card.value_mean
        return logits

    def name_outputs(self, logits: Tensor) -> Tensors:
        if self.card.task == "classify":
            return {"scores": ops.softmax(logits)}
        return {"value" if self.card.task == "regress" else "logit": logits}


@serializable
class AlbertTagger(TaskModel):
    """[batch, length, labels] logits; for `answer`, [batch, length, 2]: start and end."""

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, len(self.card.labels) or 2, "classifier")

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        flat = ops.reshape(hidden, (-1, self.config.hidden_size))
        flat = self.classifier.bind()(self.dropped(flat, seed) if self.card.task == "tag" else flat)
        return ops.reshape(flat, (ops.shape(hidden)[0], -1, flat.shape[-1]))

    def name_outputs(self, logits: Tensor) -> Tensors:
        if self.card.task == "answer":
            return {"start_logits": logits[:, :, 0], "end_logits": logits[:, :, 1]}
        return {"scores": ops.softmax(logits)}


@serializable
class AlbertEmbedder(TaskModel):
    """[batch, H] sentence vectors."""

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        return self.embed(hidden, inputs["mask"])


class WordHead(Weights):
    """Predicts pieces through the word embedding, which it shares with the input."""

    def __init__(self, config: AlbertConfig) -> None:
        super().__init__(config, name="words")
        self.dense = Linear(config, config.hidden_size, config.embedding_size, "dense")
        self.norm = Norm(config, config.embedding_size)
        self.bias = self.new("bias", (config.vocab_size,), "zeros")


@serializable
class AlbertPretrainer(TaskModel):
    """`mlm` logits [batch, count, vocabulary] at `inputs["positions"]` (default: all), and `sop` [batch, 2]."""

    def add_head(self) -> None:
        self.words = WordHead(self.config)
        self.order = Linear(self.config, self.config.hidden_size, 2, "order")  # label 0: in order

    def forward(self, inputs: Inputs, seed: Tensor | None) -> Tensors:
        if "positions" not in inputs:
            hidden = masked = self.backbone.encode(inputs, seed)
        else:
            positions = ops.pad(ops.cast(inputs["positions"], "int32"), ((0, 0), (1, 0)))  # [CLS] first
            hidden = self.backbone.encode(inputs, seed, positions)
            masked = hidden[:, 1:]
        scores = self._word_logits(masked)
        mlm = ops.reshape(scores, (ops.shape(hidden)[0], -1, self.config.vocab_size))
        return {"mlm": mlm, "sop": self._order_logits(hidden)}

    def _word_logits(self, hidden: Tensor) -> Tensor:
        x = ops.cast(ops.reshape(hidden, (-1, self.config.hidden_size)), self.compute_dtype)
        x = ACTIVATIONS[self.config.hidden_act](self.words.dense.bind(self.compute_dtype)(x))
        return ops.add(self.backbone.embeddings.score_words(self.words.norm.normalize(x)), self.words.bias)

    def _order_logits(self, hidden: Tensor) -> Tensor:
        return self.order.bind()(self.backbone.pool(hidden))

    def serve(self, inputs: Inputs, task: str) -> Tensors:
        if task == "order":
            return {"scores": ops.softmax(self._order_logits(self.backbone.encode(inputs, only=1)))}
        if task != "fill-mask":
            return super().serve(inputs, task)
        # The k-th mask stands after as many positions as have seen at most k masks.
        seen = ops.cumsum(ops.cast(ops.equal(inputs["ids"], MASK), "int32"), axis=1)
        before = ops.expand_dims(seen, 1) <= ops.arange(MAX_MASKS, dtype="int32")[:, None]
        hidden = self.backbone.encode(inputs, only=ops.sum(ops.cast(before, "int32"), axis=-1))
        scores, ids = ops.top_k(ops.softmax(self._word_logits(hidden)), SUGGESTIONS)
        shape = (-1, MAX_MASKS, SUGGESTIONS)
        return {"token_ids": ops.reshape(ids, shape), "scores": ops.reshape(scores, shape)}


def new_model(config: AlbertConfig, card: Card, dtype: str = "float32") -> TaskModel:
    kinds = {"pretrain": AlbertPretrainer, "embed": AlbertEmbedder, "tag": AlbertTagger, "answer": AlbertTagger}
    return kinds.get(card.task, AlbertClassifier)(config, card, dtype=dtype)
