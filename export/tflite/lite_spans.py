"""Finds entities and answer spans in the overlapping windows of a text, with TFLite's built-in ops."""

import math
from typing import cast

import numpy as np
import tensorflow as tf
from albert_tf.export.tflite.lite_ops import added_at, as_int, look_up, places_in, places_of, shifted
from albert_tf.export.tflite.lite_rows import Reading, Windows
from albert_tf.export.tflite.lite_tokenizer import Tokens

from albert_tf.modeling.layers import Tensors
from albert_tf.tasks import tag
from albert_tf.tasks.answer import overlap_for, question_limit
from albert_tf.tasks.intent import TAG_SCORES, Intent
from albert_tf.tasks.reading.tag_schemes import LEAST_SCORE, tag_parts
from albert_tf.text.tokenizer import Tokenizer

NEVER = -1e4  # the logit of something impossible; it fits in float16
BYTES_FOR_AN_ENTITY = 8  # the outputs have room for one entity in this many bytes of the input


def entities(reading: Reading) -> Tensors:
    windows = reading.in_windows(tag.OVERLAP)
    found, scores, count = _entities(reading, cast(tag.Tag, reading.task), windows, windows.outputs["scores"])
    return {"entities": found, "scores": scores, "count": count}


def intent(reading: Reading) -> Tensors:
    task, windows = cast(Intent, reading.task), reading.in_windows(tag.OVERLAP)
    of_labels = tf.reshape(tf.reduce_mean(windows.outputs["scores"], 0), [1, len(task.card.labels)])
    allowed = look_up(task.allowed, tf.argmax(of_labels, 1, tf.int32)) > 0
    found, scores, count = _entities(reading, task.tagger, windows, windows.outputs[TAG_SCORES], allowed)
    return {"scores": of_labels, "entities": found, "entity_scores": scores, "count": count}


def best_tags(logs: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    """Does what `tag_schemes.best_tags` does (Viterbi decoding), in TFLite's built-in ops.

    `logs` has the logarithms of the scores, [words + 1, tags]. Its last row is not read.
    """
    count, words = logs.shape[1], tf.shape(logs)[0] - 1
    steps = tf.where(valid, 0.0, NEVER)

    def forward(word: tf.Tensor, totals: tf.Tensor, came_from: tf.Tensor) -> tuple[tf.Tensor, ...]:
        ways = tf.expand_dims(totals, 1) + steps
        ends = tf.reduce_max(ways, 0) + tf.gather(logs, word)
        totals = tf.concat([ends - tf.reduce_max(ends), [NEVER]], 0)
        return word + 1, totals, tf.concat([came_from, tf.argmax(ways, 0, tf.int32)], 0)

    def backward(word: tf.Tensor, tags: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return word - 1, tf.concat([tf.gather(came_from, word * count + tags[:1]), tags], 0)

    scalar, vector = tf.TensorShape([]), tf.TensorShape([None])
    start = 0, tf.constant([NEVER] * count + [0.0]), tf.zeros([count], tf.int32)  # one dummy row, so it is never empty
    shapes = scalar, tf.TensorShape([count + 1]), vector
    _, totals, came_from = tf.while_loop(lambda word, *_: word < words, forward, start, shapes)
    last = tf.reshape(tf.argmax(totals[:count], 0, tf.int32), [1])
    tags = tf.while_loop(lambda word, _: word > 1, backward, (words, last), (scalar, vector))[1]
    return tf.concat([tags, [0]], 0)[: words + 1]


def _word_starts(tokens: Tokens, tokenizer: Tokenizer) -> tf.Tensor:
    """Returns the same places as `Tokenizer.word_starts`, followed by the number of tokens."""
    opens, closes = (look_up(edges, tokens.ids) > 0 for edges in tokenizer.word_edges)
    starts = (opens | shifted(closes, True)) & tf.not_equal(shifted(tokens.ids, -2), tokenizer.bare_space)
    return places_of(starts | tf.equal(places_in(tokens.ids), tokens.size))


def _entities(
    reading: Reading, task: tag.Tag, text: Windows, token_scores: tf.Tensor, allowed: tf.Tensor | bool = True
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the entities, their scores and their count. The entities are [1, most, 3]: start, end and type."""
    labels, most = task.card.labels, max(reading.texts[0].shape[0] // BYTES_FOR_AN_ENTITY, 1)
    firsts = _word_starts(text.tokens, task.tokenizer)  # [words + 1]
    # Where two windows overlap, each supplies the scores for the half that is nearer to its middle.
    window = (firsts - (text.room + text.step) // 2) // text.step + 1
    window = tf.minimum(tf.maximum(window, 0), tf.shape(text.mask)[0] - 1)
    cells = window * tf.shape(text.mask)[1] + firsts - window * text.step + 1
    scores = tf.gather(tf.reshape(token_scores, [-1, len(labels)]), cells)
    best = best_tags(tf.maximum(tf.math.log(scores), math.log(LEAST_SCORE)), tf.logical_and(task.valid_steps, allowed))

    parts, words = [tag_parts(label) for label in labels], places_in(firsts)
    numbers = [task.entity_types.index(each.kind) + 1 if each.kind else 0 for each in parts]
    is_last = tf.equal(words, tf.shape(words)[0] - 1)
    kinds = look_up(numbers, best) * as_int(~is_last)
    opens, closes = (look_up(marks, best) > 0 for marks in list(zip(*parts, strict=True))[1:])
    breaks = opens | shifted(closes, True) | tf.not_equal(kinds, shifted(kinds, 0)) | is_last

    # The breaks divide the words into runs, and the last run is empty. A run that is not an entity is written past the
    # end of the outputs, and so is dropped.
    run_starts = places_of(breaks)
    run_ends = tf.concat([run_starts, tf.shape(words)], 0)[1:]
    tag_scores = tf.gather(tf.reshape(scores, [-1]), words * len(labels) + best)
    totals = added_at(tf.cumsum(as_int(breaks)) - 1, tag_scores, tf.shape(run_starts)[0])
    kinds = tf.gather(kinds, run_starts)
    after = tf.gather(firsts, tf.minimum(run_ends, tf.shape(words)[0] - 1))
    start = tf.gather(text.tokens.starts, tf.gather(firsts, run_starts))
    found = tf.stack([start, tf.gather(text.tokens.ends, tf.maximum(after - 1, 0)), kinds - 1], 1)
    is_entity = as_int(kinds > 0)
    places = tf.expand_dims(tf.where(kinds > 0, tf.minimum(tf.cumsum(is_entity) - 1, most), most), 1)
    count = tf.reduce_sum(is_entity, keepdims=True)
    reading.truncated |= count > most
    return (
        tf.reshape(tf.scatter_nd(places, found, [most + 1, 3])[:most], [1, most, 3]),
        tf.reshape(
            tf.scatter_nd(places, totals / tf.cast(run_ends - run_starts, tf.float32), [most + 1])[:most], [1, most]
        ),
        tf.reshape(tf.minimum(count, most), [1]),
    )


def answer(reading: Reading) -> Tensors:
    task = reading.task
    text, longest = reading.in_windows(overlap_for(task.card), question_limit(task.length)), task.card.max_answer
    longest, width = min(longest, task.length), tf.shape(text.mask)[1]
    starts, ends = (tf.where(text.mask > 0, text.outputs[name], NEVER) for name in ("start_logits", "end_logits"))
    places = tf.expand_dims(tf.range(width), 0)
    in_context = (places >= text.opening) & (places < tf.reduce_sum(text.mask, 1, keepdims=True) - 1)
    padded_ends = tf.pad(tf.where(in_context, ends, NEVER), [[0, 0], [0, longest]], constant_values=NEVER)
    band = tf.gather(padded_ends, tf.reshape(places, [-1, 1]) + np.arange(longest, dtype=np.int32), axis=1)
    totals = tf.reshape(tf.expand_dims(tf.where(in_context, starts, NEVER), 2) + band, [1, -1])
    best = tf.argmax(totals, 1, tf.int32)  # [1], among [windows, first token, tokens after it]

    no_answers = tf.reshape(starts[:, :1] + ends[:, :1], [1, -1])
    abstains = tf.reshape(text.tokens.size, [1]) < 1
    if task.card.no_answer:
        abstains |= tf.reduce_min(no_answers, 1) > tf.reduce_max(totals, 1)
    answers = as_int(~abstains)
    window = tf.where(abstains, tf.argmin(no_answers, 1, tf.int32), best // (longest * width))
    first = best // longest % width * answers
    last = (first + best % longest) * answers
    shift = (window * text.step - text.opening) * answers  # from a row's places to the text's tokens
    span = tf.concat([tf.gather(text.tokens.starts, first + shift), tf.gather(text.tokens.ends, last + shift)], 0)

    def probability(logits: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(tf.nn.softmax(tf.gather(logits, window)), [-1]), place)

    score = probability(starts, first) * probability(ends, last)
    return {"span": tf.reshape(span * answers, [1, 2]), "score": tf.reshape(score, [1])}
