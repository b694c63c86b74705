"""The command line and settings files, made from the options classes."""

import argparse
import inspect
import json
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from albert_tf import __version__
from albert_tf.core.errors import AlbertError
from albert_tf.options.flags import Option, Options, did_you_mean, options_of
from albert_tf.options.inference import EvaluateOptions, ExportOptions, InfoOptions, PredictOptions, TokenizeOptions
from albert_tf.options.shared import ReadsTables, Trains
from albert_tf.options.training import CompressOptions, DemoOptions, FinetuneOptions, PrepareOptions, PretrainOptions
from albert_tf.text.files import read_lines

COMMANDS: dict[str, type[Options]] = {
    "demo": DemoOptions,
    "pretrain": PretrainOptions,
    "prepare": PrepareOptions,
    "finetune": FinetuneOptions,
    "compress": CompressOptions,
    "export": ExportOptions,
    "predict": PredictOptions,
    "evaluate": EvaluateOptions,
    "tokenize": TokenizeOptions,
    "info": InfoOptions,
}
COLUMN_FLAGS = {"text": "--text-column", "text_b": "--text-b-column", "label": "--label-column"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AlbertError(f"{message} (see {self.prog} --help)")


def parse(arguments: list[str]) -> dict[str, Any]:
    """The command and only the options that were given, by flag or in the settings file."""
    if not arguments or arguments[0] not in COMMANDS:
        _root_parser().parse_args(arguments)
    command, *flags = arguments
    given = _parse_flags(command, flags)
    if "config" in given:
        stored = _read_settings(Path(given.pop("config")), command)
        merged = {name: stored[name] | given[name] for name in given if isinstance(stored.get(name), dict)}
        given = stored | given | merged
    for option in options_of(COMMANDS[command]):
        if option.required and option.name not in given:
            _parser(command).error(f"{option.flag_name} is required")
    return {"command": command, **given}


def _parse_flags(command: str, flags: list[str]) -> dict[str, Any]:
    try:  # one label column first, because several would swallow a MODEL that follows them
        given = vars(_parser(command).parse_intermixed_args(flags))
    except AlbertError:
        given = vars(_parser(command, several_labels=True).parse_intermixed_args(flags))
    if columns := {role: given.pop(flag) for role, flag in COLUMN_FLAGS.items() if flag in given}:
        given["columns"] = columns
    if "architecture" in given:
        given["architecture"] = dict(given["architecture"])
    return given


def _root_parser() -> argparse.ArgumentParser:
    root = _Parser(prog="albert-tf", description="ALBERT in TensorFlow/Keras, from raw text to a phone.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        commands.add_parser(name, help=inspect.getdoc(kind))
    return root


def _flagged(kind: type[Options]) -> list[Option]:
    return [option for option in options_of(kind) if option.name != "columns"]


def _parser(command: str, several_labels: bool = False) -> argparse.ArgumentParser:
    kind = COMMANDS[command]
    parser = _Parser(
        f"albert-tf {command}", description=inspect.getdoc(kind), argument_default=argparse.SUPPRESS, allow_abbrev=False
    )
    groups: dict[str, Any] = {"": parser}
    for option in _flagged(kind):
        if option.flag.group not in groups:
            groups[option.flag.group] = parser.add_argument_group(option.flag.group)
        _add_option(groups[option.flag.group], option)
    if issubclass(kind, ReadsTables):
        group = parser.add_argument_group("columns (found by name unless given; numbers mean that there is no header)")
        for role, flag in COLUMN_FLAGS.items():
            if role == "label":
                help = "for multilabel, it may be several columns of 0 and 1"
                group.add_argument(flag, dest=flag, metavar="NAME", nargs="+" if several_labels else None, help=help)
            else:
                group.add_argument(flag, dest=flag, metavar="NAME")
    if issubclass(kind, Trains):
        parser.add_argument("--config", metavar="FILE", help="TOML or JSON settings, which flags override")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    return parser


def _add_option(group: Any, option: Option) -> None:
    flag, details = option.flag, dict[str, Any](help=_help(option))
    if flag.positional:
        details |= {} if option.required else {"nargs": "?", "default": None}
        group.add_argument(option.name, metavar=flag.metavar or option.name.upper(), **details)
        return
    if bool in option.types:
        details["action"] = argparse.BooleanOptionalAction if option.default is None else "store_true"
    elif flag.choices:
        details |= {"type": str.lower, "metavar": "NAME"}
    else:
        number = next((kind for kind in (int, float) if kind in option.types), None)
        details |= {
            "type": flag.parse or number,
            "metavar": flag.metavar or {int: "N", float: "X", None: "NAME"}[number],
        }
    if flag.several:
        details["nargs"] = "+"
    if flag.repeated:
        details["action"] = "append"
    group.add_argument(option.flag_name, dest=option.name, **details)


def _help(option: Option) -> str:
    flag = option.flag
    text = ": ".join(filter(None, [flag.help, ", ".join(flag.choices)]))
    if option.required:
        return text if flag.positional else f"{text} (required)"
    if flag.decided or option.default is not None and option.default is not False and option.default != ():
        return f"{text} (default: {flag.decided or option.default})"
    return text


def _read_settings(path: Path, command: str) -> dict[str, Any]:
    """Keys are the flags' names; each value goes through its flag, to be checked the same way."""
    text = "".join(read_lines(path))
    try:
        values = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise AlbertError(f"{path}: not valid TOML or JSON: {error}") from None
    options = _flagged(COMMANDS[command])
    known = [option.flag_name for option in options if not option.flag.positional] + ["--json"]
    known += COLUMN_FLAGS.values() if issubclass(COMMANDS[command], ReadsTables) else []
    opposites = {o.flag_name: f"--no-{o.flag_name[2:]}" for o in options if o.types == (bool, type(None))}
    positionals = [option.name for option in options if option.flag.positional]
    flags = list(positionals)  # they cannot be settings, so their names stand in for them
    for key, value in values.items():
        flag = "--" + key.lower().replace("_", "-")
        if flag not in (*known, *opposites.values()):
            hint = did_you_mean(flag[2:], [name[2:] for name in known])
            raise AlbertError(f"{path}: {key!r} is not a setting of albert-tf {command}{hint}")
        flags += _as_arguments(flag, value, opposites.get(flag))
    try:
        return {name: value for name, value in _parse_flags(command, flags).items() if name not in positionals}
    except AlbertError as error:
        raise AlbertError(f"{path}: {error}") from None


def _as_arguments(flag: str, value: Any, opposite: str | None) -> list[str]:
    if value is True:
        return [flag]
    if value is False:
        return [opposite] if opposite else []
    if isinstance(value, dict):
        return _as_arguments(flag, [f"{name}={json.dumps(item, default=str)}" for name, item in value.items()], None)
    if isinstance(value, list):  # a value that starts with a hyphen would be taken for a flag
        return [flag, *(f" {item}" if str(item).startswith("-") else str(item) for item in value)]
    return [f"{flag}={value}"]
