"""Parses the command line and settings files. The parsers are built from the options classes."""

import argparse
import dataclasses
import json
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from albert_tf import __version__
from albert_tf.core.errors import AlbertError
from albert_tf.options.flags import Flag, Option, Options, classes_of, did_you_mean, options_of
from albert_tf.options.inference import EvaluateOptions, ExportOptions, InfoOptions, PredictOptions, TokenizeOptions
from albert_tf.options.shared import ReadsTables, Trains
from albert_tf.options.training import (
    CompressOptions,
    DemoOptions,
    FinetuneOptions,
    PrepareOptions,
    PretrainOptions,
    ReviewOptions,
)
from albert_tf.text.files import read_lines

COMMANDS: dict[str, type[Options]] = {
    "demo": DemoOptions,
    "pretrain": PretrainOptions,
    "prepare": PrepareOptions,
    "finetune": FinetuneOptions,
    "review": ReviewOptions,
    "compress": CompressOptions,
    "export": ExportOptions,
    "predict": PredictOptions,
    "evaluate": EvaluateOptions,
    "tokenize": TokenizeOptions,
    "info": InfoOptions,
}
COLUMNS = "columns (found by name unless given; numbers mean that there is no header)"
COLUMN_HELP = {
    "text": "the column of the text, or several to join: title,body",
    "text_b": "the column of a pair's second text",
    "label": "the column of the label; for multilabel, it may be several columns of 0 and 1: a,b",
    "group": "rows with the same value in it, such as a customer or a template, are held out and counted together",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AlbertError(f"{message} (see {self.prog} --help)")


class _Once(argparse.Action):
    """Refuses a flag that is given twice. argparse's own action would silently drop the first value."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if hasattr(given, self.dest):
            parser.error(f"{flag} takes one value, and is given twice")
        setattr(given, self.dest, value)


class _Several(argparse.Action):
    """Stores a single value as it is, and several values as a list."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        parts = (getattr(given, self.dest, []), value)
        values = [each for part in parts for each in (part if isinstance(part, list) else [part])]
        setattr(given, self.dest, values if len(values) > 1 else values[0])


def parse(arguments: list[str]) -> dict[str, Any]:
    """Returns the command and the options that were given by flag or in the settings file, without defaults."""
    if not arguments or arguments[0] not in COMMANDS:
        _root_parser().parse_args(arguments)
    command, *flags = arguments
    # A shell expands a glob into several words. A flag takes several words only if none of them could be a positional
    # argument.
    has_positional = any(not option.flag_name.startswith("--") for option in command_options(command))
    parser = _parser(command, takes_words=not (has_positional and "".join(flags).startswith("-")))
    given = vars(parser.parse_intermixed_args(flags))
    settings = _read_settings(Path(given.pop("config")), command) if "config" in given else {}
    if "architecture" in given:
        given["architecture"] = (settings.get("architecture") or {}) | dict(given["architecture"])
    given = settings | given
    if columns := {role: given.pop(f"{role}_column") for role in COLUMN_HELP if f"{role}_column" in given}:
        given["columns"] = columns
    for option in command_options(command):
        if option.default is dataclasses.MISSING and option.name not in given:
            parser.error(f"{option.flag_name} is required")
    return {"command": command, **given}


def _root_parser() -> argparse.ArgumentParser:
    root = _Parser(prog="albert-tf", description="ALBERT in TensorFlow/Keras, from raw text to a phone.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        commands.add_parser(name, help=kind.__doc__)
    return root


def command_options(command: str) -> list[Option]:
    """Returns the command's options, with a separate flag for each key of `columns`."""
    options = [option for option in options_of(COMMANDS[command]) if option.name not in ("columns", "callbacks")]
    for role, help in COLUMN_HELP.items() if issubclass(COMMANDS[command], ReadsTables) else ():
        if role != "group" or any(option.flag.several for option in options):  # only labelled rows have groups
            options.append(Option(f"{role}_column", str | int | list, None, Flag(help, group=COLUMNS)))
    return [*options, Option("json", bool, False, Flag("print one JSON object a line"))]


def _parser(command: str, takes_words: bool) -> argparse.ArgumentParser:
    about = COMMANDS[command].__doc__
    parser = _Parser(f"albert-tf {command}", description=about, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    groups: dict[str, Any] = {"": parser}
    for option in command_options(command):
        if option.flag.group not in groups:
            groups[option.flag.group] = parser.add_argument_group(option.flag.group)
        _add_option(groups[option.flag.group], option, takes_words)
    if issubclass(COMMANDS[command], Trains):
        parser.add_argument(
            "--config", metavar="FILE", action=_Once, help="TOML or JSON settings, which flags override"
        )
    return parser


def _add_option(group: Any, option: Option, takes_words: bool) -> None:
    kind, keywords = classes_of(option.hint)[0], {"help": option_help(option), **option.flag.keywords}
    if not option.flag_name.startswith("--"):
        group.add_argument(option.name, metavar=option.flag_name, **keywords)
    elif kind is bool:
        action = argparse.BooleanOptionalAction if option.default is None else "store_true"
        group.add_argument(option.flag_name, action=action, **keywords)
    else:
        convert = str.lower if option.flag.choices else kind if kind in (int, float) else str
        usual: dict[str, Any] = {"type": convert, "metavar": "N" if kind is int else "X" if kind is float else "NAME"}
        usual |= (
            {"action": _Several, "nargs": "+" if takes_words else None} if option.flag.several else {"action": _Once}
        )
        group.add_argument(option.flag_name, dest=option.name, **usual | keywords)


def option_help(option: Option) -> str:
    text = ": ".join(filter(None, [option.flag.help, ", ".join(option.flag.choices)]))
    if option.default is dataclasses.MISSING:
        return f"{text} (required)"
    default = option.flag.decided or str(option.default)
    return text if default in ("None", "False", "()") else f"{text} (default: {default})"


def _read_settings(path: Path, command: str) -> dict[str, Any]:
    """Reads a TOML or JSON settings file. Its keys are the flags' names, with hyphens or underscores."""
    text = "".join(read_lines(path))
    try:
        values = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise AlbertError(f"{path}: not valid TOML or JSON: {error}") from None
    known = {option.flag_name[2:]: option for option in command_options(command) if option.flag_name.startswith("--")}
    settings = {}
    for key, value in values.items():
        if not (option := known.get(key.lower().replace("_", "-"))):
            raise AlbertError(f"{path}: {key!r} is not a setting of albert-tf {command}{did_you_mean(key, known)}")
        try:
            option.check(value)
        except AlbertError as error:
            raise AlbertError(f"{path}: {error}") from None
        settings[option.name] = list(map(str, value)) if isinstance(value, list) else value
    return settings
