"""Scores of the pre-training tasks on text."""

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from albert_tf.core.errors import AlbertError
from albert_tf.data.prepare import prepare_folder, too_little_text
from albert_tf.data.pretraining import SCORED_BATCH, PretrainingBatches
from albert_tf.data.shards import Corpus, TokenCounts
from albert_tf.modeling.objectives import Pretraining
from albert_tf.options.shared import HELD_OUT_PAIRS
from albert_tf.runtime.engines import Engine, require_finite
from albert_tf.storage.corpus_files import MANIFEST
from albert_tf.tasks.features import INPUTS, Arrays
from albert_tf.tasks.pretrained import MAX_MASKS, PretrainingTask
from albert_tf.tasks.scoring.intervals import accuracy_interval
from albert_tf.text.corpus import find_files


def _masked(batch: Arrays, mask_id: int) -> np.ndarray:
    return (np.take_along_axis(batch["ids"], batch["positions"], 1) == mask_id) & (batch["word_weights"] > 0)


class Scorer:
    """Scores a Keras model on the [MASK] positions only. It also gives the loss of guessing tokens by frequency."""

    def __init__(self, objective: Pretraining, corpus: TokenCounts) -> None:
        self.mask_id, self.log_unigram = corpus.tokenizer.special.mask, corpus.log_unigram
        self.heads, scored = objective.model.card.heads, dataclasses.replace(objective, scored_id=self.mask_id)
        self.run = tf.function(
            lambda batch: (scored.sums(batch, None), scored.counts(batch)), reduce_retracing=True, autograph=False
        )

    def __call__(self, batches: Iterable[Arrays]) -> dict[str, Any]:
        sums, counts, unigram, examples = Counter[str](), Counter[str](), 0.0, 0
        for batch in batches:
            for total, part in zip((sums, counts), self.run(batch), strict=True):
                total.update({name: float(value) for name, value in part.items()})  # type: ignore[arg-type]
            unigram -= self.log_unigram[batch["words"][_masked(batch, self.mask_id)]].sum()
            examples += int(batch["weight"].sum())
        pairs = round(counts["sop_loss"])
        left_out = tuple(head for head in ("mlm", "sop") if head not in self.heads or (head == "sop" and not pairs))
        scores: dict[str, Any] = {"examples": examples}
        scores |= {name: sums[name] / max(counts[name], 1) for name in sums if not name.startswith(left_out)}
        if "mlm" not in left_out:
            scores["unigram_loss"] = float(unigram) / max(counts["mlm_loss"], 1)
        if "sop" not in left_out:
            scores["sop_interval"] = accuracy_interval(scores["sop_accuracy"], pairs)
        return scores


def evaluate_on_text(task: PretrainingTask, engine: Engine, paths: list[Path], pairs: int | None) -> dict[str, Any]:
    """Scores a pre-training task on raw text, or on the held-out part of a prepared corpus."""
    with tempfile.TemporaryDirectory() as scratch:
        data = paths[0]
        prepared = len(paths) == 1 and (data / MANIFEST).is_file()
        if not prepared:
            prepare_folder(find_files(paths), Path(scratch), task.tokenizer)
        corpus = Corpus(Path(data if prepared else scratch))
        if corpus.tokenizer.digest != task.tokenizer.digest:
            raise AlbertError(f"{data}: prepared with another vocabulary than this model's")
        stream = corpus.held_out if prepared else corpus.train
        if not len(stream):
            raise too_little_text([data])
        length = engine.length or min(task.length, 128)
        source = PretrainingBatches(stream, task.tokenizer, SCORED_BATCH, length, mask_cap=task.card.mask_cap)
        if model := getattr(engine, "model", None):
            scores = Scorer(Pretraining(model), corpus)(source.scored(pairs or HELD_OUT_PAIRS))
            require_finite([{name: np.array(value) for name, value in scores.items()}])
            return scores
        return _score_export(task, engine, source, pairs or HELD_OUT_PAIRS)


def _score_export(task: PretrainingTask, engine: Engine, source: PretrainingBatches, pairs: int) -> dict[str, Any]:
    """Returns an export's accuracy. There is no loss, since an export gives only the best guesses of its own task."""
    right: list[bool] = []
    examples = 0
    for batch in dataclasses.replace(source, mask_cap=source.mask_cap or MAX_MASKS).scored(pairs):
        for row, masked in enumerate(_masked(batch, task.tokenizer.special.mask)):
            outputs, examples = engine({name: batch[name][row : row + 1] for name in INPUTS}), examples + 1
            require_finite([outputs])
            own = {name: output[0] for name, output in outputs.items()}
            right += task.right_answers(own, batch["words"][row][masked], batch["swapped"][row])
    return {"examples": examples, f"{task.head}_accuracy": float(np.mean(right))}
