"""The `finetune` command: it chooses the start model, fits a probe, tunes, refits the head, calibrates and scores."""

import dataclasses
import itertools
import math
from typing import Any, cast

from albert_tf.core.errors import note
from albert_tf.finetuning.finish import finish
from albert_tf.finetuning.given import Given, read
from albert_tf.finetuning.plan import FinetunePlan, decide
from albert_tf.finetuning.scoring import Split, calibrate_and_answer, final_split
from albert_tf.finetuning.tuning import ByPrototypes, Tuning
from albert_tf.modeling.objectives import Finetuning
from albert_tf.options.flags import takes
from albert_tf.options.training import FinetuneOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.results import FinetuneResult
from albert_tf.tasks import TASKS
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.run import Run, open_run


@takes(FinetuneOptions)
def finetune(options: FinetuneOptions) -> FinetuneResult:
    """Trains on a labelled file, rows, a DataFrame or `labels` alone, writes a model folder and returns its scores.

    >>> finetune("reviews.csv", out="runs/reviews")["learnt"]
    """
    devices = Devices(options)
    devices.check_batch(options.batch_size or TASKS[options.task].default_batch)
    given, request = read(options)
    with open_run(request, devices, FinetunePlan, lambda: decide(given, devices.replicas * options.accumulate)) as run:
        if run.result:
            return cast(FinetuneResult, run.result)
        devices.check_batch(run.plan.recipe.batch_size)
        is_chosen = options.named_start is None and run.plan.start != given.source.name
        started = given.starting_from(run.plan.start) if is_chosen else given
        return cast(FinetuneResult, run.close(_train(run, started.with_card(run.plan.card), devices)))


def _train(run: Run[FinetunePlan], given: Given, devices: Devices) -> dict[str, Any]:
    plan = run.plan
    final = final_split(given, plan)
    _describe_rows(given, plan, final)
    tuning = (ByPrototypes if plan.by_prototypes else Tuning)(given, plan, devices)
    model, batches = tuning.model, tuning.begin(final.trained, final.texts)
    model.card = dataclasses.replace(model.card, longest=batches.longest)

    objective = Finetuning(model, plan.label_smoothing, has_background=bool(plan.background))
    validation = _validation(tuning, final) if plan.keeps_best else None
    fitted = fit(run, devices, objective, batches, validation, None, given.options.callbacks)
    is_interrupted = "interrupted" in fitted.summary  # an interrupted run skips the slow steps, to stop quickly
    if is_interrupted:
        model.card = model.card.for_training()
    else:
        tuning.fit_last_heads(tuning.end(final.trained), final.trained, final.texts)
    answers = calibrate_and_answer(tuning, fitted, final, bool(plan.folds) and not is_interrupted)
    if not run.chief:
        return fitted.summary
    return {**fitted.summary, "best_step": fitted.kept_step, **finish(run, given, model, final, answers)}


def _describe_rows(given: Given, plan: FinetunePlan, final: Split) -> None:
    task = given.task
    scoring = f"{len(given.eval_examples):,} to evaluate" if plan.uses_eval else f"{len(plan.held_out):,} held out"
    if plan.folds:
        scoring = f"{plan.folds} more runs give the score, each without a part of them"
    elif not (plan.uses_eval or plan.held_out):
        scoring = "none to score on"
    note(f"{len(final.trained):,} training examples, and {scoring}")
    if final.texts:
        use = "are used" if plan.by_prototypes else "get guessed labels"
        note(f"{len(final.texts):,} of the {len(given.unlabelled):,} unlabelled texts {use}")
    elif plan.guessed:
        note("Warning: every text of --unlabelled is among the labelled rows, so it adds nothing")
    rows = (itertools.chain.from_iterable(sample.rows for sample in task.samples(each)) for each in final.trained)
    if cut := sum(any(row.truncated for row in own) for own in rows):
        flag = "" if task.card.window else " (--length)"
        note(f"{cut:,} of {len(final.trained):,} training examples are truncated to {task.length:,} tokens{flag}")


def _validation(tuning: Tuning, final: Split) -> Validation | None:
    """Returns the validation that --keep best needs. Without that flag, examples are scored only at the end."""
    task, recipe, scored = tuning.task, tuning.plan.recipe, final.scored
    if not scored:
        return None
    predictor = Predictor(task, KerasEngine(tuning.model, task))
    # Scoring an example takes a third as long as training on it, so validation adds about a sixth to the run.
    affordable = recipe.steps * recipe.batch_size // (2 * len(scored))
    every = math.ceil(recipe.steps / min(max(affordable, 2), 4))
    return Validation(lambda _: predictor.score(scored), every, task.scorer.metric_for(scored))
