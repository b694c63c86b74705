"""The choices of a fine-tuning run, as functions of a few numbers. `docs/methods.md` says what each choice gains."""

import math
from dataclasses import dataclass

from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.hub import BASE_MODEL, BEST_MODEL, MINI, MULTILINGUAL_MODEL
from albert_tf.tasks import TASKS
from albert_tf.training.plan import Recipe

MANY_CLASSES = 6
EASY_LOSS = 1 / 3  # labels are easy if a probe's loss is under this share of a constant answer's loss
FEWEST_FOR_GATE = 3  # labels; two labels, such as spam and not spam, already cover every text

# A run trains on this many samples times the square root of the number of samples in the file.
SEEN_BY_LIGHT, SEEN_BY_HEAVY = 120, 80
HEAVY_FROM = 8  # a model is heavy from this many times mini's FLOPs; base has 12 times
FOR_ENTITIES, FOR_LONG_TEXTS = 2.5, 1 / 3  # factors on the number of samples that a run trains on
BACKGROUND_SHARE, MOST_BACKGROUND = 0.5, 1500  # off-topic samples per labelled sample, and their limit in a run
MOST_GUESSED = 3  # the most unlabelled texts per labelled sample
# The token embedding is trained only if the examples have at least this many tokens per vocabulary entry.
TOKENS_FOR_WORDS = 3
SMALLEST_BATCH, WARMUP = 4, 0.2
# A run is cross-validated only if it costs no more than training mini on MOST_CROSS_VALIDATED tokens.
FOLDS, MOST_CROSS_VALIDATED = 3, 160_000


@dataclass(frozen=True)
class Labels:
    """The facts about a file's labels from which the start model, the pooling and the gate are chosen."""

    one_text: bool  # whether each answer is for a single text as a whole: no pairs, questions or entities
    classes: int = 0  # the number of labels; 0 unless each example is a single text with exactly one label
    probe_loss: float = 1.0  # relative to a constant answer's loss; measured only if a choice depends on it
    has_few_rows: bool = False  # few examples per label; the names must then carry the meaning, as topic names do

    @property
    def are_topics(self) -> bool:
        """Whether the labels are intents or topics.

        They count as such if they have few examples, if there are many of them, or if a frozen sentence encoder tells
        them apart easily.
        """
        return self.has_few_rows or self.classes >= MANY_CLASSES or self.probe_loss < EASY_LOSS


def choose_start(options: FinetuneOptions, labels: Labels, is_english: bool) -> tuple[str, str]:
    """Returns the start model for a run in which the user names none, and the reason for the choice."""
    embeds = not TASKS[options.task].has_head
    if not is_english:
        return MULTILINGUAL_MODEL, "the ALBERTs know only English"
    if not (labels.one_text or embeds):
        return BASE_MODEL, "it is the best for entities and for pairs of texts"
    if options.wants_best:
        return BEST_MODEL, "it is the best for single texts"
    if (options.length or 0) > _mini().max_position_embeddings:
        return BASE_MODEL, f"{MINI} cannot read --length {options.length}"
    if embeds or labels.are_topics:
        return MINI, "it is small and fast, and suits intents, topics and similarity"
    return BASE_MODEL, f"these labels are too subtle for {MINI}"


def wants_gate(options: FinetuneOptions, labels: Labels) -> bool:
    """Returns whether an off-topic gate is wanted.

    Labels that are not topics, such as those of sentiment, are assumed to cover all text.
    """
    if options.off_topic is not None:
        return options.off_topic
    return labels.classes >= FEWEST_FOR_GATE and labels.are_topics


@dataclass(frozen=True)
class Size:
    """The facts about the data from which the length of a run is decided."""

    samples: int  # the number of samples that the labelled examples give
    tokens_each: float
    has_entities: bool = False
    has_windows: bool = False
    has_background: bool = False
    unlabelled: int = 0  # texts


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    passes: float  # epochs over the labelled examples
    background: int  # off-topic samples that are mixed in
    guessed: int  # unlabelled texts that are mixed in, with pseudo-labels
    trains_words: bool  # false for a small file, which would move a few embeddings away from all the others
    is_cheap: bool  # whether the run is cheap enough to repeat for each fold


def schedule(options: FinetuneOptions, size: Size, config: AlbertConfig, parts: int = 1) -> Schedule:
    """Returns the run's length, batch size, learning rate and mix of samples. A flag overrides the matching choice.

    `parts` is the number of micro-batches in a batch, over all devices.
    """
    weight = config.flops_per_token(0) / _mini().flops_per_token(0)
    seen = (SEEN_BY_HEAVY if weight >= HEAVY_FROM else SEEN_BY_LIGHT) * math.sqrt(size.samples)
    seen *= FOR_ENTITIES if size.has_entities else FOR_LONG_TEXTS if size.has_windows else 1
    seen = max(seen, size.samples)

    batch = 2 ** round(math.log2(seen / 10) / 2)
    batch = options.batch_size or max(min(batch, TASKS[options.task].default_batch), SMALLEST_BATCH, parts)
    if options.epochs:
        seen = options.epochs * math.ceil(size.samples / batch) * batch
    background = min(int(BACKGROUND_SHARE * seen), MOST_BACKGROUND) if size.has_background else 0
    guessed = min(size.unlabelled, math.ceil(MOST_GUESSED * seen))
    total = seen + background + guessed

    steps = math.ceil(total / batch)
    warmup = int(WARMUP * steps) if options.warmup_steps is None else options.warmup_steps
    recipe = Recipe(steps, batch, options.learning_rate or config.finetuning_rate, warmup, seed=options.seed)
    is_cheap = total * size.tokens_each * weight <= MOST_CROSS_VALIDATED
    trains_words = size.samples * size.tokens_each >= TOKENS_FOR_WORDS * config.vocab_size
    return Schedule(recipe, seen / size.samples, background, guessed, trains_words, is_cheap)


def _mini() -> AlbertConfig:
    return AlbertConfig.preset(MINI)
