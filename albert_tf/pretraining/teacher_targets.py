"""The teacher's targets for each example: a vector for the text, and a state for each of the student's tokens.

The targets are computed once, and kept in a file of int8 rows. An example has one row for its vector, then one for each
token. The losses are cosines, so each row is scaled to fill the range of int8, and no scale is stored.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.data.dataset import Batch
from albert_tf.data.fixed_corpus import FixedCorpus
from albert_tf.data.fixed_examples import TextExample
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.runner import run_rows
from albert_tf.tasks.features import Row
from albert_tf.text.tokenizer import Span, Tokenizer
from albert_tf.training import teacher_cache
from albert_tf.training.run_files import TEACHER_TARGETS
from albert_tf.training.teacher_cache import TeacherCache, require_finite

# The student learns the token states at this share of the teacher's depth. Learning the last layer's states costs 3
# points on entities.
DEPTH = 2 / 3


class Teacher(KerasEngine):
    """Runs the teacher on an example's unmasked text, with the teacher's own vocabulary."""

    def __init__(self, model: TaskModel, tokenizer: Tokenizer) -> None:
        super().__init__(model)
        self.tokenizer, self.width = tokenizer, model.config.hidden_size
        self.batch_tokens = max(self.batch_tokens, 2048)

    def outputs(self, inputs: Tensors) -> Tensors:
        backbone, earlier = self.model.backbone, list[tf.Tensor]()
        last = backbone.encode_at_once(inputs, None, None, earlier.append)
        layers = [*earlier, last]
        states = backbone.as_batch(layers[round(DEPTH * len(layers)) - 1], inputs["mask"])
        vector = unit_length(pool_states(last, inputs["mask"], self.model.card.pooling))
        return {"states": tf.cast(states, tf.float32), "vector": vector}

    def read(self, examples: Sequence[TextExample], student: Tokenizer) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns the vectors [examples, width], and each example's states at the student's tokens [length, width]."""
        special, limit = self.tokenizer.special, self.model.config.max_position_embeddings - 2
        rows, places = [], []
        for example in examples:
            text = self.model.card.prefixed(example.text)
            ids, spans = self.tokenizer.encode_with_spans(text)
            ids, spans = ids[:limit], spans[:limit]
            rows.append(Row([special.cls, *ids, special.sep], len(ids) + 2))
            _, join, own_spans = example.encode(student)
            found = (1 + covering_tokens(own_spans, spans, len(text) - len(example.text))).tolist()
            first, second, end = found[:join], found[join:], len(ids) + 1
            places.append([0, *first, end, *second, end] if second else [0, *first, end])
        outputs = run_rows(self, rows)
        states = [output["states"][chosen] for output, chosen in zip(outputs, places, strict=True)]
        return np.stack([output["vector"] for output in outputs]), states


def covering_tokens(ours: list[Span], theirs: list[Span], shift: int = 0) -> np.ndarray:
    """Returns, for each student token in `ours`, the index of the teacher token that covers its middle character.

    If no token in `theirs` covers that character, the next one is taken. The teacher's text has `shift` extra
    characters at its start.
    """
    middles = [shift + (start + end) // 2 for start, end in ours]
    found = np.searchsorted([end for _, end in theirs], middles, side="right")
    return np.minimum(found, max(len(theirs) - 1, 0))


class _Scaling:
    """Centres the vectors and standardises the states, with statistics from a subset of them."""

    def __init__(self, vectors: np.ndarray, states: list[np.ndarray], student_width: int) -> None:
        tokens, width = np.concatenate(states), vectors.shape[1]
        self.vector_mean, self.mean, self.deviation = vectors.mean(0), tokens.mean(0), tokens.std(0) + 1e-6
        self.directions = np.eye(width, dtype=np.float32)
        if student_width < width:  # a narrower student learns only the principal components, which come first
            centred = vectors - self.vector_mean
            self.directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
            self.directions[:, student_width:] = 0

    def rows(self, vectors: np.ndarray, states: list[np.ndarray]) -> np.ndarray:
        vectors = (vectors - self.vector_mean) @ self.directions
        parts = [
            (vector[None], (own - self.mean) / self.deviation) for vector, own in zip(vectors, states, strict=True)
        ]
        rows = np.concatenate([part for pair in parts for part in pair])
        rows *= 127 / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-12)
        return np.rint(rows).astype(np.int8)


class Targets:
    """Gathers a batch's `teacher_vector` [rows, student's width] and `teacher_states` [rows, length, width]."""

    def __init__(self, cache: TeacherCache, first: int, student_width: int) -> None:
        self.cache, self.first, self.student_width = cache, first, student_width

    def __call__(self, members: tf.Tensor, length: tf.Tensor | int) -> Batch:
        rows = self.cache.gather(self.first + members, length + 1)
        missing = max(self.student_width - self.cache.width, 0)
        vector = tf.pad(rows[:, 0, : self.student_width], [[0, 0], [0, missing]])
        return {"teacher_vector": vector, "teacher_states": rows[:, 1:]}


def cache_targets(teacher: Teacher, corpus: FixedCorpus, student_width: int, work: Path) -> tuple[Targets, Targets]:
    """Returns the targets of the training examples, and the targets of the held-out examples."""
    examples = [*corpus.train.examples, *corpus.held_out.examples]
    first = functools.cache(lambda: teacher.read(examples[: teacher_cache.CHUNK], corpus.tokenizer))
    scaling = functools.cache(lambda: _Scaling(*first(), student_width))

    def read(chosen: slice) -> np.ndarray:
        scale = scaling()
        vectors, states = teacher.read(examples[chosen], corpus.tokenizer) if chosen.start else first()
        require_finite(vectors)
        return scale.rows(vectors, states)

    sizes = np.concatenate([corpus.train.lengths, corpus.held_out.lengths]) + 1
    cache = TeacherCache(work / TEACHER_TARGETS, sizes, teacher.width, np.int8, read)
    return Targets(cache, 0, student_width), Targets(cache, len(corpus.train), student_width)
