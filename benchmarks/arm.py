"""Labels from LiteRT's ARM kernels, under QEMU, against those from this machine. It shows arithmetic, not speed.

    benchmarks/arm_root.sh ROOT && ARM_ROOT=ROOT python -m benchmarks.arm FILE.tflite...

The files are SST-2 classifiers, and answer the first 100 sentences of its dev set.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import real_data, row
from benchmarks.runners import open_runner, open_text_runner

SENTENCES = 100
# LiteRT chooses its kernels by /proc/cpuinfo, which would be the host's. Only the A76 has int8 dot products.
CPUS = {
    "cortex-a53": ("0xd03", "fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid"),
    "cortex-a76": ("0xd0b", "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp"),
}


def outputs(path: str, rows: list[Any]) -> list[list[float]]:
    """For rows of ids, or for texts if the file takes text."""
    if isinstance(rows[0], str):
        answers = map(open_text_runner(path, threads=1), rows)
        return [[float(x) for name in sorted(answer) for x in answer[name].ravel()] for answer in answers]
    run = open_runner(path, threads=1)
    return [run(ids).ravel().tolist() for ids in rows]


def outputs_on_arm(root: Path, cpu: str, path: str, rows: list[Any]) -> np.ndarray:
    part, features = CPUS[cpu]
    facts = {"Features": features, "CPU implementer": "0x41", "CPU architecture": 8, "CPU variant": "0x0"}
    facts |= {"CPU part": part, "CPU revision": 1}
    about = "".join(f"{key}\t: {value}\n" for key, value in facts.items())
    view = root.with_name(f"{root.name}-{cpu}")  # one for each CPU, so that two can run at once
    (view / "proc").mkdir(parents=True, exist_ok=True)
    for entry in root.iterdir():
        with contextlib.suppress(FileExistsError):
            (view / entry.name).symlink_to(entry.resolve())
    cpuinfo = "".join(f"processor\t: {i}\n{about}\n" for i in range(os.cpu_count() or 1))
    if not (view / "proc/cpuinfo").exists():
        (view / "proc/cpuinfo").write_text(cpuinfo)
    python = ["qemu-aarch64-static", "-cpu", cpu, "-L", str(view), str(root / "usr/bin/python3.11")]
    done = subprocess.run(
        [*python, "-m", "benchmarks.measure", "arm.outputs"],
        input=json.dumps([path, rows]),
        env={"PATH": os.environ["PATH"], "PYTHONPATH": f"{root / 'site'}:{Path(__file__).parent.parent}"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{cpu} failed:\n{done.stderr[-3000:]}")
    return np.array(json.loads(done.stdout.splitlines()[-1]))


def main(*paths: str) -> None:
    import albert_tf

    lines = real_data("glue/SST-2/dev.tsv").read_text(encoding="utf-8").splitlines()[1 : SENTENCES + 1]
    row("File", "CPU", "Same label, %", "Largest gap in a score")
    for path in paths:
        task = albert_tf.load(path).definition
        rows = [task.row(task.encode(line.split("\t")[0])).ids for line in lines]
        here = np.array(outputs(path, rows))
        for cpu in CPUS:
            there = outputs_on_arm(Path(os.environ["ARM_ROOT"]).resolve(), cpu, path, rows)
            same = 100 * np.mean(here.argmax(1) == there.argmax(1))
            row(Path(path).name, cpu, same, f"{np.abs(here - there).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
