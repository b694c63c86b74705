"""Which pre-trained encoder a run starts from, where the user names none."""

import numpy as np

from albert_tf.core.disk import fingerprint, same_fingerprint
from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning.probe import FrozenEncoder, can_probe
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import WEIGHTS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

SMALL_MODEL = "sentence-transformers/paraphrase-albert-small-v2"  # it has the vocabulary of base
TRIAL_TOKENS, TRIAL_FEWEST = 20_000, 200  # the trial reads this many tokens, but at least this many examples
CLEAR_LEAD = 0.8  # base gains more from tuning, so the small model must have under this share of its loss


def weights_fingerprint(source: ModelFolder) -> str:
    return fingerprint([source.path / WEIGHTS])


def open_small() -> ModelFolder:
    return ModelFolder.open(SMALL_MODEL)


def stored_start(base: ModelFolder, stored: str) -> ModelFolder:
    """The one that an existing run took; its trial is not repeated, as a close one could end otherwise."""
    return base if same_fingerprint(stored, weights_fingerprint(base)) else open_small()


def trial_sample(task: Task, examples: list[Example], seed: int) -> list[Example]:
    chosen: list[int] = []
    tokens = 0
    for index in np.random.default_rng(seed).permutation(len(examples)):
        if tokens >= TRIAL_TOKENS and len(chosen) >= TRIAL_FEWEST:
            break
        chosen.append(index)
        tokens += sum(len(row.ids) for part in task.scored_inputs(examples[index]) for row in task.rows(part))
    return [examples[index] for index in sorted(chosen)]


def choose_start(base: ModelFolder, task: Task, examples: list[Example], seed: int, dtype: str) -> FrozenEncoder:
    """Tries both encoders, frozen, on a sample of the examples, and says which is taken and why."""
    large = FrozenEncoder(base, task, dtype)
    if not can_probe(task) and task.has_head:
        note(f"Starting from {base.name}, the deeper encoder: no quick trial can compare them on this task")
        return large
    try:
        small = FrozenEncoder(open_small(), task, dtype)
    except AlbertError as error:
        note(f"Warning: starting from {base.name}, as the other encoder cannot be tried ({error})")
        return large
    sample = trial_sample(task, examples, seed)
    note(f"Trying two encoders, frozen, on {len(sample):,} rows (--from skips this)")
    large_loss, small_loss = (_trial_loss(encoder, sample, seed) for encoder in (large, small))
    if small_loss < CLEAR_LEAD * large_loss:
        note(f"Starting from {SMALL_MODEL}: it leads clearly, and is twice as fast")
        return small
    note(f"Starting from {base.name}: it gains more from tuning, and the small one has no clear lead")
    return large


def _trial_loss(encoder: FrozenEncoder, sample: list[Example], seed: int) -> float:
    task = encoder.definition
    metric = task.scorer.metric_for(sample)
    if task.has_head:
        probe = encoder.probe(sample, seed)
        score, loss = task.scorer.score(sample, probe.predictions)[metric], probe.loss
    else:  # nothing is fitted, so every row is unseen
        score = Predictor(task, KerasEngine(encoder.model, task)).score(sample)[metric]
        loss = 1 - score
    note(f"  {encoder.source.name}: {metric} {score:.3f}, loss {loss:.3f}")
    return loss
