"""The `albert-tf` command."""

import io
import os
import sys
from typing import Any

import albert_tf
from albert_tf.cli.arguments import parse
from albert_tf.cli.printing import ReaderGoneError, flush_lines, show
from albert_tf.core.errors import AlbertError, note
from albert_tf.core.native_logs import native_logs_kept_aside
from albert_tf.core.stopping import unwind_on_signals
from albert_tf.options.inference import EvaluateOptions, InfoOptions, PredictOptions, TokenizeOptions
from albert_tf.options.training import DemoOptions
from albert_tf.tables.rows import as_source

BROKEN_PIPE = 141  # as for SIGPIPE
UNFINISHED = 143  # as for SIGTERM, so that a scheduler starts the job again

NEXT_STEPS = """
Next:
  python train.py predict {tflite} "A class is [MASK]."
  python train.py pretrain --corpus YOUR_TEXT --preset tiny
  python train.py finetune --train YOUR_FILE.csv --out runs/mine
  python train.py export runs/mine --out mine.tflite"""


def main(arguments: list[str] | None = None) -> int:
    for name, value in {
        "KERAS_BACKEND": "tensorflow",
        "HF_HUB_VERBOSITY": "error",
    }.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character of the answer
    command = ""
    try:
        options = parse(sys.argv[1:] if arguments is None else arguments)
        command = options.pop("command")
        if command == "export" and "tensorflow" not in sys.modules:
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # or TensorFlow would reserve their memory, and never use it
        with unwind_on_signals(), native_logs_kept_aside():
            status = _run(command, options.pop("json", False), options)
        flush_lines()
        return status
    except (ReaderGoneError, BrokenPipeError) as error:
        for descriptor in (1, 2):  # or Python would fail again, as it flushes them
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        only_prints = command in ("predict", "tokenize") and isinstance(error, ReaderGoneError)
        return 0 if only_prints else BROKEN_PIPE
    except AlbertError as error:
        note(f"Error: {error}")
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except ModuleNotFoundError as error:
        note(f"Error: this needs {error.name}, which a full install has: pip install -r requirements.txt")
    except KeyboardInterrupt:
        return 130
    return 1


def _evaluate(options: EvaluateOptions) -> dict[str, Any]:
    predictor = albert_tf.load(options.model, options.task, pair=options.pair, abstain=options.abstain)
    source = as_source(options.data)
    return dict(predictor.evaluate_rows(source, options.columns, options.max_examples, options.report, options.force))


def _run(command: str, as_json: bool, options: dict[str, Any]) -> int:
    if command == "predict":
        from albert_tf.cli.predict import predict

        predict(PredictOptions(**options), as_json)
        return 0
    if command == "tokenize":
        from albert_tf.cli.inspect import tokenize

        for tokens in tokenize(TokenizeOptions(**options)):
            show(tokens, as_json)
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
