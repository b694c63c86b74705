"""After tuning, or a stop: the thresholds and the verdict, the model's folder and the result."""

import dataclasses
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
from albert_tf.training.run import Run

CHECKED_EXAMPLES = 200  # of the trained ones, where no row is new


def finish(run: Run[FinetunePlan], given: Given, model: TaskModel, final: Split, answers: Answers) -> dict[str, Any]:
    """Saves the model, and returns the result's keys."""
    task, scored, predictions = given.task, answers.scored, answers.predictions
    checked = scored
    if not scored:  # rows that were trained on can show no score, but they can show that training failed
        order = np.random.default_rng(0).permutation(len(final.trained))
        checked = [final.trained[index] for index in order[:CHECKED_EXAMPLES]]
        predictions = Predictor(task, KerasEngine(model, task)).run_scored(checked)
    thresholds = task.scorer.best_thresholds(checked, predictions)
    if thresholds:
        predictions = by_others_thresholds(task, checked, predictions)
    had_learnt = run.plan.keeps_head and bool(given.source.card.learnt)
    learnt = verdict.has_learnt(task, checked, predictions, had_learnt)
    kept = off_topic.KEPT_BY_FOLDS if run.plan.folds else off_topic.KEPT
    min_score = off_topic.min_score(predictions, kept) if scored and task.picks_one_label else None
    shown = learnt if scored or not learnt else None
    model.card = dataclasses.replace(model.card, learnt=shown, thresholds=thresholds, min_score=min_score)
    run.save_model(model, task.tokenizer, given.source.trained_rows().plus(task, final.trained + final.texts))

    result: dict[str, Any] = {}
    if scored:
        scores = verdict.scores(task, scored, predictions)
        result |= {name: scores[name] for name in ("examples", task.scorer.metric_for(scored), "interval")}
        result |= {"baseline": verdict.baselines(task, answers.splits, predictions), **scores}
        mention_doubts(given, answers)
    if not learnt:
        verdict.warn_of_nothing_learnt(task, given.examples, len(checked))
    named = given.options.named_start
    result |= {
        "min_score": min_score,
        "scored_on": describe_scored(given, run.plan, answers),
        "learnt": shown,
        "start": str(named or run.plan.start),
        "next_step": None if named else OTHER_STARTS.get(run.plan.start),
    }
    return {name: value for name, value in result.items() if value is not None}
