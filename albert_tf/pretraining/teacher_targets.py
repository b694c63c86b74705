"""What a teacher makes of each example: its vector for the text, and its state for each of the student's tokens.

They are computed once, and kept in a file of int8 rows. An example has a row for its vector, then one for each token.
The losses are cosines, so each row is scaled to fill the range of int8, and no scale is stored.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from albert_tf.core.disk import naming
from albert_tf.core.errors import AlbertError, ResumableError, note
from albert_tf.data.dataset import Batch
from albert_tf.data.fixed_corpus import EncodedExamples, FixedCorpus
from albert_tf.data.fixed_examples import TextExample
from albert_tf.data.samples import Extents, mapped_table
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.layers import Tensors
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import run_rows
from albert_tf.runtime.progress import Meter
from albert_tf.tasks.features import Row
from albert_tf.text.tokenizer import Span, Tokenizer
from albert_tf.training.run_files import TEACHER_TARGETS

CHUNK = 4096  # examples whose states are held at a time; a stopped run goes on from the last whole chunk
DEPTH = 2 / 3  # of the layer whose token states are learnt; the last one's cost 3 points on entities


class Teacher(KerasEngine):
    """Reads an example's text, unmasked and with its own vocabulary."""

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
        """The vectors [examples, width], and for each example the states at the student's tokens [length, width]."""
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
    """For each of our tokens, which of theirs covers its middle character, or else is the next after it.

    Their text has `shift` more characters at its start.
    """
    middles = [shift + (start + end) // 2 for start, end in ours]
    found = np.searchsorted([end for _, end in theirs], middles, side="right")
    return np.minimum(found, max(len(theirs) - 1, 0))


class _Scaling:
    """Centres the vectors and standardises the states, by a sample of them."""

    def __init__(self, vectors: np.ndarray, states: list[np.ndarray], student_width: int) -> None:
        tokens, width = np.concatenate(states), vectors.shape[1]
        self.vector_mean, self.mean, self.deviation = vectors.mean(0), tokens.mean(0), tokens.std(0) + 1e-6
        self.directions = np.eye(width, dtype=np.float32)
        if student_width < width:  # the student has room only for the main directions, which go first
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

    def __init__(self, table: tf.Variable, examples: EncodedExamples, first_row: int, student_width: int) -> None:
        self.table, self.first_row, self.student_width = table, first_row, student_width
        self.extents = Extents(examples.lengths + 1)

    def __call__(self, members: tf.Tensor, length: tf.Tensor | int) -> Batch:
        places = self.extents.places(members, length + 1)[0]
        rows = tf.cast(tf.gather(self.table.value(), self.first_row + places), tf.float32)
        missing = max(self.student_width - self.table.shape[1], 0)
        vector = tf.pad(rows[:, 0, : self.student_width], [[0, 0], [0, missing]])
        return {"teacher_vector": vector, "teacher_states": rows[:, 1:]}


def cache_targets(teacher: Teacher, corpus: FixedCorpus, student_width: int, work: Path) -> tuple[Targets, Targets]:
    """Those of the training examples and of the held-out ones. The teacher reads what the file still lacks."""
    path, examples = work / TEACHER_TARGETS, [*corpus.train.examples, *corpus.held_out.examples]
    starts = np.cumsum([0, *(corpus.train.lengths + 1), *(corpus.held_out.lengths + 1)])  # of each example's rows
    stored = path.stat().st_size if path.exists() else 0
    if stored != starts[-1] * teacher.width:
        done = int(np.searchsorted(starts * teacher.width, stored, side="right") - 1) // CHUNK * CHUNK
        _require_room(work, int(starts[-1]) * teacher.width, stored)
        first = teacher.read(examples[:CHUNK], corpus.tokenizer)
        scaling, meter = _Scaling(*first, student_width), Meter("The teacher", len(examples), done)
        with meter.shown(), naming(path), path.open("ab") as file:
            file.truncate(starts[done] * teacher.width)
            for start in range(done, len(examples), CHUNK):
                vectors, states = teacher.read(examples[start : start + CHUNK], corpus.tokenizer) if start else first
                if not np.isfinite(vectors).all():
                    raise AlbertError("the teacher's outputs are not finite; try --precision float32")
                file.write(scaling.rows(vectors, states).tobytes())
                file.flush()
                os.fsync(file.fileno())
                meter.advance(len(vectors))
    table = mapped_table(path, np.int8, (int(starts[-1]), teacher.width))
    held_out = Targets(table, corpus.held_out, int(starts[len(corpus.train)]), student_width)
    return Targets(table, corpus.train, 0, student_width), held_out


def _require_room(work: Path, needed: int, stored: int) -> None:
    note(f"The teacher reads the examples once. Its outputs need {needed / 1e6:,.0f} MB in {work}, until the run ends")
    if (free := shutil.disk_usage(work).free) < needed - stored:
        message = f"{work}: the teacher's outputs need {needed / 1e6:,.0f} MB, and only {free / 1e6:,.0f} MB are free"
        if stored:
            raise ResumableError(f"{message}; make room, and the same command resumes")
        raise AlbertError(f"{message}; make room, choose another --out, or train for fewer --steps")
