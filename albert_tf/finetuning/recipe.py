"""Every choice of a fine-tuning run, as a function of a few numbers. `docs/methods.md` says what each is worth."""

import math
from dataclasses import dataclass

from albert_tf.options.training import FinetuneOptions
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.hub import BASE_MODEL, BEST_MODEL, MINI, MULTILINGUAL_MODEL
from albert_tf.tasks import TASKS
from albert_tf.training.plan import Recipe

MANY_CLASSES = 6
EASY_LOSS = 1 / 3  # of a probe, as a share of the loss of a constant answer
FEWEST_FOR_GATE = 3  # labels; two, such as spam and not spam, leave no text out

SEEN_BY_LIGHT, SEEN_BY_HEAVY = 120, 80  # samples in a run, over the square root of those in the file
HEAVY_FROM = 8  # times the arithmetic of mini; base has 12
FOR_ENTITIES, FOR_LONG_TEXTS = 2.5, 1 / 3  # times as many samples
BACKGROUND_SHARE, MOST_BACKGROUND = 0.5, 1500  # off-topic samples for each real one, and in all
MOST_GUESSED = 3  # unlabelled texts for each real sample
TOKENS_FOR_WORDS = 3  # in the rows, for each token of the vocabulary, from which its embedding is trained
SMALLEST_BATCH, WARMUP = 4, 0.2
FOLDS, MOST_CROSS_VALIDATED = 3, 160_000  # the latter is the work of one run, in tokens that mini trains on


@dataclass(frozen=True)
class Labels:
    """What the choice of a start knows about a file."""

    one_text: bool  # whether each answer is for a single text as a whole: no pairs, questions or entities
    classes: int = 0  # 0 unless each text has exactly one label
    probe_loss: float = 1.0  # on the frozen encoder; it is measured only where `classes` leaves the choice open
    has_few_rows: bool = False  # for each label; their names must then say what they mean, as those of topics do

    @property
    def are_topics(self) -> bool:
        """Many classes are intents or topics, and so are labels that a frozen sentence encoder tells apart easily."""
        return self.has_few_rows or self.classes >= MANY_CLASSES or self.probe_loss < EASY_LOSS


def choose_start(options: FinetuneOptions, labels: Labels, is_english: bool) -> tuple[str, str]:
    """Returns the encoder to start from where the user names none, and the reason."""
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
    """Labels that are not topics, such as those of sentiment, are taken to cover all text."""
    if options.off_topic is not None:
        return options.off_topic
    return labels.classes >= FEWEST_FOR_GATE and labels.are_topics


@dataclass(frozen=True)
class Size:
    """What the length of a run is decided from."""

    samples: int  # of the labelled rows
    tokens_each: float
    has_entities: bool = False
    has_windows: bool = False
    has_background: bool = False
    unlabelled: int = 0  # texts


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    passes: float  # over the labelled rows
    background: int  # off-topic samples that are mixed in
    guessed: int  # unlabelled texts that are mixed in, with guessed labels
    trains_words: bool  # few rows would move a few words away from all the others
    is_cheap: bool  # whether the run may be repeated for each fold


def schedule(options: FinetuneOptions, size: Size, config: AlbertConfig, parts: int = 1) -> Schedule:
    """`parts` is how many ways a batch is split. A flag replaces the matching choice."""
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
