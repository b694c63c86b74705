"""The flags. Their defaults live in the functions that they are passed to."""

import argparse
import json
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from albert_tf import __version__
from albert_tf.config import PRESETS
from albert_tf.errors import AlbertError
from albert_tf.text.files import read_lines

MODEL = "a model folder, or a Hugging Face folder or hub id"
ANY_MODEL = "a model folder, a hub id or an export"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AlbertError(f"{message} (see {self.prog} --help)")


def _setting(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _length(text: str) -> int | str:
    return text if text == "dynamic" else int(text)


def _switch(group: Any, name: str, help: str) -> None:
    group.add_argument(name, action="store_true", help=help)


def _number(group: Any, name: str, help: str, kind: type = int) -> None:
    group.add_argument(name, type=kind, metavar="N" if kind is int else "X", help=help)


def _columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns (found by name unless given; numbers mean that there is no header)")
    for role in ("text", "text-b", "label"):
        group.add_argument(f"--{role}-column", metavar="NAME")


def _text(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus", nargs="+", metavar="PATH", help="text files, folders or globs")
    group = parser.add_argument_group("text and vocabulary")
    _number(group, "--vocab-size", "pieces of a new vocabulary (default: the preset's; 30,000 for prepare)")
    _switch(group, "--cased", "keep capitals")
    _switch(group, "--keep-accents", "keep the accents of Latin and Greek letters")
    group.add_argument(
        "--layout", type=str.lower, help="auto, wrapped, paragraphs, documents, wikiextractor, wikitext or json"
    )


def _training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the run, and then the model (default: runs/NAME)")
    parser.add_argument("--config", metavar="FILE", help="TOML or JSON settings, which flags override")
    _number(parser, "--batch-size", "over all devices")
    _number(parser, "--learning-rate", "the peak (default: by the model's width)", float)
    _number(parser, "--warmup-steps", "default: a tenth of the run")
    _number(parser, "--seed", "default: 0")
    group = parser.add_argument_group("execution (may change when a run goes on)")
    _number(group, "--max-minutes", "stop with a usable model; the same command goes on", float)
    _number(group, "--checkpoint-every", "steps (default: 200)")
    group.add_argument("--strategy", type=str.lower, help="auto, mirrored, multi-worker or tpu")
    group.add_argument("--tpu", metavar="NAME")
    group.add_argument("--precision", type=str.lower, help="auto, float32, bfloat16 or float16")
    group.add_argument("--xla", action=argparse.BooleanOptionalAction, help="default: on accelerators")
    _number(group, "--accumulate", "split each device's batch into this many parts")
    _switch(group, "--recompute", "run each pass again in the backward pass, to save memory")
    _switch(group, "--force", "start again in --out")


def _labelled(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--train", metavar="FILE")
    parser.add_argument("--eval", metavar="FILE", help="labelled rows to score on, that are not in --train")
    _number(parser, "--epochs", "may be a fraction (default: by the size of the file)", float)
    _number(parser, "--max-examples", "train on a seeded sample of this size")
    _columns(parser)
    _training(parser)


def _inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=ANY_MODEL)
    parser.add_argument("text", nargs="?", metavar="TEXT", default=None)
    parser.add_argument("text_b", nargs="?", metavar="TEXT_B", default=None)
    parser.add_argument("--input", metavar="FILE", help="a table, or a text on each line; - is standard input")
    _columns(parser)


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    root = _Parser(prog="albert-tf", description="ALBERT in TensorFlow/Keras, from raw text to a phone.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, help: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name, help=help, description=help, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        _switch(parser, "--json", "print one JSON object a line")
        return parser

    parser = command("demo", "train and export a tiny model on text that comes with Python")
    parser.add_argument("--out", metavar="DIR", help="default: runs/demo")
    _number(parser, "--steps", "of pre-training")
    _switch(parser, "--force", "start again in --out")

    parser = command("pretrain", "train on raw text or a prepared corpus")
    _text(parser)
    parser.add_argument("--preset", type=str.lower, help=f"{', '.join(PRESETS)} (default: tiny)")
    parser.add_argument("--from", dest="start", metavar="MODEL", help=f"go on from {MODEL}")
    parser.add_argument(
        "--architecture", nargs="+", type=_setting, metavar="FIELD=VALUE", help="change the preset: sharing=none"
    )
    _number(parser, "--steps", "default: 6,000, or 1,000 with --from")
    _number(parser, "--length", "pieces in a row (default: 128, or 64 for tiny)")
    parser.add_argument("--optimizer", type=str.lower, help="adamw (default) or lamb")
    parser.add_argument("--sentence-task", type=str.lower, help="sop (default) or nsp")
    _number(parser, "--mask-cap", "most masks in a row (default: the model's)")
    _number(parser, "--held-out-pairs", "for the final scores (default: 2,000)")
    _switch(parser, "--only-order-head", "fit the sentence-order head of --from on its frozen encoder")
    _training(parser)

    parser = command("prepare", "tokenize raw text once, into a folder that is a valid --corpus")
    _text(parser)
    parser.add_argument("--from", dest="start", metavar="MODEL", help="use this model's vocabulary")
    parser.add_argument("--out", metavar="DIR", required=True)
    parser.add_argument("--shard", metavar="I/N", help="do part I (from 0) of N, one for each machine")
    _switch(parser, "--force", "start again in --out")

    parser = command("finetune", "train on a labelled file")
    parser.add_argument("--task", type=str.lower, help="classify (default), regress, tag, answer, choose or embed")
    parser.add_argument(
        "--from", dest="start", metavar="MODEL", help="default: the better of two ALBERTs, by a quick trial"
    )
    _number(parser, "--length", "most pieces in a row (default: 128; choose 256; answer 384)")
    parser.add_argument(
        "--keep", type=str.lower, help="the best or the last checkpoint (default: best, given 150 rows to judge by)"
    )
    parser.add_argument(
        "--pooling", type=str.lower, help="cls (default), or mean: often better, but transformers cannot open it"
    )
    _number(parser, "--label-smoothing", "for classify and tag (default: 0.1 to classify a small file, else 0)", float)
    _switch(parser, "--class-weights", "make every class count the same")
    _labelled(parser)

    parser = command("compress", "distil a fine-tuned model into a faster, smaller one")
    parser.add_argument("model", metavar="MODEL", help="a fine-tuned model folder")
    _number(parser, "--speedup", "default: 3", float)
    _number(parser, "--max-drop", "points of the task's metric that may be lost (default: 3)", float)
    parser.add_argument("--unlabelled", metavar="FILE", help="more inputs, as for predict --input")
    _number(parser, "--vocab-size", "pieces to keep (default: by --speedup)")
    _number(parser, "--variations", "changed text to add, as a multiple of yours (default: 1 to 30)", float)
    _switch(parser, "--no-teacher", "train the same shape on the labels alone, for comparison")
    _labelled(parser)

    parser = command("export", "write a SavedModel, TFLite or ONNX file, and check it against Keras")
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("--out", metavar="PATH", required=True)
    parser.add_argument("--format", type=str.lower, help="savedmodel, tflite or onnx (default: by the suffix of --out)")
    parser.add_argument(
        "--quantize", type=str.lower, help="none, float16, int8 (default for tflite and onnx) or int8-full"
    )
    parser.add_argument("--length", type=_length, metavar="N|dynamic", help="default: as the model was trained")
    parser.add_argument("--task", type=str.lower)
    parser.add_argument("--data", metavar="FILE", help="to calibrate and to check on; with labels, also to score")
    _switch(parser, "--looped", "TFLite: hold the block once in RAM; MediaPipe cannot load this form")
    _switch(parser, "--padded", "TFLite: static shapes throughout, for GPU delegates; slower on short text")
    _switch(parser, "--ids-only", "SavedModel: no text signature, so no text ops")
    _number(parser, "--max-drift", "relative error of the outputs at which the export fails", float)
    _number(parser, "--max-drop", "points of the metric at which it fails (default: 2)", float)
    _switch(parser, "--force", "replace an existing file")
    _columns(parser)

    parser = command("predict", "answer a text, a pair, or each row of a file")
    _inputs(parser)
    parser.add_argument(
        "--task", type=str.lower, help="for a pre-trained model: fill-mask, order, embed or embed-tokens"
    )
    parser.add_argument("--choice", action="append", metavar="TEXT", help="for choose: once for each")
    parser.add_argument("--top", type=int, metavar="K", help="give the K likeliest labels or words, best first")
    _number(parser, "--min-score", "give no answer that scores below this, from 0 to 1", float)
    parser.add_argument("--out", metavar="FILE", help="write each row with its answer, as .csv, .tsv or .jsonl")
    _switch(parser, "--force", "replace an existing --out")

    parser = command("evaluate", "score a model on a labelled file, or a pre-trained one on text")
    parser.add_argument("model", metavar="MODEL", help=ANY_MODEL)
    parser.add_argument("--data", metavar="FILE", required=True)
    parser.add_argument("--task", type=str.lower)
    _number(parser, "--max-examples", "score only the first ones")
    parser.add_argument("--report", metavar="FILE", help="write an HTML page with a plot and the worst mistakes")
    _switch(parser, "--force", "replace an existing report")
    _columns(parser)

    _inputs(command("tokenize", "show the pieces and ids of a text"))
    command("info", "count parameters").add_argument("model", metavar="MODEL|PRESET")
    return root, dict(commands.choices)


def parse(arguments: list[str]) -> dict[str, Any]:
    """The command and only the options that were given, by flag or in the settings file."""
    root, commands = build_parsers()
    if not arguments or arguments[0] not in commands:
        root.parse_args(arguments)
    parser = commands[arguments[0]]
    options = vars(parser.parse_intermixed_args(arguments[1:]))
    options["architecture"] = dict(options.get("architecture", ()))
    if "config" in options:
        stored = _read_settings(Path(options.pop("config")), parser)
        options = {**stored, **options, "architecture": stored.get("architecture", {}) | options["architecture"]}
    if not options["architecture"]:
        del options["architecture"]
    roles = [role for role in ("text", "text_b", "label") if f"{role}_column" in options]
    if roles:
        options["columns"] = {role: options.pop(f"{role}_column") for role in roles}
    for needed in ("corpus", "train"):
        if f"--{needed}" in parser._option_string_actions and needed not in options:
            parser.error(f"--{needed} is required")
    return {"command": arguments[0], **options}


def _read_settings(path: Path, parser: argparse.ArgumentParser) -> dict[str, Any]:
    """Keys are the flags' names; each value goes through its flag, to be checked the same way."""
    text = "".join(read_lines(path))
    try:
        values = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except ValueError as error:
        raise AlbertError(f"{path}: not valid TOML or JSON: {error}") from None
    actions, flags = parser._option_string_actions, []
    for key, value in values.items():
        flag = "--" + key.lower().replace("_", "-")
        if flag not in actions or flag == "--config":
            raise AlbertError(f"{path}: {key!r} is not a setting of {parser.prog}")
        if isinstance(value, dict):
            value = [f"{name}={json.dumps(item)}" for name, item in value.items()]
        if isinstance(value, bool):
            flags += [flag] if value else [f"--no-{flag[2:]}"] if f"--no-{flag[2:]}" in actions else []
        else:
            flags += [flag, *map(str, value)] if isinstance(value, list) else [f"{flag}={value}"]
    takes_model = any(action.dest == "model" for action in parser._actions)
    try:
        stored = vars(parser.parse_args(["MODEL"] * takes_model + flags))
    except AlbertError as error:
        raise AlbertError(f"{path}: {error}") from None
    return {**stored, "architecture": dict(stored.get("architecture", ()))}
