"""Builds `samples.json`, which has ids, offsets and answers with which to test an app.

Its texts are built in, and never come from the user.
"""

import itertools
import json
from typing import Any

import numpy as np
from albert_tf.export.check.sample import SENTENCES, built_in

from albert_tf.runtime.engines import Engine
from albert_tf.runtime.predictor import Predictor
from albert_tf.runtime.text_file import TextFile
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

NAMES = "Angela Merkel met Tim Cook of Apple at the Café de Flore in Paris 🙂, before he flew to New York."
QUESTION = "Where was Marie Curie born?"


def app_samples(task: Task, engine: Engine, max_bytes: int) -> bytes:
    """Returns the content of `samples.json`.

    If `max_bytes` is set, the file takes text, and each sample has `outputs` in place of ids and offsets.
    """
    file = TextFile(task, engine, max_bytes) if max_bytes else None
    examples = [*built_in(task)[:2], *(_as_input(task, text) for text in (NAMES, _longer_than_a_row(task)))]
    examples = list(map(file.fitted, examples)) if file else examples
    answers = list(map(task.reporter.sample_answer, Predictor(task, file or engine).run(examples)))
    samples = [
        {
            "text": example.text,
            "text_b": example.text_b,
            **(_outputs(file, example) if file else _ids(task, example)),
            **answer,
        }
        for example, answer in zip(examples, answers, strict=True)
    ]
    lines = (json.dumps(sample, ensure_ascii=False, separators=(",", ":")) for sample in samples)
    return ("[\n" + ",\n".join(lines) + "\n]\n").encode()


def _ids(task: Task, example: Example) -> dict[str, Any]:
    offsets = [task.offsets(text) for text in (example.text, example.text_b) if text is not None]
    return {"ids": [row.ids for row in task.rows(example)], "offsets": offsets}


def _outputs(file: TextFile, example: Example) -> dict[str, Any]:
    """Returns the outputs of each call, flattened and without trailing zeros."""
    calls = file.outputs(example)
    return {"outputs": [{name: np.trim_zeros(x.ravel(), "b").tolist() for name, x in call.items()} for call in calls]}


def _as_input(task: Task, text: str) -> Example:
    return task.reader.from_sentences(QUESTION if task.takes_pair else text, (text, QUESTION))


def _longer_than_a_row(task: Task) -> str:
    sentences, tokens = [], 0
    for sentence in itertools.cycle(SENTENCES[2:]):
        sentences.append(sentence)
        tokens += len(task.encode(sentence)) or 1
        if tokens > (task.card.window or task.length):
            break
    return " ".join(sentences)
