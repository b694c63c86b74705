"""The `albert-tf` command."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import albert_tf
from albert_tf.cli.arguments import parse
from albert_tf.cli.printing import show
from albert_tf.errors import AlbertError, note
from albert_tf.options.inference import EvaluateOptions, InfoOptions, PredictOptions, TokenizeOptions
from albert_tf.options.training import DemoOptions

UNFINISHED = 143  # as for SIGTERM, so that a scheduler starts the job again

NEXT_STEPS = """
Next:
  python train.py predict {tflite} "A class is [MASK]."
  python train.py pretrain --corpus YOUR_TEXT --preset tiny
  python train.py finetune --train YOUR_FILE.csv --out runs/mine
  python train.py export runs/mine --out mine.tflite"""


def main(arguments: list[str] | None = None) -> int:
    for name, value in {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "KERAS_BACKEND": "tensorflow",
        "HF_HUB_VERBOSITY": "error",
    }.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character of the answer
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        with _native_logs_hidden():
            return _run(options.pop("command"), options.pop("json", False), options)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except AlbertError as error:
        note(f"Error: {error}")
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except ModuleNotFoundError as error:
        note(f"Error: this needs {error.name}, which a full install has: pip install -r requirements.txt")
    except KeyboardInterrupt:
        return 130
    return 1


@contextlib.contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow and LiteRT log from C++ at any log level; TF_CPP_MIN_LOG_LEVEL=0 shows those lines."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3" or sys.stderr is not sys.__stderr__:
        yield
        return
    with (
        open(os.dup(2), "w", encoding=getattr(sys.stderr, "encoding", None), errors="backslashreplace") as ours,
        open(os.devnull, "w") as null,
    ):
        os.dup2(null.fileno(), 2)
        try:
            with contextlib.redirect_stderr(ours):
                yield
        finally:
            os.dup2(ours.fileno(), 2)


def _evaluate(options: EvaluateOptions) -> dict[str, Any]:
    if options.report and Path(options.report).exists() and not options.force:
        raise AlbertError(f"{options.report} exists; choose another --report, or add --force")
    predictor = albert_tf.load(options.model, options.task)
    return dict(predictor.evaluate(options.data, options.columns, options.max_examples, options.report))


def _run(command: str, as_json: bool, options: dict[str, Any]) -> int:
    if command == "predict":
        from albert_tf.cli.predict import predict

        predict(PredictOptions(**options), as_json)
        return 0
    if command == "tokenize":
        from albert_tf.cli.inspect import tokenize

        for pieces in tokenize(TokenizeOptions(**options)):
            show(pieces, as_json)
        return 0
    if command == "info":
        from albert_tf.cli.inspect import info

        result = info(InfoOptions(**options).model)
    elif command == "evaluate":
        result = _evaluate(EvaluateOptions(**options))
    elif command == "demo":
        from albert_tf.cli.demo import demo

        result = demo(DemoOptions(**options))
    else:
        result = getattr(albert_tf, "export_model" if command == "export" else command)(**options)
    show(result, as_json)
    if command == "demo" and "tflite" in result:
        note(NEXT_STEPS.format(**result))
    if result.get("within_max_drop") is False:
        lost = f"{result['points_lost']:.1f} points were lost, past --max-drop"
        raise AlbertError(f"{lost}; {result['out']} is kept; {result['next_step']}")
    if result.get("learnt") is False and "epochs" not in options:  # who sets the run's length has had the warning
        raise AlbertError(f"nothing was learnt, as far as these rows can show; {result['out']} is kept")
    return UNFINISHED if result.get("interrupted") else 0
