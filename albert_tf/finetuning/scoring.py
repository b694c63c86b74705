"""Answers for rows that the answering model never saw. They serve the score, the calibration and the thresholds."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from albert_tf.finetuning.calibration import Calibrator, Logits
from albert_tf.finetuning.given import Given
from albert_tf.finetuning.plan import FinetunePlan
from albert_tf.finetuning.tuning import Tuning
from albert_tf.fitting.splits import FOLDS, assign_folds
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.training.harness import Fitted, fit_again

PARTS_IN_FOLD = 3
FOLD_STEPS = 0.8  # of the run's; the rest have only a twentieth of its summed learning rate


@dataclass(frozen=True)
class Split:
    """The rows that one model is trained on, and those that it is scored on."""

    trained: list[Example]
    texts: list[Example]  # of --unlabelled
    scored: list[Example]
    repeats: int  # rows that would be scored, but repeat one that this model or an earlier one was trained on


def final_split(given: Given, plan: FinetunePlan) -> Split:
    """That of the model which is saved. With cross-validation, it has no row to be scored on."""
    return _split(
        given, plan, given.rows(plan.trained), given.eval_examples if plan.uses_eval else given.rows(plan.held_out)
    )


def _splits(given: Given, plan: FinetunePlan, parts: np.ndarray, chosen: Iterable[int]) -> list[Split]:
    """For each of the `chosen` parts of the trained rows: the split that scores it, if it has a new row."""
    rows = given.rows(plan.trained)
    sides = ([list(itertools.compress(rows, side)) for side in (parts != part, parts == part)] for part in chosen)
    return [split for trained, others in sides if trained and (split := _split(given, plan, trained, others)).scored]


def _split(given: Given, plan: FinetunePlan, trained: list[Example], others: list[Example]) -> Split:
    task, earlier = given.task, given.source.trained_rows()
    scored = list(itertools.compress(others, earlier.plus(task, trained).unseen(task, others))) if others else []
    texts = [given.unlabelled[i] for i in np.random.default_rng(plan.recipe.seed).permutation(len(given.unlabelled))]
    labelled = {example.key for example in trained + others} if texts else set()
    texts = list(itertools.islice((text for text in texts if text.key not in labelled), plan.guessed))
    return Split(trained, texts, scored, len(others) - len(scored))


@dataclass(frozen=True)
class Answers:
    splits: list[Split]
    predictions: list[Prediction]  # calibrated, for the scored rows of each split in turn
    logits: list[Logits]
    gain: float  # of the calibration

    @property
    def scored(self) -> list[Example]:
        return [example for split in self.splits for example in split.scored]


def _cross_validate(tuning: Tuning, fitted: Fitted) -> Iterator[Split]:
    """Gives each split while the model is as it was trained on that split.

    The encoder is tuned without a whole fold. A head takes no time to fit, so it leaves out only a part of the fold.
    The scored models are then more like the saved one, which has seen every row.
    """
    given, plan = tuning.given, tuning.plan
    count = plan.folds * (PARTS_IN_FOLD if plan.refits_head else 1)
    parts = assign_folds(given.task, given.rows(plan.trained), plan.recipe.seed, count)
    steps = min(fitted.summary["steps"], math.ceil(FOLD_STEPS * plan.recipe.steps))
    for fold in range(plan.folds):
        for split in _splits(given, plan, parts % plan.folds, [fold]):
            tuning.set_weights(tuning.first_weights)
            batches = tuning.begin(split.trained, split.texts)
            if steps:
                fit_again(fitted.trainer, batches, steps, f"Fold {fold + 1} of {plan.folds}")
            tuned = tuning.end(split.trained)
            for part in _splits(given, plan, parts, range(fold, count, plan.folds)):
                tuning.fit_last_heads(tuned, part.trained, split.texts)
                yield part


def calibrate_and_answer(tuning: Tuning, fitted: Fitted, final: Split, cross_validates: bool) -> Answers:
    """Calibrates the tuned model, on the answers for its held-out rows or on those of a cross-validation."""
    model, task, tuned = tuning.model, tuning.task, tuning.weights()
    calibrator, splits, weights, logits = Calibrator(tuning.engine), [], [], []
    for split in _cross_validate(tuning, fitted) if cross_validates else [final] * bool(final.scored):
        splits.append(split)
        weights.append(tuning.weights() if cross_validates else tuned)
        if task.gives_probabilities:
            logits.append(calibrator.logits(split.scored))

    calibration = calibrator.calibration(logits)
    predictor, predictions = Predictor(task, KerasEngine(model, task)), []
    for values, split in zip(weights, splits, strict=True):
        tuning.set_weights(values)
        calibration.fold_into(model)
        predictions += predictor.run_scored(split.scored)
    tuning.set_weights(tuned)
    calibration.fold_into(model)
    return Answers(splits, predictions, logits, calibration.gain)


def by_others_thresholds(task: Task, examples: list[Example], predictions: list[Prediction]) -> list[Prediction]:
    """Each row's answer with the thresholds that the other folds choose, so that no row chooses its own."""
    folds, tasks = assign_folds(task, examples, 0), []
    for fold in range(FOLDS):
        others = [list(itertools.compress(column, folds != fold)) for column in (examples, predictions)]
        tasks.append(task.with_thresholds(task.scorer.best_thresholds(*others)) if others[0] else task)  # type: ignore[arg-type]
    answers = (tasks[fold].decode(e, [], [p]) for fold, e, p in zip(folds, examples, predictions, strict=True))
    return list(map(task.scorer.for_scoring, answers))


def describe_scored(given: Given, plan: FinetunePlan, answers: Answers) -> str:
    """The result's `scored_on`."""
    task, scored = given.task, answers.scored
    if not scored:
        if plan.by_prototypes and not given.can_be_scored:
            return "no rows: the labels have too few to hold any out, so there is no score"
        if plan.folds and not answers.splits:
            return "no rows: the run was stopped before its cross-validation; the same command resumes it"
        return "no rows: the model was trained on all of them; evaluate it on new ones"
    kind = "rows" if plan.folds else "rows of --eval" if plan.uses_eval else "held-out rows"
    said = f"{len(scored):,} {kind}"
    said += " of groups of their own" if scored[0].group else ""
    said += " that chose the checkpoint" if plan.keeps_best else ""
    if plan.folds:
        said += f" in {plan.folds} folds, each scored by a model that was not trained on it"
    if not given.source.trained_rows().complete:
        said += f", which {given.source.name} may have seen: it has no record"
    elif not plan.folds:
        said += ", not trained on"
    if repeats := sum(split.repeats for split in answers.splits):
        said += f"; {repeats:,} more repeat rows that were trained on, and are left out"
    covered, classes = (len(set(map(task.scorer.class_of, each))) for each in (scored, given.examples))
    if 2 * covered < classes:
        said += f"; they have only {covered:,} of the {classes:,} labels"
    return said + ("; the saved model was trained on all rows" if plan.folds else "")
