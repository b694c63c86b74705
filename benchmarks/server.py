"""The example server under load, on loopback. Every reply is compared with `predict`'s answer.

    python -m benchmarks.server FILE.tflite [EXPORT...]

It then gives the CPU time that `predict` takes for one text, with that file and with each other export.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import albert_tf
from benchmarks.measure import median_seconds, real_data, row

CLIENTS, SECONDS = 16, 30


@contextlib.contextmanager
def example_server(model: str) -> Iterator[str]:
    """Yields its address. The port listens before the server starts, so a first request just waits."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/predict", listener.fileno()
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "examples.server:app", f"--fd={descriptor}", "--log-level=warning"],
            env={**os.environ, "MODEL": str(Path(model).resolve())},
            cwd=Path(__file__).parent.parent,
            pass_fds=[descriptor],
        )
    try:
        yield address
    finally:
        server.kill()
        server.wait()


def post(address: str, instances: Any) -> list[Any]:
    body, direct = json.dumps({"instances": instances}).encode(), urllib.request.ProxyHandler({})
    request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(direct).open(request, timeout=60) as reply:
        return json.load(reply)["predictions"]


def replies_under_load(address: str, texts: list[str], expected: list[Any], seconds: float) -> list[bool]:
    """Whether each was right. A failed request raises."""
    end = time.monotonic() + seconds

    def client(number: int) -> list[bool]:
        right: list[bool] = []
        while time.monotonic() < end:
            index = (number + CLIENTS * len(right)) % len(texts)
            right.append(post(address, [texts[index]]) == [expected[index]])
        return right

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [right for replies in pool.map(client, range(CLIENTS)) for right in replies]


def cpu_ms(model: str, texts: list[str]) -> float:
    """Returns the mean CPU time of all threads for one text. A first pass warms the model up."""
    predictor = albert_tf.load(model)
    seconds = median_seconds(lambda: list(map(predictor.predict, texts)), repeats=1, clock=time.process_time)
    return 1000 * seconds / len(texts)


def main(model: str, *others: str) -> None:
    texts = [line.split("\t")[0] for line in real_data("glue/SST-2/dev.tsv").read_text("utf-8").splitlines()[1:]]
    expected = list(albert_tf.load(model).predict_many(texts))
    with example_server(model) as address:
        post(address, texts[:1])
        right = replies_under_load(address, texts, expected, SECONDS)
    print(f"{len(right) / SECONDS:,.0f} requests a second; {right.count(False)} of {len(right):,} wrong")
    row("Export", "CPU ms for a text")
    for each in (model, *others):
        row(each, cpu_ms(each, texts))


if __name__ == "__main__":
    main(*sys.argv[1:])
