"""Decides whether a run learnt anything, from its score on unseen examples, with an interval and baselines."""

from typing import Any

from albert_tf.core.errors import note
from albert_tf.finetuning.scoring import Split
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction

SIGNIFICANT = 0.025
TOO_FEW_TO_TELL = 25  # scored examples outside the commonest class; fewer cannot rule out luck
# If nothing was learnt, the user is told to add to the rarest label if it has under FEW_ROWS examples. A label that is
# never predicted correctly gets a warning if it has at least MISSED_FROM scored examples.
FEW_ROWS, MISSED_FROM = 30, 5
MOST_BASELINE_LABELS = 300


def has_learnt(task: Task, scored: list[Example], predictions: list[Prediction], had_learnt: bool = False) -> bool:
    """Returns whether the predictions are significantly better than chance.

    Very few examples cannot rule out luck. So if the head had learnt before this run, the predictions for a very small
    set only have to be no worse than chance.
    """
    scored, predictions = task.scorer.distinct(scored, predictions)
    p_value, informative = task.scorer.p_value(scored, predictions), len(scored)
    if task.scorer.class_of(scored[0]) is not None:
        informative -= max(task.scorer.label_counts(scored).values())
    return p_value <= (0.5 if had_learnt and informative < TOO_FEW_TO_TELL else SIGNIFICANT)


def scores(task: Task, scored: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
    breakdown = task.reporter.breakdown(scored, predictions)
    labels = breakdown.get("per_label", ())
    if missed := [row["label"] for row in labels if row["count"] >= MISSED_FROM and not row["recall"]]:
        shown = ", ".join(map(repr, missed[:5])) + (f" and {len(missed) - 5:,} more" if missed[5:] else "")
        note(f"Warning: no row of {shown} was got right")
    found = {"examples": len(scored), **task.scorer.score_with_interval(scored, predictions)}
    if found.get("mean_error", 0) > found.get("constant_mean_error", 0):
        note("Warning: the values are further from the true ones than a constant is, however well they are ranked")
    return found | ({"confusions": breakdown["confusions"]} if "confusions" in breakdown else {})


def baselines(task: Task, splits: list[Split], predictions: list[Prediction]) -> dict[str, float]:
    """Returns the baselines' scores on the scored examples. TF-IDF is fitted to each split's training examples."""
    scored = [example for split in splits for example in split.scored]
    found = {"trivial": task.scorer.trivial_score(scored)}
    if len(task.card.labels) > MOST_BASELINE_LABELS:
        return found
    try:
        parts = [task.scorer.tfidf_predictions(split.trained, split.scored) for split in splits]
    except MemoryError:
        note("There is too little memory for the TF-IDF baseline")
        return found
    if all(parts):
        answers = [answer for part in parts for answer in part or ()]
        found["tfidf"] = task.scorer.score(scored, answers)[task.metric]
        if task.scorer.lead(scored, predictions, answers)[1] < 0:
            note(
                f"Warning: TF-IDF scores higher on these rows, beyond noise: {found['tfidf']:.3f}. Try more --epochs, "
                "or another model as --from"
            )
    return found


def warn_of_nothing_learnt(task: Task, trained: list[Example], scored: int) -> None:
    counts = task.scorer.label_counts(trained).most_common()
    remedy = "check that the labels fit their texts, and add rows"
    if counts and counts[-1][1] < FEW_ROWS:
        remedy += f", first of {counts[-1][0]!r}, which has {counts[-1][1]}"
    cause = f"on {scored:,} rows it is not clearly better than a trivial answer"
    note(f"Warning: nothing was learnt that can be shown: {cause}; {remedy}")
