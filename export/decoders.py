"""For each task, how the SavedModel's text signature turns the network's outputs into answers.

A nested answer (`masks`, `entities`) is a JSON string, so that every output has one element for each text, as REST and
server-side batching need.
"""

import json
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from albert_tf.export.json_ops import json_list, json_objects
from albert_tf.export.span_ops import ANSWER_TYPES, ENTITY_TYPES, row_answer, row_entities

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.answer import question_limit
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Prediction
from albert_tf.tasks.multilabel import Multilabel
from albert_tf.tasks.pretrained import MAX_MASKS
from albert_tf.text.tokenizer import MASK_TEXT


@dataclass(frozen=True)
class Encoded:
    """A batch of texts, as the network read it."""

    inputs: Tensors
    text: tf.Tensor  # the last text of each row, which spans point into
    kept: tf.Tensor  # how many of its tokens the row holds
    truncated: tf.Tensor


class Decoder:
    """`tokenizer` is the one in the graph."""

    needs_offsets = False
    ragged = False  # whether its outputs' shapes depend on the batch's longest text

    def __init__(self, task: Task) -> None:
        self.task = task

    def tokenize(self, tokenizer: Any, text: tf.Tensor) -> tf.RaggedTensor:
        return tokenizer.tokenize(text)

    def room_for_first(self, room: int, second_sizes: tf.Tensor) -> tf.Tensor | int:
        """The most tokens that the first text of a pair keeps."""
        return tf.maximum(room - second_sizes, (room + 1) // 2)

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        raise NotImplementedError

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        """One text's answer in the form of `predict`'s."""
        return answer


class ClassifyDecoder(Decoder):
    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        scores, labels = outputs["scores"], self.task.card.labels
        return {
            "label": tf.gather(labels, tf.argmax(scores, -1)),
            "score": tf.reduce_max(scores, -1),
            "scores": scores,
            "labels": tf.broadcast_to(labels, tf.shape(scores)),
        }

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        scores = dict(zip(answer.pop("labels"), answer["scores"], strict=True))
        return {**answer, "scores": scores}


class MultilabelDecoder(Decoder):
    task: Multilabel

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        scores, names = outputs["scores"], self.task.card.labels
        best_first = tf.argsort(scores, direction="DESCENDING", stable=True)  # [batch, labels]
        is_answered = tf.gather(scores >= self.task.thresholds, best_first, batch_dims=1)
        answered = tf.ragged.boolean_mask(tf.gather([json.dumps(name) for name in names], best_first), is_answered)
        return {"labels": json_list(answered), "scores": scores, "names": tf.broadcast_to(names, tf.shape(scores))}

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        scores = dict(zip(answer.pop("names"), answer["scores"], strict=True))
        return {**answer, "labels": json.loads(answer["labels"]), "scores": scores}


class RegressDecoder(Decoder):
    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        return {"value": outputs["value"][:, 0]}


class OrderDecoder(Decoder):
    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        return {"in_order": outputs["scores"][:, 0]}


class EmbedDecoder(Decoder):
    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        return outputs


class EmbedTokensDecoder(Decoder):
    ragged = True

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        is_real = encoded.inputs["mask"] > 0
        tokens = tf.where(is_real, tf.gather(self.task.tokenizer.all_tokens, encoded.inputs["ids"]), "")
        return {"pieces": tokens, "embeddings": outputs["hidden"] * tf.cast(is_real, tf.float32)[..., None]}

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        tokens = [token for token in answer["pieces"] if token]
        return {**answer, "pieces": tokens, "embeddings": answer["embeddings"][: len(tokens)]}


class FillMaskDecoder(Decoder):
    def tokenize(self, tokenizer: Any, text: tf.Tensor) -> tf.RaggedTensor:
        parts = tf.strings.split(text, MASK_TEXT)
        masks = tf.fill([tf.size(parts.values), 1], self.task.tokenizer.special.mask)
        marked = tf.concat([masks, tokenizer.tokenize(parts.values)], 1)  # a mask before each part
        joined = tf.RaggedTensor.from_row_splits(marked.values, tf.gather(marked.row_splits, parts.row_splits))
        return joined[:, 1:]

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        own, ids = self.task.tokenizer, outputs["token_ids"]
        counts = tf.math.count_nonzero(tf.equal(encoded.inputs["ids"], own.special.mask), 1, dtype=tf.int32)
        tokens = tf.gather([json.dumps(own.plain_text(token)) for token in own.all_tokens], ids)
        guesses = json_list(json_objects(id=ids, token=tokens, score=outputs["scores"]))  # [batch, masks]
        masks = json_list(tf.RaggedTensor.from_tensor(guesses, tf.minimum(counts, MAX_MASKS)))
        return {"masks": masks, "truncated": encoded.truncated | (counts > MAX_MASKS)}

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        return {**answer, "masks": json.loads(answer["masks"])}


class TagDecoder(Decoder):
    needs_offsets = True

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        rows = _rows_with_spans(outputs, encoded, tokenizer)
        return tf.map_fn(lambda row: row_entities(self.task, row), rows, fn_output_signature=ENTITY_TYPES)

    def as_prediction(self, answer: dict[str, Any]) -> Prediction:
        return {**answer, "entities": json.loads(answer["entities"])}


class AnswerDecoder(Decoder):
    needs_offsets = True

    def room_for_first(self, room: int, second_sizes: tf.Tensor) -> int:
        return question_limit(self.task.length)

    def decode(self, outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
        rows = _rows_with_spans(outputs, encoded, tokenizer)
        return tf.map_fn(lambda row: row_answer(self.task, row), rows, fn_output_signature=ANSWER_TYPES)


def _rows_with_spans(outputs: Tensors, encoded: Encoded, tokenizer: Any) -> Tensors:
    _, starts, ends = tokenizer.tokenize_with_offsets(encoded.text)
    spans = {"starts": tf.cast(starts.to_tensor(), tf.int32), "ends": tf.cast(ends.to_tensor(), tf.int32)}
    return {**outputs, **encoded.inputs, **spans, "text": encoded.text, "kept": encoded.kept}


DECODERS: dict[str, type[Decoder] | None] = {
    "classify": ClassifyDecoder,
    "multilabel": MultilabelDecoder,
    "regress": RegressDecoder,
    "tag": TagDecoder,
    "answer": AnswerDecoder,
    "choose": None,  # it has only the signature that takes ids
    "embed": EmbedDecoder,
    "embed-tokens": EmbedTokensDecoder,
    "fill-mask": FillMaskDecoder,
    "order": OrderDecoder,
}


def decoder_for(task: Task) -> Decoder:
    kind = DECODERS[task.name]
    if kind is None:
        raise AlbertError(f"{task.name} has no text signature")
    return kind(task)
