"""Predictions for examples that the model was not trained on. The score, calibration and thresholds come from them."""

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
# A fold takes this share of the run's steps. The remaining steps have only a twentieth of the summed learning rate.
FOLD_STEPS = 0.8


@dataclass(frozen=True)
class Split:
    """The examples that one model is trained on, and those that it is scored on."""

    trained: list[Example]
    texts: list[Example]  # the texts of --unlabelled that this model learns from
    scored: list[Example]
    repeats: int  # how many examples are not scored because they repeat training data of this or an earlier model


def final_split(given: Given, plan: FinetunePlan) -> Split:
    """Returns the split of the model that is saved. With cross-validation, this split has no example to score."""
    return _split(
        given, plan, given.rows(plan.trained), given.eval_examples if plan.uses_eval else given.rows(plan.held_out)
    )


def _splits(given: Given, plan: FinetunePlan, parts: np.ndarray, chosen: Iterable[int]) -> list[Split]:
    """Returns, for each `chosen` part, the split that scores that part and trains on the other parts.

    `parts` gives the part of each training example. A split is left out if it has nothing to train on, or no unseen
    example to score.
    """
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
    predictions: list[Prediction]  # calibrated; they follow the scored examples of each split in turn
    logits: list[Logits]
    gain: float  # the calibration's factor for the logits

    @property
    def scored(self) -> list[Example]:
        return [example for split in self.splits for example in split.scored]


def _cross_validate(tuning: Tuning, fitted: Fitted) -> Iterator[Split]:
    """Trains the model on each split in turn, and yields the split while the model has those weights.

    The encoder is tuned without a whole fold. A head is quick to fit, so each head leaves out only a part of that fold.
    This makes the scored models more like the saved model, which is trained on every example.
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
    """Calibrates the tuned model on held-out or cross-validated examples, and returns the predictions for them."""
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
    """Decodes each prediction with thresholds chosen on the other folds, so that no example chooses its own."""
    folds, tasks = assign_folds(task, examples, 0), []
    for fold in range(FOLDS):
        others = [list(itertools.compress(column, folds != fold)) for column in (examples, predictions)]
        tasks.append(task.with_thresholds(task.scorer.best_thresholds(*others)) if others[0] else task)  # type: ignore[arg-type]
    answers = (tasks[fold].decode(e, [], [p]) for fold, e, p in zip(folds, examples, predictions, strict=True))
    return list(map(task.scorer.for_scoring, answers))


def describe_scored(given: Given, plan: FinetunePlan, answers: Answers) -> str:
    """Returns the result's `scored_on`, which says which examples the score comes from."""
    task, scored = given.task, answers.scored
    if not scored:
        if plan.by_prototypes and not given.can_be_scored:
            return "nothing: there are too few labelled rows, so there is no score"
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
