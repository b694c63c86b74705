"""What a run shows: a bar on a terminal, lines elsewhere, TensorBoard scalars and a loss plot."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from rich import progress
from rich.console import Console

from albert_tf.core.errors import note
from albert_tf.runtime.progress import duration
from albert_tf.training.run_files import LOGS

LINE_EVERY = 60  # seconds, where there is no terminal


def summary(scores: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items() if isinstance(value, float))


class Progress:
    def __init__(self, folder: Path, start: int, steps: int, flops_per_token: float) -> None:
        self.steps, self.flops_per_token = steps, flops_per_token
        self.writer = tf.summary.create_file_writer(str(folder / LOGS))
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            transient=True,
        )
        self.task = self.bar.add_task("starting", total=steps, completed=start)
        self.timed_steps, self.seconds, self.tokens = -1, 0.0, 0.0
        self.next_line = 0.0
        self.loss = 0.0

    def step(self, step: int, logs: dict[str, float], seconds: float) -> None:
        self.timed_steps += 1
        self.loss += (logs["loss"] - self.loss) / min(self.timed_steps + 1, 20)
        if not self.timed_steps:  # the first step also compiles
            return
        self.seconds, self.tokens = self.seconds + seconds, self.tokens + logs["tokens"]
        left = duration((self.steps - step) * self.seconds / self.timed_steps)
        line = (
            f"step {step:,}/{self.steps:,}  loss {self.loss:.3f}  {self.tokens_per_second:,.0f} tokens/s  "
            f"{self.tokens_per_second * self.flops_per_token / 1e9:,.0f} GFLOPS  about {left} left"
        )
        self.bar.update(self.task, completed=step, description=line)
        if self.timed_steps == 5 or (self.timed_steps > 5 and self.bar.disable and time.time() > self.next_line):
            note(line)
            self.next_line = time.time() + LINE_EVERY

    @property
    def tokens_per_second(self) -> float:
        return self.tokens / max(self.seconds, 1e-9)

    def scalars(self, group: str, step: int, values: dict[str, Any]) -> None:
        with self.writer.as_default(step):
            for name, value in values.items():
                if isinstance(value, float):
                    tf.summary.scalar(f"{group}/{name}", value)
        self.writer.flush()


def plot_losses(path: Path, losses: list[list[float]], scores: list[dict[str, Any]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*np.transpose(losses), label="training loss")
    for name, style in (("mlm_loss", "o-"), ("unigram_loss", "--")):
        if scores and name in scores[0]:
            axes.plot([s["step"] for s in scores], [s[name] for s in scores], style, label=f"held-out {name}")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    figure.savefig(path, dpi=110)
