"""The `predict` command."""

import itertools
import json
from pathlib import Path

from albert_tf.cli.answer_file import check_target, write_answers
from albert_tf.cli.inputs import read_examples
from albert_tf.errors import note
from albert_tf.options.inference import PredictOptions
from albert_tf.runtime.predictor import load
from albert_tf.tasks.features import Example


def predict(options: PredictOptions, as_json: bool) -> None:
    if options.out:
        check_target(Path(options.out), options.input, options.force)
    predictor = load(options.model, options.task)
    task, limit = predictor.definition, predictor.limiter(options.top, options.min_score)
    typed = None if options.text is None else Example(options.text, options.text_b, choices=tuple(options.choice))
    examples, to_run = itertools.tee(read_examples(task, typed, options.input, predictor.columns(options.columns)))
    answered = zip(examples, map(limit, predictor.run(to_run)), strict=True)
    if options.out:
        count = write_answers(Path(options.out), task, answered, all_scores=bool(options.top))
        note(f"Wrote {count:,} rows to {options.out}")
    else:
        for _, answer in answered:
            print(json.dumps(answer) if as_json else task.format_line(answer, all_scores=bool(options.top)))
    if predictor.truncated:
        note(f"Truncated to {predictor.definition.length} pieces: {predictor.truncated:,} of the inputs")
