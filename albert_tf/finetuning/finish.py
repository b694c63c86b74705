"""After tuning: calibration, thresholds and the verdict."""

import itertools
from typing import Any

from albert_tf.core.errors import note
from albert_tf.finetuning import calibration, verdict
from albert_tf.finetuning.plan import Plan
from albert_tf.finetuning.splits import unseen
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.keras_engine import KerasEngine
from albert_tf.runtime.predictor import Predictor
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction

CALIBRATES_FROM = 50  # unseen examples; with fewer, the probe is the better guide


class HeldOutScorer:
    """Scores the held-out examples, and keeps the latest predictions, which the verdict mostly needs again."""

    def __init__(self, model: TaskModel, task: Task, held_out: list[Example]) -> None:
        self.model, self.task, self.held_out = model, task, held_out
        self.engine = KerasEngine(model, task)
        self._predictions: dict[int, list[Prediction]] = {}

    def predictions(self, step: int) -> list[Prediction]:
        if step not in self._predictions:
            self._predictions = {step: Predictor(self.task, self.engine).run_scored(self.held_out)}
        return self._predictions[step]

    def forget(self) -> None:
        """For when the answers have changed since the last step."""
        self._predictions = {}

    def __call__(self, step: int) -> dict[str, Any]:
        return {"examples": len(self.held_out), **self.task.scorer.score(self.held_out, self.predictions(step))}


def calibrate(scorer: HeldOutScorer, plan: Plan) -> None:
    model, task = scorer.model, scorer.task
    new = list(itertools.compress(plan.held_out, unseen(plan.held_out, plan.trained)))
    if not task.gives_probabilities or not (new or plan.probe):
        return
    if plan.probe and len(new) < CALIBRATES_FROM:
        calibration.calibrate_like(model, task, plan.probe)
        scorer.task = task.with_thresholds(plan.probe.thresholds)
    else:
        calibration.calibrate_on(model, task, new)
        if task.has_thresholds:
            predictions = Predictor(task, scorer.engine).run_scored(new)
            scorer.task = task.with_thresholds(task.scorer.best_thresholds(new, predictions))
    if task.has_thresholds:
        scorer.forget()
    if plan.probe and plan.probe.lean:
        note("Some labels are rare, so the answers lean towards them")
        calibration.fold_into_head(model, plan.probe.lean)
        scorer.forget()


def judge(scorer: HeldOutScorer, plan: Plan, step: int, has_eval: bool, keep: str, seed: int) -> dict[str, Any]:
    task = scorer.task
    if plan.probe and not plan.held_out:
        return verdict.cross_validated(Predictor(task, scorer.engine), plan.probe, seed)
    origin = "rows of --eval" if has_eval else "held-out rows"
    uses = {"the checkpoint": keep == "best", "the thresholds": task.has_thresholds}
    if chosen := " and ".join(name for name, is_used in uses.items() if is_used):
        origin += f" that chose {chosen}"
    return verdict.on_held_out(task, plan.trained, plan.held_out, scorer.predictions(step), origin)
