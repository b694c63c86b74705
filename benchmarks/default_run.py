"""A `finetune` run in a process of its own, and its default TFLite file."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import albert_tf
from albert_tf.runtime.predictor import Predictor

ROOT = Path(__file__).parent.parent


def default_file(run: Path, train: Path, seed: int, flags: Sequence[str] = ()) -> tuple[Predictor, dict[str, Any]]:
    """Also the run's result, with its `minutes` and peak `GB` as a whole and the file's `MB`. Nothing is made twice."""
    record, file = run.with_suffix(".json"), run.with_suffix(".tflite")
    if not record.exists():
        command = [sys.executable, str(ROOT / "train.py"), "finetune", "--train", str(train), "--out", str(run)]
        began = time.monotonic()
        with subprocess.Popen(
            [*command, "--seed", str(seed), *flags, "--json", "--force"], stdout=subprocess.PIPE
        ) as child:
            assert child.stdout
            result, peak_kb = json.load(child.stdout), os.wait4(child.pid, 0)[2].ru_maxrss
        record.write_text(json.dumps(result | {"minutes": (time.monotonic() - began) / 60, "GB": peak_kb / 1e6}))
    if not file.exists():
        albert_tf.export_model(run, file)
    return albert_tf.load(file), json.loads(record.read_text()) | {"MB": file.stat().st_size / 1e6}
