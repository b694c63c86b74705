"""`compress`: build a student, fit it to the teacher's answers, compare the two, and back off if need be."""

import dataclasses
from pathlib import Path
from typing import Any, cast

from albert_tf.compression.comparison import ON_COPIES, Comparison, compared_rows
from albert_tf.compression.exits import set_threshold
from albert_tf.compression.methods import method_for
from albert_tf.compression.plan import AIM, CompressPlan, Given, decide, most_changed_by_exits, next_attempt, shortfall
from albert_tf.compression.student import new_student, with_own_thresholds
from albert_tf.core.errors import AlbertError, note
from albert_tf.modeling.heads.base import PooledModel
from albert_tf.options.flags import takes
from albert_tf.options.training import CompressOptions
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema.results import CompressResult
from albert_tf.storage.fingerprints import Sources
from albert_tf.storage.folder import ModelFolder, weight_files
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import as_source
from albert_tf.tasks import TASKS
from albert_tf.training.execution import Devices
from albert_tf.training.harness import Validation, fit
from albert_tf.training.inputs import read_unlabelled
from albert_tf.training.plan import Request
from albert_tf.training.remote import local_copy
from albert_tf.training.run import Run, open_run

NOISE_OF_COPIES = 3.0  # points


@takes(CompressOptions)
def compress(options: CompressOptions) -> CompressResult:
    """Writes a model folder that is several times faster than `model`, and returns what that cost.

    >>> compress("runs/reviews", "reviews.csv", speedup=10)["points_lost"]
    """
    devices = Devices(options)
    given, request = _read(options, devices)
    with open_run(request, devices, CompressPlan, lambda: decide(given)) as run:
        if options.speedup and (run.result.get("aim") if run.result else run.plan.aim):
            raise AlbertError(f"{run.name}: this run had no --speedup; choose another --out, or add --force")
        if run.result:
            return _judged(run.result, options)
        trained = request.rows(run.plan.trained)
        seen = given.source.trained_rows().plus(given.task, trained + given.unlabelled)
        compared = compared_rows(given, run.plan, seen)
        note(f"{len(trained):,} training examples; the comparison is on {compared.said}")
        comparison = Comparison(given, compared, run.work)
        while True:
            result = devices.json_from_chief(_attempt(given, run, devices, seen, comparison))
            reason = shortfall(given, run.plan, _judged(result, options))
            if not reason:
                return _judged(run.close(result | {"scored_on": compared.said}), options)
            note(f"At {result['speedup']:.1f} times the speed, {reason}")
            run.start_again(next_attempt(given, run.plan))


def _read(options: CompressOptions, devices: Devices) -> tuple[Given, Request]:
    source = ModelFolder.open(local_copy(options.model)).with_flags(options.pair, options.abstain)
    if not source.card.is_finetuned:
        raise AlbertError(f"{options.model}: compress takes a fine-tuned model; run finetune first")
    if (options.embedding_size or 0) >= source.config.embedding_size:
        raise AlbertError(f"--embedding-size must be below this model's {source.config.embedding_size}")
    source.warn_if_not_learnt()
    task = TASKS[source.card.task](source.tokenizer(), source.card)
    speedup = options.speedup or AIM
    method_for(source)(source, task, speedup, options.pooling)  # which refuses what it cannot do
    devices.check_batch(options.batch_size or task.default_batch)

    columns, train = Columns.of(options.columns, source.card), as_sources(options.train)
    eval = None if options.eval is None else as_sources(options.eval)
    unlabelled = None if options.unlabelled is None else as_source(options.unlabelled)
    examples = task.reader.read_labelled(train, columns)
    eval_examples = task.reader.read_labelled(eval, dataclasses.replace(columns, group=None)) if eval else []
    more = read_unlabelled(task.with_card(columns=columns.found), unlabelled)

    out = options.out or Path("runs") / f"{Path(options.model).resolve().name}-{speedup:g}x"
    inputs: dict[str, Sources] = {"model": weight_files(source.path), "data": [train, eval, unlabelled]}
    found = {"columns": columns.found, "group_column": columns.group, "speedup": speedup}
    request = Request("compress", options, out, inputs, found, task, examples)
    return Given(options, source, task, examples, eval_examples, more), request


def _attempt(
    given: Given, run: Run[CompressPlan], devices: Devices, seen: TrainedRows, comparison: Comparison
) -> dict[str, Any]:
    """Trains one student by the run's plan, saves it, and compares it with the teacher."""
    options, plan, (scored, _, are_new) = given.options, run.plan, comparison.compared
    trained = run.request.rows(plan.trained)
    task, objective, batches = new_student(given, run, devices, trained)
    student, every = objective.model, max(len(trained) // batches.size, plan.recipe.steps // 3, 1)
    predictor = Predictor(task, KerasEngine(student, task))
    fitted = fit(
        run, devices, objective, batches, Validation(lambda _: predictor.score(scored), every) if are_new else None
    )

    result, finished = fitted.summary | ({"aim": plan.aim} if plan.aim else {}), fitted.summary["finished"]
    result["layers"] = float(len(student.backbone.order))
    if plan.exits and finished:
        wanted = (plan.aim or options.speedup or AIM) / (plan.pruning or 1)
        most_changed = most_changed_by_exits(given, plan, are_new)
        result["layers"] = set_threshold(cast(PooledModel, student), task, scored, wanted, most_changed)
    elif plan.exits:
        student.card = student.card.for_training()
    if given.source.card.min_score is not None and finished:
        student = with_own_thresholds(student, given.source.card, task, trained, scored)
    run.save_model(student, task.tokenizer, seen)
    if student.card.min_score is not None:
        result["min_score"] = student.card.min_score
    return result | (comparison.with_student(run.path) if finished and run.chief else fitted.scores)


def _judged(result: dict[str, Any], options: CompressOptions) -> CompressResult:
    judged = cast(CompressResult, {key: value for key, value in result.items() if key != ON_COPIES})
    lost = result.get("points_lost", result.get(ON_COPIES))
    if lost is None:
        return judged
    # Safe settings need no proof from so rough an estimate, only a guard against ruin.
    allowed = options.max_drop + NOISE_OF_COPIES * (ON_COPIES in result)
    judged["within_max_drop"] = lost <= allowed
    if lost > allowed:
        speedup = options.speedup or 1
        milder = f"try --speedup {round(speedup**0.6, 1):g}, or " if speedup >= 1.5 else ""
        judged["next_step"] = f"{milder}give more text like yours as --unlabelled FILE, with a new --out"
    return judged
