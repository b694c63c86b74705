"""Whether a run learnt anything: its score on unseen rows, with an interval, beside baselines."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from albert_tf.core.errors import note
from albert_tf.finetuning.probe import MOST_LABELS, Probe
from albert_tf.finetuning.splits import FOLDS, assign_folds, unseen
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction

CHECKED_EXAMPLES = 200
FEW_ROWS = 30  # of one label


def on_held_out(
    task: Task, trained: list[Example], held_out: list[Example], predictions: list[Prediction], origin: str
) -> dict[str, Any]:
    """Rows that are also in the training data are scored, but have no say in the verdict."""
    is_new = unseen(held_out, trained)
    new, stream = list(itertools.compress(held_out, is_new)), iter(predictions)
    by_example = [[next(stream) for _ in task.scored_inputs(example)] for example in held_out]
    new_predictions = [prediction for own in itertools.compress(by_example, is_new) for prediction in own]
    repeated = len(held_out) - len(new)
    result = _scores(task, held_out, predictions, lambda: task.scorer.tfidf_predictions(trained, held_out))
    result["scored_on"] = f"{len(held_out):,} {origin}, " + (
        f"of which {repeated:,} were trained on and do not count for `learnt`" if repeated else "not trained on"
    )
    result["learnt"] = bool(new) and (task.scorer.p_value(new, new_predictions) <= 0.025)
    if not new:
        _warn("every row of --eval was trained on; give other rows, or leave --eval out")
    elif not result["learnt"]:
        _warn(_advice(task, trained))
    return result


def cross_validated(predictor: Predictor, probe: Probe, seed: int) -> dict[str, Any]:
    """The probe's score stands for the tuned model's only if that is no worse on the rows that it was trained on."""
    task, examples = predictor.definition, probe.examples
    folds = assign_folds(task, examples, seed)
    result = _scores(task, examples, probe.predictions, lambda: _cross_validated_tfidf(task, examples, folds))
    result["scored_on"] = (
        f"all {len(examples):,} rows, cross-validated in {FOLDS} folds before tuning; the model was then trained on all"
    )
    result["learnt"] = task.scorer.p_value(examples, probe.predictions) <= 0.025
    if not result["learnt"]:
        _warn(_advice(task, examples))
        return result

    chosen = np.random.default_rng(seed).permutation(len(examples))[:CHECKED_EXAMPLES]
    checked = [examples[index] for index in chosen]
    tuned, before = predictor.run_scored(checked), [probe.predictions[index] for index in chosen]
    score = task.scorer.score(checked, tuned)[task.metric]
    collapsed = (task.scorer.p_value(checked, before) <= 0.025) and not (task.scorer.p_value(checked, tuned) <= 0.025)
    if collapsed or score < task.scorer.interval(checked, before)[0]:
        _warn(f"tuning did harm, to {task.metric} {score:.3f} on rows that it trained on; try a lower --learning-rate")
        result = _scores(task, checked, tuned, None)
        result |= {"scored_on": f"{len(checked):,} rows that were trained on", "learnt": False}
    return result


def _cross_validated_tfidf(task: Task, examples: list[Example], folds: np.ndarray) -> list[Prediction] | None:
    answers: dict[int, Prediction] = {}
    for fold in np.unique(folds):
        inside, outside = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        found = task.scorer.tfidf_predictions([examples[i] for i in outside], [examples[i] for i in inside])
        if found is None:
            return None
        answers.update(zip(inside.tolist(), found, strict=True))
    return [answers[index] for index in range(len(examples))]


def _scores(
    task: Task,
    examples: list[Example],
    predictions: list[Prediction],
    tfidf: Callable[[], list[Prediction] | None] | None,
) -> dict[str, Any]:
    scores, baseline = task.scorer.score(examples, predictions), {"trivial": task.scorer.trivial_score(examples)}
    if tfidf and len(task.card.labels) <= MOST_LABELS and (answers := tfidf()):
        baseline["tfidf"] = task.scorer.score(examples, answers)[task.metric]
        if scores[task.metric] < baseline["tfidf"]:
            note(f"Warning: TF-IDF scores higher on these rows: {baseline['tfidf']:.3f} to {scores[task.metric]:.3f}")
    labels = task.reporter.breakdown(examples, predictions).get("per_label", ())
    if missed := [row["label"] for row in labels if row["count"] >= FOLDS and not row["recall"]]:
        shown = ", ".join(map(repr, missed[:5])) + (f" and {len(missed) - 5:,} more" if missed[5:] else "")
        note(f"Warning: no row of {shown} was got right")
    return {
        "examples": len(examples),
        **scores,
        "interval": task.scorer.interval(examples, predictions),
        "baseline": baseline,
    }


def _advice(task: Task, trained: list[Example]) -> str:
    counts = task.scorer.label_counts(trained).most_common()
    remedy = "check that the labels fit their texts, and add rows"
    if counts and counts[-1][1] < FEW_ROWS:
        remedy += f", first of {counts[-1][0]!r}, which has {counts[-1][1]}"
    return f"on unseen rows it is not clearly better than a trivial answer; {remedy}"


def _warn(reason: str) -> None:
    note(f"Warning: nothing was learnt that can be shown: {reason}")
