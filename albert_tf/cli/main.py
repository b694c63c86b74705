"""The `albert-tf` command."""

import errno
import gc
import io
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import albert_tf
from albert_tf.cli.arguments import parse
from albert_tf.cli.demo import demo
from albert_tf.cli.inspect import evaluate, info, tokenize
from albert_tf.cli.predict import predict
from albert_tf.cli.printing import ReaderGoneError, discard, flush_lines, hide_library_logs, show
from albert_tf.core.errors import AlbertError, note
from albert_tf.core.stopping import unwind_on_signals
from albert_tf.options.inference import PredictOptions, TokenizeOptions

BROKEN_PIPE = 141  # as for SIGPIPE
# Garbage is collected after this many allocations. At the usual 700, collections add seconds to importing and tracing
# TensorFlow.
YOUNG_OBJECTS = 200_000
UNFINISHED = 143  # as for SIGTERM, so that a scheduler starts the job again

PRINT_EACH_ROW: dict[str, Callable[[dict[str, Any], bool], None]] = {
    "predict": lambda options, as_json: predict(PredictOptions(**options), as_json),
    "tokenize": lambda options, as_json: tokenize(TokenizeOptions(**options), as_json),
}
GIVE_ONE_RESULT: dict[str, Callable[..., Mapping[str, Any]]] = {
    "demo": demo,
    "evaluate": evaluate,
    "info": info,
    # These are lambdas because accessing one of the functions imports its module, and TensorFlow with it.
    "prepare": lambda **options: albert_tf.prepare(**options),
    "pretrain": lambda **options: albert_tf.pretrain(**options),
    "finetune": lambda **options: albert_tf.finetune(**options),
    "review": lambda **options: albert_tf.review(**options),
    "compress": lambda **options: albert_tf.compress(**options),
    "export": lambda **options: albert_tf.export_model(**options),
}


def main(arguments: list[str] | None = None) -> int:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    hide_library_logs()
    gc.set_threshold(YOUNG_OBJECTS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character of the answer
    command = ""
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        command = options.pop("command")
        if command == "export" and "tensorflow" not in sys.modules:
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # or TensorFlow would reserve GPU memory that it never uses
        with unwind_on_signals():
            status = _run(command, options.pop("json", False), options)
        flush_lines()
        return status
    except (ReaderGoneError, BrokenPipeError) as error:
        for stream in (sys.stdout, sys.stderr):  # or Python would fail again when it flushes them at exit
            discard(stream.fileno())
        return 0 if command in PRINT_EACH_ROW and isinstance(error, ReaderGoneError) else BROKEN_PIPE
    except AlbertError as error:
        note(f"Error: {error}")
    except OSError as error:
        note(f"Error: {_explained(error)}")
    except ModuleNotFoundError as error:
        note(f"Error: {_missing(error)}")
    except KeyboardInterrupt:
        return 130
    return 1


def _missing(error: ModuleNotFoundError) -> str:
    module = (error.name or "").partition(".")[0]
    package = {
        "yaml": "pyyaml",
        "sklearn": "scikit-learn",
        "tensorflow_serving": "tensorflow-serving-api",
        "google": "protobuf",
    }
    if module in ("tensorflow", "keras"):
        return f"this needs {module}, which a full install has: pip install ."
    return f"this needs {module}: pip install {package.get(module, module)}"


def _explained(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # our own writes name their file when they fail
        return f"{error.strerror}, in --out or in the temporary folder {tempfile.gettempdir()}, which TMPDIR moves"
    return str(error)


def _run(command: str, as_json: bool, options: dict[str, Any]) -> int:
    if command in PRINT_EACH_ROW:
        PRINT_EACH_ROW[command](options, as_json)
        return 0
    began = time.monotonic()
    result = GIVE_ONE_RESULT[command](**options)
    show(result, as_json)
    if command == "finetune" and result.get("learnt") is not False and result["finished"]:
        export = shlex.join(["albert-tf", "export", result["out"], "--out", f"{Path(result['out']).name}.tflite"])
        note(f"That took {(time.monotonic() - began) / 60:.1f} minutes in all. Next: {export}")
    if result.get("within_max_drop") is False:
        lost = f"{result['points_lost']:.1f} points were lost, past --max-drop"
        raise AlbertError(f"{lost}; {result['out']} is kept; {result['next_step']}")
    if (against := result.get("against")) and against["worse"]:
        lost = f"{-100 * against['difference']:.1f} points of {against['metric']}"
        raise AlbertError(f"{options['model']} is worse than {against['model']} by {lost}, which is beyond noise")
    # With --epochs, a run that learnt nothing only gets a warning.
    if result.get("learnt") is False and result["finished"] and "epochs" not in options:
        raise AlbertError(f"nothing was learnt, as far as these rows can show; {result['out']} is kept")
    return UNFINISHED if result.get("interrupted") else 0
