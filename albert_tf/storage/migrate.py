"""Converts the runs, checkpoints and fingerprints of earlier releases. No other code knows that they differ.

A run of 0.1.0 stored its final settings, whether given or decided, and only the number of its held-out rows. The
earliest runs have no `recipe` setting. They had no probe, and always held out a tenth of the rows.
"""

import dataclasses
import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from albert_tf.core.disk import has_json_keys, read_json
from albert_tf.storage.fingerprints import Sources, files_of, fingerprint
from albert_tf.storage.hub import BASE_MODEL, SMALL_MODEL, WEIGHTS, locate
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Rows
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

Values = dict[str, Any]
RECIPE = ("steps", "batch_size", "learning_rate", "warmup_steps", "optimizer", "seed")
DECIDED = (*RECIPE, "keep", "label_smoothing", "length", "variations", "mask_cap")  # stored, whether given or not
STORED_IF_GIVEN = ("pooling", "embedding_size")
NOT_COMPARED = ("epochs", "labels", "vocab_size")  # the plan takes its steps, labels and vocabulary from the run


def is_earlier(record: Values) -> bool:
    return record.get("format_version") == 1


def checkpoint_state(state: Values) -> Values:
    renamed = {"calm_steps": "finite_steps"}
    return {renamed.get(name, name): value for name, value in state.items() if name != "batch_version"}


def stored_plan(plan: Any) -> Any:
    """Returns a stored plan in the current form.

    A `finetune` plan from before 0.3.0 has no `passes`. Its run gets a gate if its labels are surely topics.
    An earlier `compress` plan has the key `milder` in place of `fallbacks`.
    """
    if isinstance(plan, dict) and "milder" in plan:
        return plan | {"fallbacks": plan["milder"]}
    if not isinstance(plan, dict) or "passes" in plan or not {"card", "trained", "recipe"} <= plan.keys():
        return plan
    card, recipe = plan["card"], plan["recipe"]
    kind = TASKS[card["task"]]
    has_topics = kind.picks_one_label and not card["pair"] and len(card["labels"]) >= (3 if kind.has_slots else 6)
    can_fit_gate = has_topics and plan.get("refits_head", False)
    return plan | {
        "card": card | {"off_topic": can_fit_gate},
        "keeps_head": plan.get("head") == "kept",
        "guessed": recipe["steps"] * recipe["batch_size"] if plan.get("teacher") else 0,
        "passes": recipe["steps"] * recipe["batch_size"] / max(len(plan["trained"]), 1),
    }


def stored_result(result: Values) -> Values:
    """Returns a stored result in the current form.

    Before 0.3.0, `compress` gave its loss no interval, and might have measured it on damaged training rows.
    """
    result = {key: value for key, value in result.items() if key != "points_lost_on_copies"}
    return {"points_lost_interval": [result["points_lost"]] * 2} | result if "points_lost" in result else result


def has_fingerprint(stored: str | None, sources: Sources) -> bool:
    """Returns whether `stored` is the fingerprint of `sources`, in the current form or an earlier one.

    An earlier fingerprint is a 16-character hash of the files' sizes, starts and ends. The current fingerprint may
    follow it.
    """
    if stored is None or stored == fingerprint(sources):
        return stored is not None or not sources
    digest, files = hashlib.sha256(), files_of(sources)
    for count, path in enumerate(files):
        size = path.stat().st_size
        with path.open("rb") as file:
            digest.update(str(size).encode() + file.read(1 << 22 if count < 100 else 0))
            file.seek(max(size - (1 << 16), file.tell()))
            digest.update(file.read())
    for rows in (source for source in sources if isinstance(source, Rows)):
        digest = hashlib.sha256((digest.hexdigest()[:16] + "".join(map(ascii, rows.plain()))).encode())
    return stored in (digest.hexdigest()[:16], digest.hexdigest()[:16] + fingerprint(files))


def run(
    old: Values, asked: Values, inputs: Mapping[str, Sources], task: Task | None, examples: list[Example]
) -> tuple[Values, Values]:
    """Returns the settings and the plan of an earlier release's run.

    The settings equal `asked` if `asked` describes the same run.
    """
    settings = {
        name: value if name in NOT_COMPARED or (value is None and name in DECIDED) else old.get(name)
        for name, value in asked.items()
        if name in old or name in STORED_IF_GIVEN
    }
    settings |= {name: asked[name] for name, sources in inputs.items() if has_fingerprint(old.get(name), sources)}
    plan: Values = {"recipe": {name: old.get(name) for name in RECIPE}}
    if old["command"] != asked["command"] or task is None:
        return asked | settings, plan | {"length": old.get("length"), "mask_cap": old.get("mask_cap")}
    # The release also used rows that are now left out, such as those with no text.
    rows = list(task.reader.read_all(train, Columns.of(None, task.card))) if (train := inputs["data"][0]) else examples
    plan |= (_compress_plan if "model" in inputs else _finetune_plan)(old, inputs, task, rows)
    if len(rows) != len(examples):
        places = {example.where: place for place, example in enumerate(examples)}
        for part in ("trained", "held_out"):
            plan[part] = [places[rows[row].where] for row in plan[part] if rows[row].where in places]
    if "model" in inputs:
        return asked | settings, plan

    if not inputs["start"]:  # the release chose one of these
        starts = (name for name in (BASE_MODEL, SMALL_MODEL) if has_fingerprint(old["start"], [locate(name) / WEIGHTS]))
        plan["start"] = next(starts, "")
        settings["start"] = asked["start"] if plan["start"] else old["start"]
    epoch = math.ceil(sum(len(task.samples(examples[index])) for index in plan["trained"]) / old["batch_size"])
    if asked["epochs"] and math.ceil(asked["epochs"] * epoch) != old["steps"]:
        settings["epochs"] = round(old["steps"] / epoch, 2)
    return asked | settings, plan


def _finetune_plan(old: Values, inputs: Mapping[str, Sources], task: Task, examples: list[Example]) -> Values:
    held_out_count = 0 if inputs["data"][1] else old.get("held_out", _a_tenth(examples))
    trained, held_out = _split(task, examples, list(range(len(examples))), held_out_count, old)
    has_classes = task.scorer.class_of(examples[0]) is not None
    labels = old.get("labels") or (sorted(task.card.labels) if has_classes else task.card.labels)
    card = task.card
    if card.log_shift is not None:  # the release learnt all values as they are
        values = [example.target for example in examples]
        card = dataclasses.replace(
            card, log_shift=None, value_mean=float(np.mean(values)), value_scale=float(np.std(values))
        )
    return {
        "start": "",
        "card": dataclasses.asdict(card) | {"labels": labels, "length": old["length"], "prefixes": ()},
        "trained": trained,
        "held_out": held_out,
        "uses_eval": bool(inputs["data"][1]),
        "keeps_best": old.get("keep") == "best",
        "label_smoothing": old.get("label_smoothing", 0.0),
    }


def _compress_plan(old: Values, inputs: Mapping[str, Sources], task: Task, examples: list[Example]) -> Values:
    train, eval, _ = inputs["data"]
    record = files_of(inputs["model"])[0].with_name("run.json")
    teacher = read_json(record)["settings"] if has_json_keys(record, "settings") else {}
    rest, held_out, teachers = list(range(len(examples))), list[int](), list[int]()
    if not eval and teacher.get("command") == "finetune" and has_fingerprint(teacher["data"], [train]):
        count = teacher.get("held_out", _a_tenth(examples))
        others, teachers = _split(task, examples, rest, count, {"seed": teacher["seed"]})
        rest = others if "recipe" in old else rest
    trained, held_out = _split(task, examples, rest, 0 if eval or "recipe" in old else _a_tenth(examples), old)
    return {
        "trained": trained,
        "held_out": teachers if "recipe" in old or held_out == teachers else [],
        "uses_eval": bool(eval),
        "vocab_size": old["vocab_size"],
        "variations": old["variations"],
    }


def _a_tenth(examples: list[Example]) -> int:
    return min(max(round(0.1 * len(examples)), 1), 1000)


def _split(
    task: Task, examples: list[Example], rows: list[int], wanted: int, old: Values
) -> tuple[list[int], list[int]]:
    """Returns the rows that the earlier release trained on, in its order, and the rows that it held out."""
    rng, held_out = np.random.default_rng(abs(old["seed"])), list[int]()
    if wanted:
        groups: dict[Any, list[int]] = {}
        for row in rows:
            text, text_b = examples[row].text, examples[row].text_b
            key = ((text or text_b) if examples[row].choices else text_b) if task.pair else (text, text_b)
            groups.setdefault(key, []).append(row)

        def classes(group: list[int]) -> Counter[str]:
            return Counter(filter(None, (task.scorer.class_of(examples[row]) for row in group)))

        keys, left = list(groups), classes(rows)
        for index in rng.permutation(len(keys)):
            taken = classes(groups[keys[index]])
            if len(held_out) < wanted and len(groups) > 1 and all(left[label] > n for label, n in taken.items()):
                left.subtract(taken)
                held_out += groups.pop(keys[index])
        rows = [row for group in groups.values() for row in group]
    if old.get("max_examples") and old["max_examples"] < len(rows):
        rows = [rows[index] for index in np.sort(rng.permutation(len(rows))[: old["max_examples"]])]
    return rows, held_out
