"""The decoders with which the SavedModel's text signature answers a batch of texts, one for each task.

REST and server-side batching need every output to have one element for each text. So a nested answer (`masks`,
`entities`) is a JSON string.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import tensorflow as tf
from albert_tf.export.serving.json_ops import json_list, json_objects
from albert_tf.export.serving.span_ops import answers, entities, intents
from albert_tf.export.serving.text_graph import TextGraph

from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.features import Prediction
from albert_tf.tasks.multilabel import Multilabel
from albert_tf.tasks.pretrained import MAX_MASKS
from albert_tf.text.tokenizer import MASK_TEXT


def _classify(graph: TextGraph, *texts: tf.Tensor) -> Tensors:
    return _best_label(graph, graph.run_texts(*texts))


def _best_label(graph: TextGraph, batch: Tensors) -> Tensors:
    scores, labels = batch["scores"], graph.task.card.labels
    best = {"label": tf.gather(labels, tf.argmax(scores, -1)), "score": tf.reduce_max(scores, -1)}
    return _answer(batch, **best, scores=scores, labels=tf.broadcast_to(labels, tf.shape(scores)))


def _intent(graph: TextGraph, text: tf.Tensor) -> Tensors:
    batch = intents(graph, text)
    return {**_best_label(graph, batch), "entities": batch["entities"]}


def _multilabel(graph: TextGraph, *texts: tf.Tensor) -> Tensors:
    batch, names = graph.run_texts(*texts), graph.task.card.labels
    scores = batch["scores"]
    best_first = tf.argsort(scores, direction="DESCENDING", stable=True)  # [batch, labels]
    is_answered = tf.gather(scores >= cast(Multilabel, graph.task).thresholds, best_first, batch_dims=1)
    answered = tf.ragged.boolean_mask(tf.gather([json.dumps(name) for name in names], best_first), is_answered)
    return _answer(batch, labels=json_list(answered), scores=scores, names=tf.broadcast_to(names, tf.shape(scores)))


def _regress(graph: TextGraph, *texts: tf.Tensor) -> Tensors:
    batch = graph.run_texts(*texts)
    return _answer(batch, value=batch["value"][:, 0])


def _order(graph: TextGraph, *texts: tf.Tensor) -> Tensors:
    batch = graph.run_texts(*texts)
    return _answer(batch, in_order=batch["scores"][:, 0])


def _embed(graph: TextGraph, text: tf.Tensor) -> Tensors:
    batch = graph.run_texts(text)
    return _answer(batch, embedding=batch["embedding"])


def _embed_tokens(graph: TextGraph, text: tf.Tensor) -> Tensors:
    batch = graph.run_texts(text)
    is_real = batch["mask"] > 0
    tokens = tf.where(is_real, tf.gather(graph.task.tokenizer.all_tokens, batch["ids"]), "")
    return _answer(batch, pieces=tokens, embeddings=batch["hidden"] * tf.cast(is_real, tf.float32)[..., None])


def _fill_masks(graph: TextGraph, text: tf.Tensor, *others: tf.Tensor) -> Tensors:
    own, parts = graph.task.tokenizer, tf.strings.split(text, MASK_TEXT)
    masks = tf.fill([tf.size(parts.values), 1], own.special.mask)
    marked = tf.concat([masks, graph.tokenizer.tokenize(parts.values)], 1)  # a mask before each part
    joined = tf.RaggedTensor.from_row_splits(marked.values, tf.gather(marked.row_splits, parts.row_splits))
    batch = graph.run(joined[:, 1:], *map(graph.tokenizer.tokenize, others))

    counts = tf.math.count_nonzero(tf.equal(batch["ids"], own.special.mask), 1, dtype=tf.int32)
    tokens = tf.gather([json.dumps(own.plain_text(token)) for token in own.all_tokens], batch["token_ids"])
    guesses = json_list(json_objects(id=batch["token_ids"], token=tokens, score=batch["scores"]))  # [batch, masks]
    found = json_list(tf.RaggedTensor.from_tensor(guesses, tf.minimum(counts, MAX_MASKS)))
    return {"masks": found, "truncated": batch["truncated"] | (counts > MAX_MASKS)}


def _own_outputs(graph: TextGraph, *texts: tf.Tensor) -> Tensors:
    batch = graph.run_texts(*texts)
    return {name: batch[name] for name in (*graph.task.card.outputs, "truncated")}


def _answer(batch: Tensors, **outputs: tf.Tensor) -> Tensors:
    return {**outputs, **{name: batch[name] for name in ("truncated", "embedding") if name in batch}}


class Decoder(NamedTuple):
    answer: Callable[..., Tensors]  # takes the `TextGraph`, and one batch of texts or two
    needs_offsets: bool = False
    ragged: bool = False  # whether its outputs' shapes depend on the batch's longest text


DECODERS = {
    "classify": Decoder(_classify),
    "multilabel": Decoder(_multilabel),
    "regress": Decoder(_regress),
    "tag": Decoder(entities, needs_offsets=True),
    "intent": Decoder(_intent, needs_offsets=True),
    "answer": Decoder(answers, needs_offsets=True),
    "choose": None,  # this task has only the signature that takes ids
    "embed": Decoder(_embed),
    "embed-tokens": Decoder(_embed_tokens, ragged=True),
    "fill-mask": Decoder(_fill_masks),
    "order": Decoder(_order),
    "outputs": Decoder(_own_outputs, ragged=True),
}


def as_prediction(answer: dict[str, Any]) -> Prediction:
    """Converts one text's answer to the form that `predict` returns."""
    if "scores" in answer:
        answer["scores"] = dict(zip(answer.pop("names", None) or answer.pop("labels"), answer["scores"], strict=True))
    if "pieces" in answer:
        answer["pieces"] = [token for token in answer["pieces"] if token]
        answer["embeddings"] = answer["embeddings"][: len(answer["pieces"])]
    return answer | {key: json.loads(answer[key]) for key in answer.keys() & {"labels", "masks", "entities"}}
