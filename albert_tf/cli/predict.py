"""The `predict` command."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

from albert_tf.cli.answer_file import answer_file, write_answers
from albert_tf.cli.printing import print_line
from albert_tf.core.errors import AlbertError, note
from albert_tf.options.inference import PredictOptions
from albert_tf.runtime.predictor import load
from albert_tf.runtime.text_file import TextFile
from albert_tf.tables.rows import as_source
from albert_tf.tasks.features import Example


def predict(options: PredictOptions, as_json: bool) -> None:
    out = answer_file(Path(options.out), options.input, options.force) if options.out else None
    predictor = load(options.model, options.task, pair=options.pair, abstain=options.abstain)
    task, limit = predictor.definition, predictor.limiter(options.top, options.min_score)
    if options.choice and "choice" not in task.options:
        raise AlbertError(f"--choice is not for {task.name}")
    given: Iterable[Example] = [Example(options.text or "", options.text_b, choices=tuple(options.choice))]
    if options.input is not None:
        given = task.reader.read_inputs(as_source(options.input), predictor.columns(options.columns))
    examples, to_run = itertools.tee(given)
    answered = zip(examples, map(limit, predictor.run(to_run)), strict=True)
    if out:
        count = write_answers(out, task, answered, all_scores=bool(options.top))
        note(f"Wrote {count:,} rows to {options.out}")
    else:
        for _, answer in answered:
            print_line(
                json.dumps(answer) if as_json else task.reporter.format_line(answer, all_scores=bool(options.top))
            )
    if predictor.truncated:
        limits = [f"{task.length} tokens"] * (not task.reads_windows or task.takes_pair)
        limits += [f"{predictor.engine.max_bytes:,} bytes"] if isinstance(predictor.engine, TextFile) else []
        note(f"Truncated to {' or '.join(limits)}: {predictor.truncated:,} of the inputs")
