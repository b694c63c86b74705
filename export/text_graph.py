"""The TensorFlow twin of `tasks/`, for a SavedModel that takes text. Property tests hold the two equal.

A text gets one window. A nested answer (`masks`, `entities`) is a JSON string, so that every
output has one element for each text, as REST and server-side batching need.
"""

import json
from collections.abc import Callable

import tensorflow as tf

from albert_tf.runtime.engines import import_text_ops
from albert_tf.tasks.answer import MAX_ANSWER, question_limit
from albert_tf.tasks.base import Task
from albert_tf.tasks.pretrained import MAX_MASKS
from albert_tf.text.tokenizer import CLS, MASK, SEP, WORD_START

Tensors = dict[str, tf.Tensor]


class TextOps(tf.Module):
    """Holds the tokenizer. The fast one breaks ties as SentencePiece does, but gives no offsets."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        text = import_text_ops()
        needs_offsets = task.name in ("tag", "answer")
        kind = text.SentencepieceTokenizer if needs_offsets else text.FastSentencepieceTokenizer
        self.tokenizer = kind(task.tokenizer.proto)


def serve_text(
    task: Task, ops: TextOps, network: Callable[..., Tensors], text: tf.Tensor, text_b: tf.Tensor | None = None
) -> Tensors:
    tokenizer = ops.tokenizer
    source = text if text_b is None else text_b  # the text that spans point into
    first = _with_masks(tokenizer, text) if task.name == "fill-mask" else tokenizer.tokenize(text)
    second = None if text_b is None else tokenizer.tokenize(text_b)
    inputs, kept, truncated = _features(task, first, second)
    outputs = network(**inputs)

    if task.name in ("tag", "answer"):
        _, starts, ends = tokenizer.tokenize_with_offsets(source)
        spans = [tf.cast(offsets.to_tensor(), tf.int32) for offsets in (starts, ends)]
        rows = {**outputs, **inputs, "text": source, "starts": spans[0], "ends": spans[1], "kept": kept}
        decode, types = (_entities, _ENTITY_TYPES) if task.name == "tag" else (_answer, _ANSWER_TYPES)
        outputs = tf.map_fn(lambda row: decode(task, row), rows, fn_output_signature=types)
    elif task.name == "classify":
        scores = outputs["scores"]
        label = tf.gather(task.card.labels, tf.argmax(scores, -1))
        names = tf.broadcast_to(task.card.labels, tf.shape(scores))
        outputs = {"label": label, "score": tf.reduce_max(scores, -1), "scores": scores, "labels": names}
    elif task.name == "regress":
        outputs = {"value": outputs["value"][:, 0]}
    elif task.name == "order":
        outputs = {"in_order": outputs["scores"][:, 0]}
    elif task.name == "fill-mask":
        count = tf.math.count_nonzero(tf.equal(inputs["ids"], MASK), 1, dtype=tf.int32)
        outputs, truncated = {"masks": _masks(task, outputs, count)}, truncated | (count > MAX_MASKS)
    elif task.name == "embed-tokens":
        pieces = tf.gather(["", *task.tokenizer.pieces(list(range(1, len(task.tokenizer))))], inputs["ids"])
        outputs = {"pieces": pieces, "embeddings": outputs["hidden"] * tf.cast(inputs["mask"], tf.float32)[..., None]}
    return {**outputs, "truncated": truncated}


def _with_masks(tokenizer: TextOps, text: tf.Tensor) -> tf.RaggedTensor:
    parts = tf.strings.split(text, "[MASK]")
    ids = tokenizer.tokenize(parts.values)
    marked = tf.concat([tf.fill([tf.size(parts.values), 1], MASK), ids], 1)
    return tf.RaggedTensor.from_row_splits(marked.values, tf.gather(marked.row_splits, parts.row_splits))[:, 1:]


def _features(
    task: Task, first: tf.RaggedTensor, second: tf.RaggedTensor | None
) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """The network's inputs, how many pieces of the last text they hold, and whether anything was cut."""
    sides = [first] if second is None else [first, second]
    sizes = [tf.cast(side.row_lengths(), tf.int32) for side in sides]
    room = task.length - 1 - len(sides)
    if second is None:
        kept = [tf.minimum(sizes[0], room)]
    else:
        most = question_limit(task.length) if task.name == "answer" else tf.maximum(room - sizes[1], (room + 1) // 2)
        kept = [tf.minimum(sizes[0], most)]
        kept.append(tf.minimum(sizes[1], room - kept[0]))
    count = tf.size(sizes[0])
    parts = [tf.fill([count, 1], CLS)]
    for side, keep in zip(sides, kept, strict=True):
        parts += [tf.RaggedTensor.from_tensor(side[:, :room].to_tensor(), keep), tf.fill([count, 1], SEP)]
    rows = tf.concat(
        [part.with_row_splits_dtype(tf.int64) if isinstance(part, tf.RaggedTensor) else part for part in parts], 1
    )
    ids, mask = rows.to_tensor(), tf.ones_like(rows).to_tensor()
    segments = mask * tf.cast(tf.range(tf.shape(ids)[1]) >= kept[0][:, None] + 2, tf.int32)
    return {"ids": ids, "mask": mask, "segment_ids": segments}, kept[-1], tf.add_n(kept) < tf.add_n(sizes)


def _json_list(items: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    return "[" + tf.strings.reduce_join(items, -1, separator=", ") + "]"


def _json_objects(**fields: tf.Tensor) -> tf.Tensor:
    """Numbers are formatted here; a string must be JSON already."""

    def text(value: tf.Tensor) -> tf.Tensor:
        return value if value.dtype == tf.string else tf.as_string(value, 6 if value.dtype.is_floating else -1)

    return "{" + tf.strings.join([f'"{name}": ' + text(value) for name, value in fields.items()], ", ") + "}"


def _masks(task: Task, outputs: Tensors, count: tf.Tensor) -> tf.Tensor:
    pieces = task.tokenizer.pieces(list(range(len(task.tokenizer))))
    tokens = tf.gather([json.dumps(piece.replace(WORD_START, "")) for piece in pieces], outputs["token_ids"])
    lists = _json_list(_json_objects(id=outputs["token_ids"], token=tokens, score=outputs["scores"]))
    return _json_list(tf.RaggedTensor.from_tensor(lists, tf.minimum(count, MAX_MASKS)))


def _character_spans(row: Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The text's code points, and each kept piece's span in them, without the spaces before it."""
    codes, offsets = tf.strings.unicode_decode_with_offsets(row["text"], "UTF-8")
    offsets = tf.cast(offsets, tf.int32)
    starts, ends = (tf.searchsorted(offsets, row[key][: row["kept"]]) for key in ("starts", "ends"))
    spaces = [code for code in range(0x3001) if chr(code).isspace()]
    visible = tf.cumsum(tf.cast(tf.reduce_all(tf.not_equal(codes[:, None], spaces), -1), tf.int32))
    before = tf.gather(tf.pad(visible, [[1, 0]]), starts)
    return codes, tf.minimum(tf.searchsorted(visible, before, side="right"), ends), ends


_ENTITY_TYPES = {"entities": tf.string}


def _entities(task: Task, row: Tensors) -> Tensors:
    codes, starts, ends = _character_spans(row)
    ids, labels = row["ids"][1 : 1 + row["kept"]], task.card.labels
    opens, closes = (tf.constant(table) for table in task.tokenizer.word_edges)
    previous = tf.pad(ids, [[1, 0]], constant_values=CLS)[:-1]
    begins_word = (tf.gather(opens, ids) | tf.gather(closes, previous)) & (previous != task.tokenizer.bare_space)
    firsts = tf.cast(tf.where(begins_word)[:, 0], tf.int32)
    lasts = tf.concat([firsts, [row["kept"]]], 0)[1:] - 1
    scores = tf.gather(row["scores"], firsts + 1)
    best = tf.argmax(scores, -1)

    names = ["" if label == "O" else json.dumps(label[2:] if label[:2] in ("B-", "I-") else label) for label in labels]
    kinds, explicit = tf.gather(names, best), tf.gather([label[:2] == "B-" for label in labels], best)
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
    found = _json_objects(text=texts, label=tf.gather(kinds, first_words), start=start, end=end, score=score)
    return {"entities": _json_list(found)}


_ANSWER_TYPES = {"answer": tf.string, "start": tf.int32, "end": tf.int32, "score": tf.float32}


def _answer(task: Task, row: Tensors) -> Tensors:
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
