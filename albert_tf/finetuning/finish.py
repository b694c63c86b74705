"""After tuning, or a stop: calibration, thresholds and the verdict, and the model's folder."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from albert_tf.core.errors import note
from albert_tf.finetuning import off_topic, verdict
from albert_tf.finetuning.calibration import calibrate
from albert_tf.finetuning.last_heads import LastHeads
from albert_tf.finetuning.plan import FinetunePlan, Given
from albert_tf.finetuning.probe import FrozenEncoder
from albert_tf.finetuning.splits import FOLDS, assign_folds
from albert_tf.finetuning.teacher import REAL_COPIES, Unlabelled
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from albert_tf.training.harness import Fitted
from albert_tf.training.run import Run

CHECKED_EXAMPLES = 200  # of the trained ones, where no row is new
READ_FOR_TAUGHT = 3  # unlabelled texts that the teacher reads, for each that the model is taught on


def scored_rows(given: Given, plan: FinetunePlan) -> tuple[list[Example], str]:
    """The rows that neither this run nor an earlier model was tuned on, and what they are."""
    task, earlier = given.task, given.source.trained_rows()
    rows = given.eval_examples if plan.uses_eval else [given.examples[index] for index in plan.held_out]
    is_new = earlier.plus(task, [given.examples[index] for index in plan.trained]).unseen(task, rows)
    new = list(itertools.compress(rows, is_new))
    if not new:
        return [], "no rows: the model was trained on all of them; evaluate it on new ones"
    said = f"{len(new):,} {'rows of --eval' if plan.uses_eval else 'held-out rows'}"
    said += " of groups of their own" if new[0].group else ""
    said += " that chose the checkpoint" if plan.keeps_best else ""
    said += ", not trained on" if earlier.complete else f", which {given.source.name} may have seen: it has no record"
    if len(new) < len(rows):
        said += f"; {len(rows) - len(new):,} more repeat rows that were trained on, and are left out"
    covered, classes = (len(set(map(task.scorer.class_of, each))) for each in (new, given.examples))
    if 2 * covered < classes:
        said += f"; they have only {covered:,} of the {classes:,} labels"
    return new, said


def unlabelled_texts(given: Given, plan: FinetunePlan) -> Unlabelled:
    """As much of --unlabelled as the run has time for, without the rows that are scored."""
    if not (plan.teacher and given.unlabelled):
        return Unlabelled([], 0)
    scored = {example.key for example in scored_rows(given, plan)[0]}
    texts = [example for example in given.unlabelled if example.key not in scored]
    room = max(plan.recipe.steps * plan.recipe.batch_size - REAL_COPIES * len(plan.trained), 0)
    chosen = np.random.default_rng(plan.recipe.seed).permutation(len(texts))[: READ_FOR_TAUGHT * room]
    return Unlabelled([texts[index] for index in chosen], room)


def finish(
    run: Run[FinetunePlan], given: Given, model: TaskModel, fitted: Fitted, teacher: FrozenEncoder | None
) -> dict[str, Any]:
    """Scores the model before its head has seen the held-out rows. The saved one has the same encoder."""
    plan, task, balanced = run.plan, given.task, given.options.class_weights
    trained, (scored, scored_on) = run.request.rows(plan.trained), scored_rows(given, plan)
    finished = fitted.summary["finished"]
    # A stop should be quick, but a teacher leaves the head untrained.
    refits = plan.refits_head and bool(finished or plan.teacher)
    unlabelled = unlabelled_texts(given, plan)
    heads = LastHeads(model, task, plan, trained, teacher, unlabelled, balanced)
    if refits:
        heads.refit(model, trained)
    calibration = None
    if scored and task.gives_probabilities:
        counts = task.scorer.label_counts(given.examples) if plan.favours_rare else None
        calibration = calibrate(model, task, scored, counts)
        calibration.fold_into(model)
    if scored and finished and off_topic.wants_gate(task):
        model = off_topic.with_gate(heads.encoder("classifier"), scored)
    elif task.labels_one_text and off_topic.is_scale(task.card.labels):
        note("The labels look like ratings, so off-topic text may score high; name topics in words")

    # Rows that were trained on can show no score, but they can show that training failed.
    checked = scored or [trained[i] for i in np.random.default_rng(0).permutation(len(trained))[:CHECKED_EXAMPLES]]
    predictions = Predictor(task, KerasEngine(model, task)).run_scored(checked)
    thresholds = task.scorer.best_thresholds(checked, predictions)
    if thresholds:
        predictions = by_others_thresholds(task, checked, predictions)
    learnt = verdict.has_learnt(task, checked, predictions, plan.probe_p_value)

    trained_on = trained
    if refits and plan.ends_on_all:
        trained_on = trained + run.request.rows(plan.held_out)
        heads.refit(model, trained_on)
        if calibration:
            calibration.fold_into(model)
        scored_on += "; then the head was fitted again, on all rows"
    min_score = off_topic.min_score(predictions) if scored and task.picks_one_label else None
    verdict_of_card = learnt if scored or not learnt else None
    model.card = dataclasses.replace(model.card, learnt=verdict_of_card, thresholds=thresholds, min_score=min_score)
    run.save_model(model, task.tokenizer, given.source.trained_rows().plus(task, trained_on + unlabelled.texts))

    result = {**fitted.summary, "best_step": fitted.kept_step}
    if scored:
        scores = verdict.scores(task, scored, predictions)
        result |= {name: scores[name] for name in ("examples", task.scorer.metric_for(scored), "interval")}
        result |= {"baseline": verdict.baselines(task, trained, scored, predictions), **scores}
    if min_score is not None:
        result["min_score"] = min_score
    if not learnt:
        verdict.warn_of_nothing_learnt(task, given.examples, len(checked))
    return result | {"scored_on": scored_on} | ({} if model.card.learnt is None else {"learnt": learnt})


def by_others_thresholds(task: Task, examples: list[Example], predictions: list[Prediction]) -> list[Prediction]:
    """Each row's answer with the thresholds that the other folds choose, so that no row chooses its own."""
    folds, tasks = assign_folds(task, examples, 0), []
    for fold in range(FOLDS):
        others = [list(itertools.compress(column, folds != fold)) for column in (examples, predictions)]
        tasks.append(task.with_thresholds(task.scorer.best_thresholds(*others)) if others[0] else task)  # type: ignore[arg-type]
    answers = (tasks[fold].decode(e, [], [p]) for fold, e, p in zip(folds, examples, predictions, strict=True))
    return list(map(task.scorer.for_scoring, answers))
