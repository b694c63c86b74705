"""Ends a finished or stopped run: sets the thresholds, gives the verdict, saves the model and builds the result."""

import dataclasses
import os
import shlex
from typing import Any

import numpy as np

from albert_tf.finetuning import verdict
from albert_tf.finetuning.doubts import mention_doubts
from albert_tf.finetuning.given import Given
from albert_tf.finetuning.plan import FinetunePlan
from albert_tf.finetuning.scoring import Answers, Split, by_others_thresholds, describe_scored
from albert_tf.finetuning.start import OTHER_STARTS
from albert_tf.fitting import off_topic
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.training.run import Run

CHECKED_EXAMPLES = 200  # training examples that are checked when there is no unseen example to score


def finish(run: Run[FinetunePlan], given: Given, model: TaskModel, final: Split, answers: Answers) -> dict[str, Any]:
    """Saves the model, and returns the result's keys."""
    task, scored = given.task, answers.scored
    learnt, thresholds, predictions = None, tuple[float, ...](), answers.predictions
    checked = scored or ([] if run.plan.by_prototypes else _sample(final.trained))
    if checked:
        predictions = predictions or Predictor(task, KerasEngine(model, task)).run_scored(checked)
        if thresholds := task.scorer.best_thresholds(checked, predictions):
            predictions = by_others_thresholds(task, checked, predictions)
        had_learnt = run.plan.keeps_head and bool(given.source.card.learnt)
        learnt = verdict.has_learnt(task, checked, predictions, had_learnt)
    shown = learnt if scored or not learnt else None
    min_score = _min_score(run.plan, model, task, predictions if scored else [])
    model.card = dataclasses.replace(model.card, learnt=shown, thresholds=thresholds, min_score=min_score)
    run.save_model(model, task.tokenizer, given.source.trained_rows().plus(task, final.trained + final.texts))

    result: dict[str, Any] = {}
    if scored:
        scores = verdict.scores(task, scored, predictions)
        result |= {name: scores[name] for name in ("examples", task.scorer.metric_for(scored), "interval")}
        result |= {"baseline": verdict.baselines(task, answers.splits, predictions), **scores}
        mention_doubts(given, answers)
    if learnt is False:
        verdict.warn_of_nothing_learnt(task, given.examples, len(checked))
    named = given.options.named_start
    next_step = None if named else OTHER_STARTS.get(run.plan.start)
    if run.plan.by_prototypes and not scored:
        texts, out = given.options.unlabelled, f"{run.path.name}-next.csv"
        file = str(texts) if isinstance(texts, str | os.PathLike) else "FILE"
        review = shlex.join(["albert-tf", "review", "--model", run.name, "--unlabelled", file, "--out", out])
        next_step = f"for a score and a better model, label 50 rows and add them to --train: {review}"
    result |= {
        "min_score": min_score,
        "scored_on": describe_scored(given, run.plan, answers),
        "learnt": shown,
        "start": str(named or run.plan.start),
        "next_step": next_step,
    }
    return {name: value for name, value in result.items() if value is not None}


def _sample(trained: list[Example]) -> list[Example]:
    """Returns a subset of the training examples. They give no fair score, but can show that training failed."""
    return [trained[index] for index in np.random.default_rng(0).permutation(len(trained))[:CHECKED_EXAMPLES]]


def _min_score(plan: FinetunePlan, model: TaskModel, task: Task, scored: list[Prediction]) -> float | None:
    """Returns the score under which an answer should be refused, or None if there is no such threshold.

    The threshold keeps most of the scored examples. If none was scored, a prototype model with a gate gets a threshold
    that refuses most of the background texts.
    """
    if scored and task.picks_one_label:
        return off_topic.min_score(scored, off_topic.KEPT_BY_FOLDS if plan.folds else off_topic.KEPT)
    if not (plan.by_prototypes and model.card.off_topic):
        return None
    texts = list(map(Example, off_topic.background_texts()[: 2 * CHECKED_EXAMPLES]))
    return off_topic.min_score(Predictor(task, KerasEngine(model, task)).run_scored(texts), off_topic.BACKGROUND_KEPT)
