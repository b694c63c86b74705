"""`compress`: build a student, fit it to the teacher's answers, compare the two, and back off if need be."""

import dataclasses
from typing import Any, cast

from albert_tf.compression.comparison import Comparison, compared_rows
from albert_tf.compression.exits import set_threshold
from albert_tf.compression.given import Given, read
from albert_tf.compression.plan import AIM, CompressPlan, decide, most_changed_by_exits, next_attempt, shortfall
from albert_tf.compression.student import new_student, with_own_gate
from albert_tf.core.errors import AlbertError, note
from albert_tf.fitting import off_topic
from albert_tf.modeling.heads.base import PooledModel, TaskModel
from albert_tf.modeling.int4 import keep_int4
from albert_tf.options.flags import takes
from albert_tf.options.training import CompressOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.results import CompressResult
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.run import Run, open_run

VALIDATIONS = 3  # in a run


@takes(CompressOptions)
def compress(options: CompressOptions) -> CompressResult:
    """Writes a model folder that is several times faster than `model`, and returns what that cost.

    >>> compress("runs/reviews", "reviews.csv", speedup=10)["points_lost"]
    """
    devices = Devices(options)
    given, request = read(options, AIM)
    devices.check_batch(options.batch_size or given.task.default_batch)
    with open_run(request, devices, CompressPlan, lambda: decide(given)) as run:
        if options.speedup and (run.result.get("aim") if run.result else run.plan.aim):
            raise AlbertError(f"{run.name}: this run had no --speedup; choose another --out, or add --force")
        if run.result:
            return _judged(run.result, options)
        comparison = Comparison(given, compared := compared_rows(given, run.plan), run.work)
        note(f"{len(run.plan.trained):,} training examples, and {len(compared.examples):,} {compared.kind}")
        while True:
            result = devices.json_from_chief(_attempt(given, run, devices, comparison))
            reason = shortfall(given, run.plan, _judged(result, options), is_paired=not compared.stored)
            if not reason:
                break
            note(f"At {result['speedup']:.1f} times the speed, {reason}")
            run.start_again(next_attempt(given, run.plan))
        is_leaked = "agreement" in result and "points_lost" not in result
        judged = _judged(run.close(result | {"scored_on": compared.describe(is_leaked)}), options)
    if judged.get("within_max_drop") and judged["points_lost"] > options.max_drop:
        note("Warning: the loss is past --max-drop, but so few rows cannot tell it from noise; give more as --eval")
    return judged


def _attempt(given: Given, run: Run[CompressPlan], devices: Devices, comparison: Comparison) -> dict[str, Any]:
    """Trains one student by the run's plan, saves it, and compares it with the teacher."""
    plan, scored = run.plan, comparison.compared.examples
    task, objective, batches = new_student(given, run, devices, comparison.compared.teacher_is_clean)
    student, every = objective.model, -(-plan.recipe.steps // VALIDATIONS)
    predictor = Predictor(task, KerasEngine(student, task))
    fitted = fit(
        run, devices, objective, batches, Validation(lambda _: predictor.score(scored), every) if scored else None
    )
    if given.options.quantize == "int4":
        keep_int4(student.backbone)

    result, finished = fitted.summary | {"student": plan.student}, fitted.summary["finished"]
    result |= {"aim": plan.aim} if plan.aim else {}
    result["layers"] = float(len(student.backbone.order))
    if not (finished and scored):  # there is nothing to set a threshold on
        student.card = student.card.for_training()
    if finished and given.source.card.off_topic:
        student = with_own_gate(student, task, given.rows(plan.trained), scored)
    if finished and scored:
        result |= _set_thresholds(given, plan, student, task, scored)
    elif finished:
        student.card = dataclasses.replace(student.card, min_score=given.source.card.min_score)
    seen = given.source.trained_rows().plus(task, given.rows(plan.trained) + given.texts(plan))
    run.save_model(student, task.tokenizer, seen)
    return result | (comparison.with_student(run.path) if finished and scored and run.chief else fitted.scores)


def _set_thresholds(
    given: Given, plan: CompressPlan, student: TaskModel, task: Task, unseen: list[Example]
) -> dict[str, Any]:
    """Sets the threshold of the student's exits and its `min_score`, and returns the result's keys for them."""
    found = {}
    if plan.exits:
        wanted = (plan.aim or given.options.speedup or AIM) / (plan.pruning or 1)
        most_changed = most_changed_by_exits(given, plan)
        found["layers"] = set_threshold(cast(PooledModel, student), task, unseen, wanted, most_changed)
    if given.source.card.min_score is not None:
        found["min_score"] = off_topic.min_score(Predictor(task, KerasEngine(student, task)).run_scored(unseen))
        student.card = dataclasses.replace(student.card, min_score=found["min_score"])
    return found


def _judged(result: dict[str, Any], options: CompressOptions) -> CompressResult:
    """A student fails if even the low end of its loss's interval is past --max-drop."""
    judged = cast(CompressResult, dict(result))
    if "points_lost" not in result:
        return judged
    judged["within_max_drop"] = result["points_lost_interval"][0] <= options.max_drop
    if not judged["within_max_drop"]:
        speedup = options.speedup or 1
        lower_speedup = f"try --speedup {round(speedup**0.6, 1):g}, or " if speedup >= 1.5 else ""
        judged["next_step"] = f"{lower_speedup}give more text like yours as --unlabelled FILE, with a new --out"
    return judged
