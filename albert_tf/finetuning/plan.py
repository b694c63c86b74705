"""How a fine-tuning run uses its rows and where it starts: decided once, and read back when the run resumes."""

from dataclasses import dataclass

from albert_tf.core.errors import note
from albert_tf.finetuning.defaults import LARGE_FILE, is_small_classifier
from albert_tf.finetuning.probe import FrozenEncoder, Probe, can_probe
from albert_tf.finetuning.splits import a_tenth, held_out_size, split
from albert_tf.finetuning.start import choose_start, open_small, stored_start, trial_sample, weights_fingerprint
from albert_tf.options.training import FinetuneOptions
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.training.run import Run

SECOND_LOOK_FROM = 50  # rows outside the commonest class; with fewer, a held-out part could show nothing
WEAK_ABOVE = 0.8  # of the loss of a constant answer


@dataclass(frozen=True)
class Request:
    """What the user gave."""

    options: FinetuneOptions
    source: ModelFolder  # of --from, or else the default
    examples: list[Example]
    eval_examples: list[Example]


@dataclass(frozen=True)
class Plan:
    source: ModelFolder
    trained: list[Example]
    held_out: list[Example]  # or those of --eval; none where the score is cross-validated
    probe: Probe | None
    mean_probe: Probe | None  # a better one than that of [CLS], to teach it


def has_same_head(source: ModelFolder, task: Task) -> bool:
    ours, theirs = task.card, source.card
    return (ours.task, ours.labels, ours.head_pooling) == (theirs.task, theirs.labels, theirs.head_pooling)


def make_plan(run: Run, task: Task, request: Request) -> Plan:
    """Records the start and the number of held-out rows among the run's settings."""
    options, source, seed, count = request.options, request.source, request.options.seed, len(request.examples)
    probes = can_probe(task) and not has_same_head(source, task) and not run.has_first_recipe
    if request.eval_examples:
        held_out_count = 0
    elif run.has_first_recipe:
        held_out_count = a_tenth(count)
    else:
        has_spare_rows = count >= LARGE_FILE or count > (options.max_examples or count)
        cross_validates = probes and not has_spare_rows and options.keep != "best"
        held_out_count = run.stored.get("held_out", 0 if cross_validates else held_out_size(count))
    trained, held_out = split(task, request.examples, held_out_count, options.max_examples, seed)

    dtype, encoder = run.devices.policy(source.config), None
    if options.start is None and "start" in run.stored:
        source = stored_start(source, run.stored["start"])
    elif options.start is None:
        encoder = choose_start(source, task, trained, seed, dtype)
        if run.devices.chief_says(encoder.source is not source):
            source = open_small()
    run.add_settings({"start": weights_fingerprint(source)})

    probe = mean_probe = None
    if probes and run.result is None:
        if encoder is None or encoder.source.path != source.path:
            encoder = FrozenEncoder(source, task, dtype)
        scored_elsewhere = bool(held_out or request.eval_examples)
        rows = trial_sample(task, trained, seed) if scored_elsewhere else trained
        leans = is_small_classifier(task, count) and "class_weights" in task.options and not options.class_weights
        probe = encoder.probe(rows, seed, options.class_weights, leans=leans)
        is_open = not scored_elsewhere and "held_out" not in run.stored
        if is_open and run.devices.chief_says(_needs_second_look(task, probe)):
            note("The frozen encoder shows little on these rows, so some are held out to judge the tuned one")
            held_out_count = held_out_size(count)
            trained, held_out = split(task, request.examples, held_out_count, options.max_examples, seed)
            probe = encoder.probe(trained, seed, options.class_weights, leans=leans)
        if is_small_classifier(task, count) and task.card.head_pooling == "cls":
            mean_probe = encoder.probe(probe.examples, seed, options.class_weights, "mean")
            leads = run.devices.chief_says(mean_probe.helps and mean_probe.loss < probe.loss)
            mean_probe = mean_probe if run.stored.get("taught_by_mean", leads) else None
            run.add_settings({"taught_by_mean": mean_probe is not None})
    if not run.has_first_recipe:
        run.add_settings({"held_out": held_out_count})
    return Plan(source, trained, request.eval_examples or held_out, probe, mean_probe)


def _needs_second_look(task: Task, probe: Probe) -> bool:
    """Tuning can learn what no probe can, such as whether one text follows from another.

    A weak probe would then understate the score, and its calibration would make the model too unsure.
    """
    counts = task.scorer.label_counts(probe.examples)
    informative = len(probe.examples)
    if task.scorer.class_of(probe.examples[0]) is not None:
        informative -= max(counts.values())
    return informative >= SECOND_LOOK_FROM and (
        probe.loss > WEAK_ABOVE or not (task.scorer.p_value(probe.examples, probe.predictions) <= 0.025)
    )
