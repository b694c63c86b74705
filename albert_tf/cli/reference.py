"""Writes docs/reference.md from the code: python -m albert_tf.cli.reference > docs/reference.md"""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import albert_tf
from albert_tf.cli.arguments import COMMANDS, command_options, option_help
from albert_tf.runtime.predictor import Predictor
from albert_tf.schema import results

RESULTS = {
    "pretrain": results.PretrainResult,
    "prepare": results.PrepareResult,
    "finetune": results.FinetuneResult,
    "review": results.ReviewResult,
    "compress": results.CompressResult,
    "export": results.ExportResult,
    "predict": results.PredictResult,
    "evaluate": results.EvaluateResult,
}
METHODS = ("predict", "predict_many", "predict_file", "evaluate")
INTRODUCTION = """# Reference

This page is made from the code, by `python -m albert_tf.cli.reference > docs/reference.md`.
In Python, an option is a keyword with underscores for its hyphens; `--from` is `start`.
A result has only the keys that apply to its task and its flags."""


def page() -> str:
    which = "The [task](finetune.md#tasks) decides which of these a result has. Shares are from 0 to 1."
    scores = f"## Scores\n\n{which}\n\n{_keys_table(results.Metrics.__annotations__)}"
    return "\n\n".join([INTRODUCTION, *map(_command, COMMANDS), scores, "## Python", *_python()]) + "\n"


def _command(name: str) -> str:
    cells = ((option.flag_name, option_help(option)) for option in command_options(name))
    rows = "\n".join(f"| `{flag.replace('|', ' or ')}` | {help} |" for flag, help in cells)
    text = f"## `{name}`\n\n{COMMANDS[name].__doc__}\n\n| Option | |\n|---|---|\n{rows}"
    if name not in RESULTS:
        return text
    keys, scores = RESULTS[name].__annotations__, results.Metrics.__annotations__
    if not keys.keys() >= scores.keys():
        return f"{text}\n\n{_keys_table(keys)}"
    own = {key: hint for key, hint in keys.items() if key not in scores}
    return f"{text}\n\nThe result has the [scores](#scores) too.\n\n{_keys_table(own)}"


def _keys_table(hints: dict[str, Any]) -> str:
    """Returns a table of result keys. Adjacent keys with the same description share a line."""
    by_meaning = itertools.groupby(hints, lambda key: hints[key].__metadata__[0])
    lines = (f"| {', '.join(f'`{key}`' for key in keys)} | {meaning} |" for meaning, keys in by_meaning)
    return "\n".join(["| Result key | |", "|---|---|", *lines])


def _python() -> Iterator[str]:
    public = {f"albert_tf.{name}": getattr(albert_tf, name) for name in sorted(albert_tf.__all__)}  # type: ignore[attr-defined]
    for name, thing in (public | {f"Predictor.{name}": getattr(Predictor, name) for name in METHODS}).items():
        summary = (inspect.getdoc(thing) or "").split("\n\n")[0].replace("\n", " ")
        yield f"`{name}{_parameters(thing) if inspect.isfunction(thing) else ''}`: {summary}"


def _parameters(function: Any) -> str:
    signature = inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(inspect.Signature(plain))


if __name__ == "__main__":
    print(page(), end="")
