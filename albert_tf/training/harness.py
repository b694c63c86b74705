"""The training loop that pre-training, fine-tuning and distillation share."""

import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from albert_tf.core import stopping
from albert_tf.core.errors import AlbertError, ResumableError, note, tensorflow_cause
from albert_tf.data.dataset import Batches, step_dataset
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Objective
from albert_tf.runtime.progress import Meter
from albert_tf.training.callbacks import UserCallbacks
from albert_tf.training.execution import Devices
from albert_tf.training.optimizers import AlbertOptimizer, WarmupDecay
from albert_tf.training.progress import Progress, plot_losses, summary
from albert_tf.training.run import Run
from albert_tf.training.step import Trainer

CHECKPOINT_EVERY = 200
LOSS_POINTS = 500  # a long run shows about this many losses in the plot and in TensorBoard


@dataclass(frozen=True)
class Validation:
    score: Callable[[int], dict[str, Any]]  # scores the model; its argument is the current step
    every: int
    keep_best: str | None = None  # the score to maximise; None keeps the last weights


@dataclass
class State:
    """The values that a checkpoint holds besides the weights and the optimizer's state."""

    step: int = 0
    seconds: float = 0.0
    loss_scale: float = 1.0
    finite_steps: int = 0  # consecutive steps since the last overflow
    best_step: int = 0
    losses: list[list[float]] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Fitted:
    summary: dict[str, Any]  # the keys that every command's result has
    scores: dict[str, Any]  # the validation scores of the weights that the model ends with
    kept_step: int  # the step that those weights come from
    trainer: Trainer


def fit(
    run: Run[Any],
    devices: Devices,
    objective: Objective,
    batches: Batches,
    validation: Validation | None,
    service: str | None = None,
    callbacks: Sequence[Any] = (),
) -> Fitted:
    """Trains the objective's model in place, by the run's recipe. It resumes from the run's checkpoint, if any."""
    recipe = run.plan.recipe
    with devices.strategy.scope():
        schedule = WarmupDecay(recipe.learning_rate, recipe.warmup_steps, recipe.steps)
        optimizer = _optimizer(recipe.optimizer, schedule, objective.model)
        trainer = Trainer(objective, optimizer, devices, recipe.seed)
    supervisor = _Supervisor(run, trainer, validation)
    start = supervisor.restore()
    if recipe.steps:
        note(
            f"Training on {devices.replicas} x {devices.kind} in {objective.model.compute_dtype}"
            f"{' with XLA' if devices.xla else ''}: {recipe.steps:,} steps of {recipe.batch_size}"
            + (f", resuming from step {start:,}" if start else "")
        )
    if start < recipe.steps:
        every = validation.every if validation else None
        supervisor.users = UserCallbacks(callbacks, objective.model, start, recipe.steps, every)
        data = _step_data(devices, batches, start, recipe.steps, service)
        with (
            _explained_errors(devices),
            stopping.deferred() as supervisor.stop_asked,
            supervisor.progress.meter.shown(),
        ):
            steps = recipe.steps - start
            supervisor.users.begin()
            trainer.fit(data, steps_per_epoch=steps, callbacks=[supervisor], shuffle=False, verbose=0)
            supervisor.users.end()
    return supervisor.conclude()


def fit_again(trainer: Trainer, batches: Batches, steps: int, work: str) -> None:
    """Repeats the first `steps` steps of the same recipe from the model's current weights, and saves no checkpoint.

    It reuses the traced step, since tracing takes longer than a short run does.
    """
    trainer.restart()
    weights = trainer.network.trainable_weights
    for weight, value in zip(weights, trainer.devices.from_chief([each.numpy() for each in weights]), strict=True):
        weight.assign(value)
    iterator = iter(_step_data(trainer.devices, batches, 0, steps))
    with _explained_errors(trainer.devices), Meter(work, steps).shown() as meter:
        for step in range(1, steps + 1):
            trainer.train_function(iterator)
            if step % trainer.devices.steps_per_read == 0:
                meter.advance(len(trainer.read_logs()))


def _step_data(devices: Devices, batches: Batches, start: int, stop: int, service: str | None = None) -> Any:
    def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = devices.replicas // context.num_input_pipelines
        first = context.input_pipeline_id * local
        # The dataset is endless. Otherwise a strategy expects a short last batch, and drops the static batch size.
        parts = range(first, first + local)
        return step_dataset(batches, start, stop, parts, devices.replicas, service).repeat()

    if devices.strategy is tf.distribute.get_strategy():
        return dataset(tf.distribute.InputContext())
    return devices.strategy.distribute_datasets_from_function(dataset)


def _optimizer(name: str, schedule: WarmupDecay, model: TaskModel) -> AlbertOptimizer:
    if name != "muon":
        return AlbertOptimizer(schedule, lamb=name == "lamb")
    matrices = [weight for block in model.backbone.blocks for weight in block.trainable_weights if weight.ndim == 2]
    dtype = "bfloat16" if model.compute_dtype == "bfloat16" else "float32"
    return AlbertOptimizer(schedule, muon=matrices, muon_dtype=dtype)


class _Supervisor(keras.callbacks.Callback):
    """Runs between steps: it stops on a non-finite loss, reports progress, validates and saves checkpoints."""

    users: UserCallbacks

    def __init__(self, run: Run[Any], trainer: Trainer, validation: Validation | None) -> None:
        super().__init__()
        self.run, self.trainer, self.recipe, self.validation = run, trainer, run.plan.recipe, validation
        self.execution = trainer.devices.execution
        self.weights = trainer.network.trainable_weights
        self.variables = {f"weight.{i}": weight for i, weight in enumerate(self.weights)}
        self.variables |= {f"optimizer.{i}": slot for i, slot in enumerate(trainer.optimizer.variables)}
        self.kept: list[np.ndarray] = []  # the best weights so far
        self.stop_asked = threading.Event()
        self.state = State(loss_scale=float(trainer.loss_scale))
        self.recent: list[float] = []
        self.began = time.monotonic()
        self.unread_seconds = 0.0

    def restore(self) -> int:
        """Loads any checkpoint, gives every worker the chief's state, and returns the step to start from."""
        arrays = {name: variable.numpy() for name, variable in self.variables.items()}
        if checkpoint := self.run.load_checkpoint():
            stored, values = checkpoint
            self.state = State(**{key: values[key] for key in State.__dataclass_fields__ if key in values})
            if any(name not in stored or stored[name].shape != np.shape(array) for name, array in arrays.items()):
                raise AlbertError(
                    f"{self.run.name}: the checkpoint has other labels or shapes; start again with --force"
                )
            arrays = {name: stored.pop(name) for name in arrays}
            self.kept = [stored[f"best.{index}"] for index in range(len(stored))]
        state, trainer = self.state, self.trainer
        counters = np.array([state.step, state.loss_scale, state.finite_steps], np.float64)
        counters, *shared = trainer.devices.from_chief([counters, *arrays.values()])
        for variable, value in zip(self.variables.values(), shared, strict=True):
            variable.assign(value)
        state.step = int(counters[0])
        if trainer.scales_loss:
            trainer.set_loss_scale(float(counters[1]), int(counters[2]))
        self.saved_step, self.earlier_seconds = state.step, state.seconds
        flops = 3 * trainer.network.config.flops_per_token(trainer.network.card.longest or 0)
        self.progress = Progress(self.run.path, state.step, self.recipe.steps, flops)
        return state.step

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.step_began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Reads the logs when they are due. Every worker reads at the same steps, so all stop at the same step."""
        trainer, validation, step = self.trainer, self.validation, self.state.step + len(self.trainer.unread)
        last = step == self.recipe.steps
        validates = validation and (last or step % validation.every == 0)
        saves = last or step % (self.execution.checkpoint_every or CHECKPOINT_EVERY) == 0
        is_due = saves or validates or batch == 0 or step % trainer.devices.steps_per_read == 0
        steps = trainer.read_logs() if is_due else []
        self.unread_seconds += time.monotonic() - self.step_began
        trainer.wants_stop |= self.stop_asked.is_set()
        if not steps:
            return
        for each in steps:
            self.record(each, self.unread_seconds / len(steps))
        self.unread_seconds, trainer.stop_training = 0.0, bool(steps[-1]["stop"])
        scores = self.validate(validation) if validation and validates and self.run.chief else {}
        for number, each in enumerate(steps, step - len(steps) + 1):
            self.users.after_step(number, each, scores if number == step else {})
        if saves or trainer.stop_training:
            self.save()
        limit = self.execution.max_minutes
        is_late = limit and time.monotonic() - self.began > 60 * limit
        if self.stop_asked.is_set() or is_late or trainer.network.stop_training:
            trainer.wants_stop = True

    def record(self, logs: dict[str, float], seconds: float) -> None:
        state = self.state
        state.step += 1
        overflow_is_routine = self.trainer.scales_loss and logs["scale"] >= 1
        if not math.isfinite(logs["loss"]) or not (logs["finite"] or overflow_is_routine):
            kept = f"the checkpoint of step {self.saved_step:,} is kept" if self.saved_step else "nothing was saved"
            raise AlbertError(
                f"the loss or its gradient is not finite at step {state.step:,} ({kept}); "
                "try a lower --learning-rate, or --precision float32"
            )
        self.progress.step(state.step, logs, seconds)
        self.recent.append(logs["loss"])
        if state.step == self.recipe.steps or state.step % max(self.recipe.steps // LOSS_POINTS, 10) == 0:
            state.losses.append([state.step, float(np.mean(self.recent))])
            self.recent.clear()
            speed = {"tokens_per_second": self.progress.tokens_per_second}
            shown = {name: value for name, value in logs.items() if name.endswith(("loss", "norm"))}
            self.progress.scalars("train", state.step, {**shown, **speed})

    def validate(self, validation: Validation) -> dict[str, Any]:
        state, key = self.state, validation.keep_best
        scores = validation.score(state.step)
        note(f"step {state.step:,}: held-out {summary(scores)}")
        self.progress.scalars("held_out", state.step, scores)
        if key and all(scores[key] >= earlier[key] for earlier in state.scores):
            state.best_step = state.step
            self.kept = [weight.numpy() for weight in self.weights]
        state.scores.append({"step": state.step, **scores})
        return scores

    def save(self) -> None:
        state = self.state
        state.loss_scale, state.finite_steps = float(self.trainer.loss_scale), int(self.trainer.finite_steps)
        state.seconds = self.earlier_seconds + time.monotonic() - self.began
        arrays = {name: np.asarray(variable.numpy()) for name, variable in self.variables.items()}
        kept = {f"best.{index}": value for index, value in enumerate(self.kept)}
        self.run.save_checkpoint({**arrays, **kept}, dataclasses.asdict(state))
        self.saved_step = state.step

    def conclude(self) -> Fitted:
        state, finished = self.state, self.state.step == self.recipe.steps
        summary: dict[str, Any] = {"finished": finished, "steps": state.step, "minutes": round(state.seconds / 60, 1)}
        if state.losses:
            plot_losses(self.run.path / "loss.png", state.losses, state.scores)
        if self.stop_asked.is_set() and not finished:
            summary["interrupted"] = True
        kept_step = state.step
        if state.best_step and finished:
            kept_step = state.best_step
            for weight, best in zip(self.weights, self.kept, strict=True):
                weight.assign(best)
        scores = next((dict(scores) for scores in state.scores if scores["step"] == kept_step), {})
        scores.pop("step", None)
        if not scores and self.validation and self.run.chief and not self.stop_asked.is_set():
            scores = self.validation.score(state.step)
        self.progress.writer.close()
        return Fitted(summary, scores, kept_step, self.trainer)


@contextlib.contextmanager
def _explained_errors(devices: Devices) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise ResumableError(
            f"out of {devices.kind} memory; the same command resumes, with the same result, if you add "
            f"--accumulate {2 * devices.execution.accumulate} or --recompute"
        ) from None
    except (tf.errors.NotFoundError, tf.errors.DataLossError) as error:
        raise ResumableError(f"the batches cannot be read: {tensorflow_cause(error)}") from None
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError):
        raise ResumableError("a worker was lost; start all of them again to resume from the checkpoint") from None
