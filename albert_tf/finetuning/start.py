"""What a run starts from: which encoder, where the user names none, and which labels and head."""

import dataclasses
import math
from collections.abc import Callable

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning.defaults import MANY_TYPES, has_topics
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.card import Card
from albert_tf.storage.hub import DEFAULT_MODEL, MULTILINGUAL_MODEL, SMALL_BERTS, SMALL_MODEL, TEACHER_MODEL, locate
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import tokens_per_word, words_of
from albert_tf.text.loading import open_tokenizer
from albert_tf.training.inputs import sampled_texts, unreadable_texts

CLEAR_LEAD = 0.8  # base gains more from tuning, so another must have under this share of its loss
TEACHER_LEAD = 0.85  # a teacher must have under this share of the student's loss
FRAGMENTS_FROM = 1.4  # tokens for a word; English has about 1.1
BETTER_SPELLING = 0.87  # the multilingual vocabulary must need under this share of ALBERT's tokens
FOREIGN_FROM = 0.05  # of the rows; fewer get a warning

Frozen = Callable[[str], FrozenEncoder]


def needs_multilingual(task: Task, examples: list[Example]) -> bool:
    """Whether the task's English vocabulary cannot spell the examples, and the multilingual one can."""
    words = words_of(sampled_texts(examples))
    unreadable, count = unreadable_texts(task.tokenizer, examples)
    ours, is_foreign = tokens_per_word(task.tokenizer, words), len(unreadable) >= FOREIGN_FROM * count
    if ours < FRAGMENTS_FROM and not is_foreign:
        return False
    cause = f"the default encoder knows English, and cuts this text into fragments ({ours:.1f} tokens a word)"
    if is_foreign:
        cause = f"the default encoder knows English, and cannot read {len(unreadable):,} of {count:,} rows"
    try:
        theirs = tokens_per_word(open_tokenizer(locate(MULTILINGUAL_MODEL, weights=False)), words)
        if not is_foreign and theirs >= BETTER_SPELLING * ours:
            return False
        locate(MULTILINGUAL_MODEL)
    except AlbertError as error:
        note(f"Warning: {cause}, but the multilingual encoder cannot be had ({error})")
        return False
    note(f"Starting from {MULTILINGUAL_MODEL}: {cause}")
    return True


def choose_encoder(task: Task, frozen: Frozen, is_small: bool, also_berts: bool) -> str:
    """Tries the encoders, frozen, on a sample of the examples, and says which is taken and why."""
    if task.has_head and not task.probe_target:
        note(f"Starting from {DEFAULT_MODEL}, the deeper encoder: no quick trial can compare them on this task")
        return DEFAULT_MODEL
    others = {}
    for name in (SMALL_MODEL, *(SMALL_BERTS if also_berts else ())):
        try:
            others[name] = frozen(name)
        except AlbertError as error:
            note(f"Warning: {name} cannot be tried ({error})")
    if not others:
        note(f"Starting from {DEFAULT_MODEL}, as no other encoder can be tried")
        return DEFAULT_MODEL
    many_steps = task.has_slots or (is_small and len(task.entity_types) >= MANY_TYPES)
    if many_steps and not also_berts:
        note(f"Starting from {SMALL_MODEL}: slots need many steps, and it takes them twice as fast")
        return SMALL_MODEL

    rows = len(next(iter(others.values())).trial)
    note(f"Trying {len(others) + (not many_steps)} encoders, frozen, on {rows:,} rows (--from MODEL skips this)")
    base_loss = math.inf if many_steps else _trial_loss(frozen(DEFAULT_MODEL))
    loss, name = min((_trial_loss(encoder), name) for name, encoder in others.items())
    if has_topics(task) and CLEAR_LEAD * loss <= base_loss:  # on a few rows, the trial cannot tell
        note(f"Starting from {name}: it suits topics, and is faster than base")
        return name
    if CLEAR_LEAD * base_loss > loss:
        note(f"Starting from {name}: it leads clearly, and is faster than base")
        return name
    note(f"Starting from {DEFAULT_MODEL}: it gains more from tuning, and no other has a clear lead")
    return DEFAULT_MODEL


def choose_teacher(student: FrozenEncoder, frozen: Frozen) -> str | None:
    """A sentence encoder that does clearly better than the student on these rows, if one does."""
    if student.probe("mean").is_perfect:
        return None
    try:
        teacher = frozen(TEACHER_MODEL)
    except AlbertError as error:
        note(f"Warning: training with no teacher, as {TEACHER_MODEL} cannot be tried ({error})")
        return None
    if teacher.probe("mean").loss >= TEACHER_LEAD * student.probe("mean").loss or not can_teach(teacher):
        return None
    note(f"{TEACHER_MODEL} does clearly better on these rows, so it teaches the model")
    return str(TEACHER_MODEL)


def can_teach(teacher: FrozenEncoder) -> bool:
    """A taught model ends about as good as its frozen teacher. Where TF-IDF beats that, so does plain tuning."""
    return teacher.probe("mean").loss < teacher.tfidf_loss()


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
    if card.task != earlier.task or card.log_shift != earlier.log_shift:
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
