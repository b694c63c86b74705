"""Damaged files raise nothing but `AlbertError`. FUZZ_SECONDS runs each parser for that long, on fresh seeds."""

import contextlib
import itertools
import json
import os
import random
import shutil
import time

import pytest

from albert_tf import AlbertError
from albert_tf.cli.arguments import COMMANDS, parse
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS
from tests.checks import read_file, written

ROUNDS = 300
TOKENS = [
    *'",;|\t\n\r \\[]{}:-#=.', "\x00", "\ufeff", "é", "東", "²", "\x85", "\u2028", '""', "\n\n", "text", "label",
    "B-", "O", "1", "-1", "1e999", "NaN", "9" * 5000, "[" * 2000, "\\ud800", "null", "true",
    "__label__", "```", "sep=;\n",
]  # fmt: skip
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    float("nan"),
    "",
    " ",
    "a",
    "\ud800",
    "\x00",
    [],
    [[]],
    [None],
    ["a"],
    {},
    {"a": 1},
]
QUESTION = {"id": "1", "question": "Who?", "answers": [{"text": "Ida", "answer_start": 0}], "is_impossible": False}
STUDIO = {"value": {"start": 0, "end": 3, "labels": ["PER"], "choices": ["a"]}}
SEEDS = {
    "tables": [
        (".csv", 'Title\n\nid,text,label\n1,"a, b",1\n2,c,"2,5"\n'),
        (".tsv", 'text\ttext_b\tlabels\n"a\tb\t[0, 1]\nc"\td\t[1, 1]\n'),
        (".txt", "a;1;0\nb;0;1\n"),
        (".txt", "__label__a one\n__label__b two\n"),
        (".jsonl", {"text": "a", "text_b": "b", "label": ["1"], "answer": "accept"}),
        (".json", [{"data": {"text": "Ida left"}, "annotations": [{"result": [STUDIO]}]}]),
    ],
    "conll": [
        (".conll", "-DOCSTART- O\n\n# one\n1\tIda\tB-PER\n2\tleft\tO\n\n1\t東\tU-LOC\n"),
        (".txt", "a -X- _ I-A\nb O\n"),
    ],
    "spans": [
        (".jsonl", {"tokens": ["Ida", "left"], "tags": ["B-PER", "O"]}),
        (".jsonl", {"text": "Ida left", "spans": [{"start": 0, "end": 3, "label": "PER", "text": "Ida"}, [4, 8, "X"]]}),
        (".json", [{"data": {"text": "Ida left"}, "annotations": [{"result": [STUDIO]}]}]),
    ],
    "squad": [
        (".json", {"data": [{"paragraphs": [{"context": "Ida left", "qas": [QUESTION]}]}]}),
        (".jsonl", {"question": "Who?", "context": "Ida left", "answers": {"text": ["Ida"], "answer_start": [0]}}),
        (".json", [[["A: Hello"], [{"question": "Who?", "choice": ["a", "b"], "answer": "a"}]]]),
    ],
    "settings": [
        (".toml", 'corpus = ["a"]\nsteps = 5\nxla = false\nlearning_rate = 1e-3\n[architecture]\nsharing = "none"\n'),
        (".json", {"train": "a", "epochs": 2, "task": "tag", "label_column": ["a", "b"], "class_weights": False}),
    ],
}  # fmt: skip
TASKS_OF = {
    "tables": ["classify", "multilabel", "regress", "embed"], "conll": ["tag"], "spans": ["tag"],
    "squad": ["answer", "choose"],
}  # fmt: skip


def changed_value(value, rng):
    """With one part, at any depth, replaced or left out."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    copy, place = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[place] = changed_value(copy[place], rng)
    if rng.random() < 0.1:
        del copy[place]
    return copy


def damaged(content, rng):
    if not isinstance(content, str):
        if rng.random() < 0.7:
            return json.dumps(changed_value(content if rng.random() < 0.7 else changed_value(content, rng), rng))
        content = json.dumps(content)
    data = bytearray(content.encode())
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        start = rng.randint(0, len(data))
        token = rng.choices([rng.choice(TOKENS).encode(), b"", rng.randbytes(1)], [30, 10, 1])[0]
        data[start : start + rng.choice([0, 0, 1, 3, 20])] = token
    return bytes(data)


def generators():
    """One for each round. After a failure, the file is still in the temporary folder of the test."""
    seconds = float(os.environ.get("FUZZ_SECONDS", 0))
    end = time.monotonic() + seconds
    longer = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(ROUNDS))
    return map(random.Random, itertools.chain(range(ROUNDS), longer))


def count_accepted(seeds, folder, read):
    accepted = 0
    for rng in generators():
        suffix, content = rng.choice(seeds)
        path = written(folder / f"albert_tf{suffix}", damaged(content, rng))
        with contextlib.suppress(AlbertError), contextlib.redirect_stderr(None), contextlib.redirect_stdout(None):
            read(path, rng)
            accepted += 1
    return accepted


@pytest.mark.parametrize("kind", TASKS_OF)
def test_a_damaged_data_file_is_read_or_refused(tokenizer, tmp_path, kind):
    def read(path, rng):
        name, columns = rng.choice(TASKS_OF[kind]), rng.choice([{}, {}, {}, {"text": "1", "label": "2"}])
        blank = TASKS[name](tokenizer, Card())
        if rng.random() < 0.2:
            return list(map(blank.rows, blank.reader.read_inputs(path, Columns(columns))))
        examples = read_file(path, name, tokenizer, **columns)
        return list(map(TASKS[name](tokenizer, blank.reader.describe(examples)).samples, examples))

    assert count_accepted(SEEDS[kind], tmp_path, read) > 10


def test_a_damaged_settings_file_is_read_or_refused(tmp_path):
    def read(path, rng):
        given = parse(["pretrain" if path.suffix == ".toml" else "finetune", "--config", str(path)])
        COMMANDS[given.pop("command")](**given)

    assert count_accepted(SEEDS["settings"], tmp_path, read) > 10


def test_a_damaged_card_is_read_or_refused(any_model, tokenizer, tmp_path):
    def read(path, rng):
        folder = ModelFolder.open(path.parent)
        task = folder.choose_task(None)(tokenizer, folder.card)
        list(map(task.rows, task.reader.read_inputs(rows, Columns.of(None, folder.card))))

    rows, folder = written(tmp_path / "a.csv", "text\na\n"), shutil.copytree(any_model("multilabel"), tmp_path / "m")
    assert count_accepted([(".json", json.loads((folder / "albert_tf.json").read_text()))], folder, read) > 10
