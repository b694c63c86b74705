"""Timing, and running each contender in a process of its own."""

import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def median_seconds(
    work: Callable[[], Any], repeats: int = 3, warm_up: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(warm_up + repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times[warm_up:])


def memory_mb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with "VmRSS" its present one (Linux)."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def apart(name: str, *arguments: Any) -> Any:
    """Calls `benchmarks.<name>` in a new process; what is under `peers.transformers_` runs in PEER_PYTHON."""
    python = os.environ["PEER_PYTHON"] if name.startswith("peers.transformers_") else sys.executable
    command, request = [python, "-m", "benchmarks.measure", name], json.dumps(arguments, default=str)
    done = subprocess.run(command, input=request, capture_output=True, text=True, cwd=Path(__file__).parent.parent)
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def row(*cells: Any) -> None:
    """A line of a Markdown table."""
    shown = (f"{cell:,.{0 if cell >= 100 else 2}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(shown) + " |", flush=True)


def real_data(name: str) -> Path:
    path = Path(os.environ.get("BENCHMARK_DATA") or Path(__file__).parents[2] / "shared" / "data") / name
    if not path.exists():
        raise SystemExit(f"Skipped: {path} is absent; set BENCHMARK_DATA to the folder that holds {name}")
    return path


if __name__ == "__main__":
    module, function = f"benchmarks.{sys.argv[1]}".rsplit(".", 1)
    print("\n" + json.dumps(getattr(importlib.import_module(module), function)(*json.load(sys.stdin))))
