"""The two heads of pre-training."""

from collections.abc import Callable
from typing import Any

from keras import ops

from albert_tf.modeling.backbone import Embeddings, Inputs
from albert_tf.modeling.heads.base import TaskModel, serializable
from albert_tf.modeling.layers import ACTIVATIONS, BaseLayer, Linear, Norm, Tensor, Tensors
from albert_tf.schema.config import AlbertConfig
from albert_tf.tasks.pretrained import MAX_MASKS, SUGGESTIONS
from albert_tf.text.tokenizer import SpecialIds


class WordHead(BaseLayer):
    """Predicts tokens through the word embedding, which it shares with the input."""

    def __init__(self, config: AlbertConfig) -> None:
        super().__init__(config, name="words")
        self.dense = Linear(config, config.hidden_size, config.embedding_size, "dense")
        self.norm = Norm(config, config.embedding_size)
        self.bias = self.new("bias", (config.vocab_size,), "zeros")

    def call(self, x: Tensor, *, embeddings: Embeddings) -> Tensor:
        x = self.norm(ACTIVATIONS[self.config.hidden_act](self.dense(x)))  # [tokens,E]
        return ops.add(embeddings.score_words(x), self.bias)  # [tokens,vocabulary]

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return None, None, self.config.vocab_size


@serializable
class AlbertPretrainer(TaskModel):
    """Returns the masked-word logits `mlm` and the sentence-order logits `sop`.

    `mlm` is [batch, count, vocabulary], at `inputs["positions"]` or by default at all positions. `sop` is [batch, 2].
    """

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
        return self.logits(hidden, masked)

    def logits(self, hidden: Tensor, masked: Tensor) -> Tensors:
        """Returns both heads' logits.

        `hidden` starts with the state of [CLS]; `masked` has the states to predict words from.
        """
        scores = self._word_logits(masked)
        mlm = ops.reshape(scores, (ops.shape(hidden)[0], -1, self.config.vocab_size))
        return {"mlm": mlm, "sop": self._order_logits(hidden)}

    def _word_logits(self, hidden: Tensor) -> Tensor:
        x = ops.cast(self.backbone.as_rows(hidden, self.config.hidden_size), self.compute_dtype)
        return self.words(x, embeddings=self.backbone.embeddings)

    def _order_logits(self, hidden: Tensor) -> Tensor:
        return self.order(self.backbone.pool(hidden))

    def keras_loss(self) -> Any:
        return {"mlm": super().keras_loss(), "sop": super().keras_loss()}

    def served(self, special: SpecialIds) -> dict[str, Callable[[Inputs], Tensors]]:
        own = {"fill-mask": lambda inputs: self._fill_masks(inputs, special.mask), "order": self._order_scores}
        return super().served(special) | own

    def _order_scores(self, inputs: Inputs) -> Tensors:
        return {"scores": ops.softmax(self._order_logits(self.backbone.encode(inputs, positions=1)))}

    def _fill_masks(self, inputs: Inputs, mask_id: int) -> Tensors:
        is_mask = ops.cast(ops.equal(inputs["ids"], mask_id), "int32")  # [batch, length]
        masks_so_far = ops.expand_dims(ops.cumsum(is_mask, axis=1), 1)  # [batch, 1, length]
        # Mask k, counted from 0, stands right after the positions that have at most k masks so far.
        is_before = masks_so_far <= ops.arange(MAX_MASKS, dtype="int32")[:, None]  # [batch, masks, length]
        hidden = self.backbone.encode(inputs, positions=ops.sum(ops.cast(is_before, "int32"), axis=-1))
        scores, ids = ops.top_k(ops.softmax(self._word_logits(hidden)), SUGGESTIONS)
        shape = (-1, MAX_MASKS, SUGGESTIONS)
        return {"token_ids": ops.reshape(ids, shape), "scores": ops.reshape(scores, shape)}

    def connect_layers(self) -> None:
        super().connect_layers()
        self.words._build_shapes_dict = self.words._build_shapes_dict or {"x_shape": (None, self.config.hidden_size)}

    def stored_parts(self) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        if "mlm" in self.card.heads:
            parts["predictions.dense"] = self.words.dense
            parts["predictions.LayerNorm"] = self.words.norm
            parts["predictions.bias"] = self.words.bias
        if self.needs_pooler():
            parts["sop_classifier.classifier"] = self.order
        return parts

    def needs_pooler(self) -> bool:
        return "sop" in self.card.heads or "nsp" in self.card.heads
