"""What a run shows: its progress, TensorBoard scalars and a loss plot."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from albert_tf.runtime.progress import Meter
from albert_tf.training.run_files import LOGS


def summary(scores: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items() if isinstance(value, float))


class Progress:
    def __init__(self, folder: Path, start: int, steps: int, flops_per_token: float) -> None:
        self.steps, self.flops_per_token = steps, flops_per_token
        self.writer = tf.summary.create_file_writer(str(folder / LOGS))
        self.meter = Meter("Training", steps, start)
        self.timed_steps, self.seconds, self.tokens, self.loss = 0, 0.0, 0.0, 0.0

    def step(self, step: int, logs: dict[str, float], seconds: float) -> None:
        self.loss += (logs["loss"] - self.loss) / min(self.timed_steps + 1, 20)
        if self.timed_steps:  # the first step is not timed, since it includes compiling
            self.seconds, self.tokens = self.seconds + seconds, self.tokens + logs["tokens"]
        self.timed_steps += 1
        speed = (
            f"{self.tokens_per_second:,.0f} tokens/s, {self.tokens_per_second * self.flops_per_token / 1e9:,.0f} GFLOPS"
        )
        self.meter.advance(1, f", step {step:,}/{self.steps:,}, loss {self.loss:.3f}, {speed}")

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
