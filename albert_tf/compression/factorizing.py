"""ALBERT's factorized embedding for a student: narrow vectors, and one projection to the encoder's width."""

import numpy as np
from scipy.linalg import null_space

from albert_tf.modeling.backbone import AlbertBackbone
from albert_tf.tasks.features import Sample, pad_rows

FITTED_ROWS, FITTED_TOKENS = 2000, 40_000
TABLES = ("words", "positions", "segments")


def factorize(
    teacher: AlbertBackbone, student: AlbertBackbone, old_ids: np.ndarray, samples: list[Sample], seed: int
) -> None:
    """Keeps the main directions of the teacher's embedding, and fits the projection that restores its output."""
    inputs = _fitted_inputs(samples, len(old_ids), seed)
    is_real, as_teacher = inputs["mask"].ravel() > 0, {**inputs, "ids": old_ids[inputs["ids"]]}
    tables = {name: getattr(teacher.embeddings, name).numpy() for name in TABLES if hasattr(teacher.embeddings, name)}
    tables["words"] = tables["words"][old_ids]
    tables = {name: table - table.mean(axis=1, keepdims=True) for name, table in tables.items()}  # as the norm will

    positions = np.indices(inputs["ids"].shape)[1]
    places = {"words": inputs["ids"], "segments": inputs["segment_ids"], "positions": positions}
    sums = np.sum([table[places[name].ravel()[is_real]] for name, table in tables.items()], axis=0)
    width = student.config.embedding_size
    # One direction is given up, so that the narrow vectors have a mean of 0, and lose nothing to the student's norm.
    directions = np.linalg.eigh(sums.T @ sums)[1][:, 1 - width :] @ null_space(np.ones((1, width))).T
    for name, table in tables.items():
        getattr(student.embeddings, name).assign(table @ directions)

    narrow = np.asarray(student.embeddings(inputs["ids"], inputs["segment_ids"]), float).reshape(len(is_real), -1)
    wanted = np.asarray(teacher.embed(as_teacher, None), float)[is_real]
    fitted = np.linalg.lstsq(np.pad(narrow[is_real], ((0, 0), (0, 1)), constant_values=1), wanted, rcond=1e-4)[0]
    student.projection.set_weights([fitted[:-1], fitted[-1]])


def _fitted_inputs(samples: list[Sample], vocab_size: int, seed: int) -> dict[str, np.ndarray]:
    """Rows of the user's, with half of their tokens drawn anew, so that the words they lack count too."""
    rng = np.random.default_rng(seed)
    rows = [samples[index].rows[0] for index in rng.integers(len(samples), size=FITTED_ROWS)]
    inputs = pad_rows(rows[: np.searchsorted(np.cumsum([len(row.ids) for row in rows]), FITTED_TOKENS) + 1])
    drawn = rng.integers(vocab_size, size=inputs["ids"].shape, dtype=np.int32)
    return {**inputs, "ids": np.where(rng.random(drawn.shape) < 0.5, drawn, inputs["ids"])}
