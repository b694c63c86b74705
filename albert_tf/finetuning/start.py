"""What a run starts from: which encoder, where the user names none, and which labels and head."""

import dataclasses
from collections.abc import Callable

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.hub import SMALL_MODEL, TEACHER_MODEL
from albert_tf.tasks.base import Task

CLEAR_LEAD = 0.8  # base gains more from tuning, so the small model must have under this share of its loss
TOPICS_FROM = 6  # labels; here it is base that must lead clearly, as on a few rows the trial cannot tell
TEACHER_LEAD = 0.85  # a teacher must have under this share of the student's loss


def choose_encoder(base: str, task: Task, frozen: Callable[[str], FrozenEncoder]) -> str:
    """Tries both encoders, frozen, on a sample of the examples, and says which is taken and why."""
    if task.has_head and not task.probe_target:
        note(f"Starting from {base}, the deeper encoder: no quick trial can compare them on this task")
        return base
    try:
        small = frozen(SMALL_MODEL)
    except AlbertError as error:
        note(f"Warning: starting from {base}, as the other encoder cannot be tried ({error})")
        return base
    if task.has_slots:
        note(f"Starting from {SMALL_MODEL}: slots need many steps, and it takes them twice as fast")
        return str(SMALL_MODEL)
    note(f"Trying two encoders, frozen, on {len(small.trial):,} rows (--from skips this)")
    base_loss, small_loss = _trial_loss(frozen(base)), _trial_loss(small)
    if (
        task.picks_one_label
        and len(task.card.labels) >= TOPICS_FROM
        and not task.takes_pair
        and CLEAR_LEAD * small_loss <= base_loss
    ):
        note(f"Starting from {SMALL_MODEL}: it suits topics, and is twice as fast")
        return str(SMALL_MODEL)
    if CLEAR_LEAD * base_loss > small_loss:
        note(f"Starting from {SMALL_MODEL}: it leads clearly, and is twice as fast")
        return str(SMALL_MODEL)
    note(f"Starting from {base}: it gains more from tuning, and the small one has no clear lead")
    return base


def choose_teacher(student: FrozenEncoder, frozen: Callable[[str], FrozenEncoder]) -> str | None:
    """A sentence encoder that does clearly better than the student on these rows, if one does."""
    try:
        teacher = frozen(TEACHER_MODEL)
    except AlbertError as error:
        note(f"Warning: training with no teacher, as {TEACHER_MODEL} cannot be tried ({error})")
        return None
    if teacher.probe("mean").loss >= TEACHER_LEAD * student.probe("mean").loss:
        return None
    note(f"{TEACHER_MODEL} does clearly better on these rows, so it teaches the model")
    return str(TEACHER_MODEL)


def _trial_loss(encoder: FrozenEncoder) -> float:
    task, sample = encoder.definition, encoder.trial
    if task.has_head:
        loss = encoder.probe(on_trial=True).loss
    else:  # nothing is fitted, so every row is unseen
        loss = 1 - Predictor(task, KerasEngine(encoder.model, task)).score(sample)[task.scorer.metric_for(sample)]
    note(f"  {encoder.name}: loss {loss:.3f}")
    return loss


def further_training(task: Task, earlier: Card) -> Card | None:
    """The card with which `earlier`'s head is kept, with all of its labels; None where a new head loses nothing."""
    card = task.card
    if card.task != earlier.task:
        return None
    added = tuple(label for label in card.labels if label not in earlier.labels)
    lacking = [label for label in earlier.labels if label not in card.labels]
    shown = ", ".join(map(repr, lacking[:5])) + (f" and {len(lacking) - 5:,} more" if lacking[5:] else "")
    if not lacking and (added or card.head_pooling != earlier.head_pooling or set(card.tags) > set(earlier.tags)):
        return None
    if lacking and len(added) == len(card.labels):
        note(f"The rows have none of the model's labels ({shown}), so it gets a new head")
        return None
    if lacking:
        note(f"Warning: no row has {shown}. The model keeps such labels, but they fade without rows: add a few of each")
    apart = tuple(
        kind for kind in card.apart if kind in earlier.apart or f"B-{kind}" not in earlier.labels + earlier.tags
    )
    tags = tuple(dict.fromkeys(earlier.tags + card.tags))
    slots = {
        name: tuple(sorted({*own, *earlier.slots.get(name, ())})) for name, own in (earlier.slots | card.slots).items()
    }
    return dataclasses.replace(card, labels=earlier.labels + added, tags=tags, slots=slots, apart=apart)
