"""Any contender's file as a function from one row of ids to its outputs, in the bare runtime."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import memory_mb

Runner = Callable[[list[int]], Any]
TURNS = 8


def _inputs(names: list[str], ids: list[int], dtype: Any, length: int = 0) -> dict[str, np.ndarray]:
    row = np.array([ids + [0] * (length - len(ids))], dtype)
    return {name: np.sign(row) if "mask" in name else row * ("segment" not in name) for name in names}


def open_runner(path: str, threads: int) -> Runner:
    if path.endswith(".onnx"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        names = [entry.name for entry in session.get_inputs()]
        dtype = np.int64 if "64" in session.get_inputs()[0].type else np.int32
        return lambda ids: session.run(None, _inputs(names, ids, dtype))[0][0]

    from ai_edge_litert.interpreter import Interpreter

    call = Interpreter(path, num_threads=threads).get_signature_runner()
    details = call.get_input_details()
    length = details["segment_ids"]["shape_signature"][1]
    return lambda ids: next(iter(call(**_inputs(list(details), ids, np.int32, length)).values()))[0]


def open_text_runner(path: str, threads: int) -> Callable[[str], dict[str, np.ndarray]]:
    """For a file that takes text. One that takes a pair gets the text twice."""
    from ai_edge_litert.interpreter import Interpreter

    call = Interpreter(path, num_threads=threads).get_signature_runner()
    names, size = list(call.get_input_details()), call.get_input_details()["text"]["shape"][1]
    return lambda text: call(
        **dict.fromkeys(names, np.frombuffer(text.encode()[:size].ljust(size, b"\0"), np.uint8)[None])
    )


def added_memory(path: str, length: int) -> float:
    """Peak MB over Python with LiteRT imported."""
    import ai_edge_litert.interpreter  # noqa: F401

    before, run = memory_mb("VmRSS"), open_runner(path, 2)
    for _ in range(3):
        run([7] * length)
    return memory_mb() - before


def answers_in_turns(
    rows: dict[str, list[list[int]]], threads: int
) -> tuple[dict[str, list[int]], dict[str, list[float]]]:
    """For each file, its rows' classes and their milliseconds. Files take turns, as a machine's speed drifts."""
    classes: dict[str, list[int]] = {path: [] for path in rows}
    ms: dict[str, list[float]] = {path: [] for path in rows}
    for turn, (path, own) in itertools.product(range(TURNS), rows.items()):
        part, run = own[len(own) * turn // TURNS : len(own) * (turn + 1) // TURNS], open_runner(path, threads)
        run(own[0])
        for ids in part:
            began = time.perf_counter()
            classes[path].append(int(run(ids).argmax()))
            ms[path].append(1000 * (time.perf_counter() - began))
    return classes, ms
