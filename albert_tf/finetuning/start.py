"""Measures what the choice of a start model depends on: the examples' language, and how easy their labels are."""

from collections.abc import Callable

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning import recipe
from albert_tf.finetuning.given import Given
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.heads import linear_problem
from albert_tf.fitting.splits import assign_folds, probe_sample
from albert_tf.storage.hub import BASE_MODEL, BEST_MODEL, MINI, MULTILINGUAL_MODEL, locate
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.text.languages import tokens_per_word, words_of
from albert_tf.text.loading import open_tokenizer
from albert_tf.text.tokenizer import Tokenizer
from albert_tf.training.inputs import cause_of_misreading, has_foreign_rows, sampled_texts

BETTER_SPELLING = 0.8  # the multilingual vocabulary is better if it needs under this share of mini's tokens
OTHER_STARTS = {
    MINI: "for a better score from a larger, slower model, add --from best",
    BASE_MODEL: "for a model that is ten times as fast, and scores lower, add --from mini",
    BEST_MODEL: "for a smaller, faster model that scores lower, use --from mini",
}


def with_start(given: Given) -> tuple[Given, recipe.Labels]:
    """Returns the run's inputs with the start model chosen, and the facts that were found about the labels."""
    options = given.options
    if options.named_start is not None:
        return given, _describe_labels(given, _judge_of_labels)
    is_english = not needs_multilingual(given.task.tokenizer, given.typical_texts)
    if not is_english:
        given = given.starting_from(MULTILINGUAL_MODEL)
    labels = _describe_labels(given, lambda given: given, decides_start=is_english and not options.wants_best)
    start, reason = recipe.choose_start(options, labels, is_english)
    note(f"Starting from {start}: {reason}")
    try:
        return given if start == given.source.name else given.starting_from(start), labels
    except AlbertError as error:
        raise AlbertError(f"{error}; --from {MINI} needs no download") from None


def _describe_labels(given: Given, judge: Callable[[Given], Given], decides_start: bool = False) -> recipe.Labels:
    """Returns the facts about the labels. A probe is fitted only if the start model or the gate depends on it.

    `judge` returns the run's inputs with the encoder that the probe should use.
    """
    task = given.task
    classes = len(task.card.labels) if task.picks_one_label and not task.takes_pair else 0
    labels = recipe.Labels(task.pools_windows and not task.takes_pair, classes, has_few_rows=given.has_few_rows)
    if labels.are_topics or not ((decides_start and labels.one_text) or classes >= recipe.FEWEST_FOR_GATE):
        return labels
    return recipe.Labels(labels.one_text, classes, _probe_loss(judge(given)))


def _judge_of_labels(given: Given) -> Given:
    """Returns the inputs with `mini` as the probe's encoder, unless `mini` cannot read the examples.

    The default run also probes `mini`. So naming the default's start model with --from gives the same model.
    """
    by_mini = given.starting_from(MINI)
    return given if cause_of_misreading(by_mini.task.tokenizer, given.examples) else by_mini


def _probe_loss(given: Given) -> float:
    seed, longest = given.options.seed, given.source.config.max_position_embeddings
    task: Task = given.task.with_card(head_pooling="mean", length=min(given.task.length, longest), window=0)
    examples = probe_sample(task, given.examples, seed)
    samples = [task.samples(example)[0] for example in examples]
    target, _ = linear_problem(FrozenEncoder.of(given.source, task), task, samples)
    return target.relative_loss(assign_folds(task, examples, seed))


def needs_multilingual(english: Tokenizer, examples: list[Example]) -> bool:
    """Returns whether the English vocabulary tokenizes the examples badly, and the multilingual encoder is needed."""
    if not (cause := cause_of_misreading(english, examples)):
        return False
    words = words_of(sampled_texts(examples))
    try:
        theirs = tokens_per_word(open_tokenizer(locate(MULTILINGUAL_MODEL, weights=False)), words)
        if not has_foreign_rows(english, examples) and theirs >= BETTER_SPELLING * tokens_per_word(english, words):
            return False
        locate(MULTILINGUAL_MODEL)
    except AlbertError as error:
        note(f"Warning: {cause}, but the multilingual encoder cannot be had ({error})")
        return False
    note(f"The rows are not all English: {cause}")
    return True
