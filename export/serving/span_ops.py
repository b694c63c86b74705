"""Finds entities and answer spans in texts of any length, with TensorFlow ops."""

import json
from typing import NamedTuple, cast

import numpy as np
import tensorflow as tf
from albert_tf.export.serving.json_ops import json_list, json_objects
from albert_tf.export.serving.text_graph import TextGraph

from albert_tf.data.masking import word_starts
from albert_tf.modeling.layers import Tensors
from albert_tf.tasks import tag
from albert_tf.tasks.answer import overlap_for, question_limit
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import MAX_TEXT
from albert_tf.tasks.intent import TAG_SCORES, Intent
from albert_tf.tasks.reading.tag_schemes import LEAST_SCORE, tag_parts


class _Text(NamedTuple):
    """One text of a batch, after the network has run on its windows."""

    codes: tf.Tensor  # its code points
    ids: tf.Tensor  # [tokens]
    starts: tf.Tensor  # each token's first code point, after any spaces before it
    ends: tf.Tensor
    room: tf.Tensor  # the number of text tokens in a full window
    step: tf.Tensor  # the number of tokens from the start of one window to the next
    windows: Tensors  # the network's inputs and outputs, [windows, length, ...]


class _Windows:
    """Cuts each text of a batch into overlapping windows, and runs the network on them.

    If there is a `question`, it comes before each window of its text.
    """

    def __init__(
        self, graph: TextGraph, text: tf.Tensor, overlap: int, question: tf.RaggedTensor | None = None
    ) -> None:
        # A text past the limit is cut and not refused. On a server, an error would fail every request in the batch.
        self.is_cut = tf.strings.length(text, unit="UTF8_CHAR") > MAX_TEXT
        text = tf.strings.substr(text, 0, MAX_TEXT, unit="UTF8_CHAR")
        self.text, self.tokens = text, graph.tokenizer.tokenize_with_offsets(text)
        ids = self.tokens[0]
        sizes = ids.row_lengths()
        self.room = (
            graph.task.length - 2 + 0 * sizes if question is None else graph.task.room_in_pair - question.row_lengths()
        )
        self.step = self.room - tf.minimum(self.room // 2, overlap)
        firsts = tf.ragged.range(
            0 * sizes, tf.maximum(sizes - self.room, 0) + self.step, self.step
        )  # [texts, (windows)]
        self.splits, owners = firsts.row_splits, firsts.value_rowids()
        origins = tf.gather(ids.row_starts(), owners)
        ends = tf.minimum(firsts.values + tf.gather(self.room, owners), tf.gather(sizes, owners))
        parts = tf.gather(ids.values, tf.ragged.range(origins + firsts.values, origins + ends))
        self.rows = graph.run(parts) if question is None else graph.run(tf.gather(question, owners), parts)

    def of_text(self, index: tf.Tensor) -> _Text:
        codes, offsets = tf.strings.unicode_decode_with_offsets(self.text[index], "UTF-8")
        ids, *in_bytes = (each[index] for each in self.tokens)
        starts, ends = (tf.searchsorted(offsets, tf.cast(each, offsets.dtype)) for each in in_bytes)
        spaces = [code for code in range(0x3001) if chr(code).isspace()]
        visible = tf.cumsum(tf.cast(tf.reduce_all(tf.not_equal(codes[:, None], spaces), -1), tf.int32))
        before = tf.gather(tf.pad(visible, [[1, 0]]), starts)
        starts = tf.minimum(tf.searchsorted(visible, before, side="right"), ends)
        room, step = (tf.cast(each[index], tf.int32) for each in (self.room, self.step))
        windows = {name: rows[self.splits[index] : self.splits[index + 1]] for name, rows in self.rows.items()}
        return _Text(codes, ids, starts, ends, room, step, windows)


def entities(graph: TextGraph, text: tf.Tensor) -> Tensors:
    windows, numbers = _Windows(graph, text, tag.OVERLAP), tf.range(tf.size(text))
    found = tf.map_fn(
        lambda i: _entities(cast(tag.Tag, graph.task), windows.of_text(i)), numbers, fn_output_signature=tf.string
    )
    return {"entities": found, "truncated": windows.is_cut}


def intents(graph: TextGraph, text: tf.Tensor) -> Tensors:
    """Returns each text's `scores`, averaged over its windows, and the `entities` that its best label allows."""
    task, windows, numbers = cast(Intent, graph.task), _Windows(graph, text, tag.OVERLAP), tf.range(tf.size(text))
    scores = tf.reduce_mean(tf.RaggedTensor.from_row_splits(windows.rows["scores"], windows.splits), 1)
    allowed = tf.gather(task.allowed, tf.argmax(scores, -1))
    windows.rows = {**windows.rows, "scores": windows.rows[TAG_SCORES]}
    found = tf.map_fn(
        lambda i: _entities(task.tagger, windows.of_text(i), allowed[i]), numbers, fn_output_signature=tf.string
    )
    return {"scores": scores, "entities": found, "truncated": windows.is_cut}


def answers(graph: TextGraph, question: tf.Tensor, context: tf.Tensor) -> Tensors:
    task, whole = graph.task, graph.tokenizer.tokenize(question)
    limit, numbers = question_limit(task.length), tf.range(tf.size(context))
    windows = _Windows(graph, context, overlap_for(task.card), whole[:, :limit])
    types = {"answer": tf.string, "start": tf.int32, "end": tf.int32, "score": tf.float32}
    found = tf.map_fn(lambda i: _answer(task, windows.of_text(i)), numbers, fn_output_signature=types)
    return {**found, "truncated": (whole.row_lengths() > limit) | windows.is_cut}


def best_tags(scores: tf.Tensor, valid: np.ndarray, allowed: tf.Tensor | None = None) -> tf.Tensor:
    """Does what `tag_schemes.best_tags` does (Viterbi decoding), in TensorFlow ops."""
    never, count = float("-inf"), valid.shape[1]
    steps = tf.where(valid if allowed is None else tf.logical_and(valid, allowed), 0.0, never)

    def forward(before: tuple[tf.Tensor, tf.Tensor], logs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        ways = before[0][:, None] + steps
        ends = tf.reduce_max(ways, 0) + logs
        return tf.concat([ends - tf.reduce_max(ends), [never]], 0), tf.argmax(ways, 0, output_type=tf.int32)

    # A scan needs at least one word, so a text without words gets one word of padding.
    words, logs = tf.shape(scores)[0], tf.math.log(tf.maximum(scores, LEAST_SCORE))
    logs = tf.pad(logs, [[0, tf.maximum(1 - words, 0)], [0, 0]])
    totals, came_from = tf.scan(forward, logs, (tf.constant([never] * count + [0.0]), tf.zeros([count], tf.int32)))
    last = tf.argmax(totals[-1], output_type=tf.int32)
    before_each = tf.scan(lambda tag, origins: origins[tag], came_from, last, reverse=True)
    return tf.concat([before_each[1:], [last]], 0)[:words]


def _entities(task: tag.Tag, text: _Text, allowed: tf.Tensor | None = None) -> tf.Tensor:
    count, labels = tf.size(text.ids), task.card.labels
    firsts = tf.cast(tf.where(word_starts(text.ids[None], task.tokenizer)[0, :count])[:, 0], tf.int32)
    lasts = tf.concat([firsts, [count]], 0)[1:] - 1
    # Where two windows overlap, each supplies the scores for the half that is nearer to its middle.
    window = (firsts - (text.room + text.step) // 2) // text.step + 1
    window = tf.clip_by_value(window, 0, tf.shape(text.windows["ids"])[0] - 1)
    scores = tf.gather_nd(text.windows["scores"], tf.stack([window, firsts - window * text.step + 1], 1))
    best = best_tags(scores, task.valid_steps, allowed)

    parts = [tag_parts(label) for label in labels]
    # This is the JSON after the key "label": the entity type, and then the role with its key, if there is one.
    named = [json.dumps(tag.label_and_role(each.kind)).removeprefix('{"label": ')[:-1] for each in parts]
    kinds = tf.gather([name if each.kind else "" for name, each in zip(named, parts, strict=True)], best)
    closed_before = tf.concat([[False], tf.gather([each.closes for each in parts], best)], 0)[:-1]
    explicit = tf.gather([each.opens for each in parts], best) | closed_before
    inside = kinds != ""
    breaks = explicit | (kinds != tf.concat([[""], kinds], 0)[:-1])
    first_words = tf.where(inside & breaks)[:, 0]
    last_words = tf.where(inside & tf.concat([breaks, [True]], 0)[1:])[:, 0]
    tag_scores = tf.gather(scores, best, batch_dims=1)
    score = tf.reduce_mean(tf.gather(tag_scores, tf.ragged.range(first_words, last_words + 1)), 1)
    start = tf.gather(text.starts, tf.gather(firsts, first_words))
    end = tf.gather(text.ends, tf.gather(lasts, last_words))

    escapes = [json.dumps(chr(code))[1:-1] for code in range(128)]
    plain = tf.strings.unicode_encode(text.codes[:, None], "UTF-8")
    escaped = tf.where(text.codes < 128, tf.gather(escapes, tf.minimum(text.codes, 127)), plain)
    quoted = '"' + tf.strings.reduce_join(tf.gather(escaped, tf.ragged.range(start, end)), -1) + '"'
    return json_list(json_objects(text=quoted, label=tf.gather(kinds, first_words), start=start, end=end, score=score))


def _answer(task: Task, text: _Text) -> Tensors:
    windows, never, longest = text.windows, float("-inf"), min(task.card.max_answer, task.length)
    starts, ends = (tf.where(windows["mask"] > 0, windows[name], never) for name in ("start_logits", "end_logits"))
    places, context = tf.range(tf.shape(starts)[1]), task.length - 1 - text.room  # where a window's tokens begin
    in_context = (places >= context) & (places < tf.reduce_sum(windows["mask"], 1, keepdims=True) - 1)
    padded_ends = tf.pad(tf.where(in_context, ends, never), [[0, 0], [0, longest]], constant_values=never)
    band = tf.gather(
        padded_ends, places[:, None] + tf.range(longest), axis=1
    )  # [windows, first token, tokens after it]
    totals = tf.where(in_context, starts, never)[..., None] + band
    best = tf.argmax(tf.reshape(totals, [-1]), output_type=tf.int32)
    window, first, after = tf.unstack(tf.unravel_index(best, tf.shape(totals)), 3)

    no_answers = starts[:, 0] + ends[:, 0]
    abstains = tf.equal(tf.size(text.ids), 0)
    if task.card.no_answer:
        abstains |= tf.reduce_min(no_answers) > tf.reduce_max(totals)
    window = tf.where(abstains, tf.argmin(no_answers, output_type=tf.int32), window)
    first, last = (tf.where(abstains, 0, place) for place in (first, first + after))
    # From a place in the row to a token of the text, counted from 1 because 0 means no answer.
    shift = tf.where(abstains, 0, window * text.step - context + 1)
    start, end = tf.pad(text.starts, [[1, 0]])[first + shift], tf.pad(text.ends, [[1, 0]])[last + shift]
    score = tf.nn.softmax(starts[window])[first] * tf.nn.softmax(ends[window])[last]
    quoted = tf.strings.unicode_encode(text.codes[start:end], "UTF-8")
    return {"answer": quoted, "start": start, "end": end, "score": score}
