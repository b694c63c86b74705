"""The entities and the answers of texts, in TensorFlow ops."""

import json

import tensorflow as tf
from albert_tf.export.json_ops import json_list, json_objects
from albert_tf.export.text_graph import TextGraph

from albert_tf.data.masking import word_starts
from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.answer import MAX_ANSWER, question_limit
from albert_tf.tasks.base import Task
from albert_tf.tasks.tag_schemes import tag_parts


def entities(graph: TextGraph, text: tf.Tensor) -> Tensors:
    rows = _rows_with_spans(graph, text)
    found = tf.map_fn(lambda row: _row_entities(graph.task, row), rows, fn_output_signature=tf.string)
    return {"entities": found, "truncated": rows["truncated"]}


def answers(graph: TextGraph, question: tf.Tensor, context: tf.Tensor) -> Tensors:
    whole, limit = graph.tokenizer.tokenize(question), question_limit(graph.task.length)
    rows = _rows_with_spans(graph, context, whole[:, :limit])
    types = {"answer": tf.string, "start": tf.int32, "end": tf.int32, "score": tf.float32}
    found = tf.map_fn(lambda row: _row_answer(graph.task, row), rows, fn_output_signature=types)
    return {**found, "truncated": rows["truncated"] | (whole.row_lengths() > limit)}


def _rows_with_spans(graph: TextGraph, text: tf.Tensor, *before: tf.RaggedTensor) -> Tensors:
    """With the bytes of each token of `text`, and how many of them the row has `kept`."""
    ids, starts, ends = graph.tokenizer.tokenize_with_offsets(text)
    rows = graph.run(*before, ids)
    kept = tf.reduce_sum(rows["segment_ids"], 1) - 1 if before else tf.reduce_sum(rows["mask"], 1) - 2
    spans = {"starts": tf.cast(starts.to_tensor(), tf.int32), "ends": tf.cast(ends.to_tensor(), tf.int32)}
    return {**rows, **spans, "text": text, "kept": kept}


def _character_spans(row: Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The text's code points, and each kept token's span in them, without the spaces before it."""
    codes, offsets = tf.strings.unicode_decode_with_offsets(row["text"], "UTF-8")
    offsets = tf.cast(offsets, tf.int32)
    starts, ends = (tf.searchsorted(offsets, row[key][: row["kept"]]) for key in ("starts", "ends"))
    spaces = [code for code in range(0x3001) if chr(code).isspace()]
    visible = tf.cumsum(tf.cast(tf.reduce_all(tf.not_equal(codes[:, None], spaces), -1), tf.int32))
    before = tf.gather(tf.pad(visible, [[1, 0]]), starts)
    return codes, tf.minimum(tf.searchsorted(visible, before, side="right"), ends), ends


def _row_entities(task: Task, row: Tensors) -> tf.Tensor:
    codes, starts, ends = _character_spans(row)
    ids, labels = row["ids"][1 : 1 + row["kept"]], task.card.labels
    begins_word = word_starts(ids[None], task.tokenizer)[0, : row["kept"]]
    firsts = tf.cast(tf.where(begins_word)[:, 0], tf.int32)
    lasts = tf.concat([firsts, [row["kept"]]], 0)[1:] - 1
    scores = tf.gather(row["scores"], firsts + 1)
    best = tf.argmax(scores, -1)

    parts = [tag_parts(label) for label in labels]
    kinds = tf.gather([json.dumps(each.kind) if each.kind else "" for each in parts], best)
    closed_before = tf.concat([[False], tf.gather([each.closes for each in parts], best)], 0)[:-1]
    explicit = tf.gather([each.opens for each in parts], best) | closed_before
    inside = kinds != ""
    breaks = explicit | (kinds != tf.concat([[""], kinds], 0)[:-1])
    first_words = tf.where(inside & breaks)[:, 0]
    last_words = tf.where(inside & tf.concat([breaks, [True]], 0)[1:])[:, 0]
    totals = tf.pad(tf.cumsum(tf.reduce_max(scores, -1)), [[1, 0]])
    score = (tf.gather(totals, last_words + 1) - tf.gather(totals, first_words)) / tf.cast(
        last_words - first_words + 1, tf.float32
    )
    start, end = tf.gather(starts, tf.gather(firsts, first_words)), tf.gather(ends, tf.gather(lasts, last_words))

    escapes = [json.dumps(chr(code))[1:-1] for code in range(128)]
    plain = tf.strings.unicode_encode(codes[:, None], "UTF-8")
    escaped = tf.where(codes < 128, tf.gather(escapes, tf.minimum(codes, 127)), plain)
    texts = '"' + tf.strings.reduce_join(tf.gather(escaped, tf.ragged.range(start, end)), -1) + '"'
    return json_list(json_objects(text=texts, label=tf.gather(kinds, first_words), start=start, end=end, score=score))


def _row_answer(task: Task, row: Tensors) -> Tensors:
    codes, starts, ends = _character_spans(row)
    size = tf.reduce_sum(row["mask"])
    second, places = size - 1 - row["kept"], tf.range(size)
    start_logits, end_logits = row["start_logits"][:size], row["end_logits"][:size]
    in_context, extra = (places >= second) & (places < size - 1), places[None, :] - places[:, None]
    allowed = in_context[:, None] & in_context[None, :] & (extra >= 0) & (extra < MAX_ANSWER)
    totals = tf.reshape(tf.where(allowed, start_logits[:, None] + end_logits[None, :], float("-inf")), [-1])
    best = tf.argmax(totals, output_type=tf.int32)
    abstains = tf.equal(row["kept"], 0)
    if task.card.no_answer:
        abstains |= start_logits[0] + end_logits[0] > totals[best]
    first, last = (tf.where(abstains, 0, index) for index in (best // size, best % size))
    start, end = tf.pad(starts, [[second, 0]])[first], tf.pad(ends, [[second, 0]])[last]
    score = tf.nn.softmax(start_logits)[first] * tf.nn.softmax(end_logits)[last]
    return {"answer": tf.strings.unicode_encode(codes[start:end], "UTF-8"), "start": start, "end": end, "score": score}
