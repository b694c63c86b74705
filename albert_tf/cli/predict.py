"""The `predict` command."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from albert_tf.cli.answer_file import check_target, write_answers
from albert_tf.cli.inputs import read_examples, require_one_input
from albert_tf.errors import note
from albert_tf.runtime.predictor import load
from albert_tf.tasks.features import Example


def predict(
    model: str,
    text: str | None,
    text_b: str | None,
    as_json: bool,
    input: str | None = None,
    columns: dict[str, str] | None = None,
    task: str | None = None,
    choice: Sequence[str] = (),
    top: int | None = None,
    min_score: float | None = None,
    out: str | None = None,
    force: bool = False,
) -> None:
    require_one_input(text, input)
    if out:
        check_target(Path(out), input, force)
    predictor = load(model, task)
    limit = predictor.limiter(top, min_score)
    typed = None if text is None else Example(text, text_b, choices=tuple(choice))
    examples, to_run = itertools.tee(read_examples(predictor.definition, typed, input, predictor.columns(columns)))
    answered = zip(examples, map(limit, predictor.run(to_run)), strict=True)
    if out:
        count = write_answers(Path(out), predictor.definition, answered, all_scores=bool(top))
        note(f"Wrote {count:,} rows to {out}")
    else:
        for _, answer in answered:
            print(json.dumps(answer) if as_json else predictor.definition.format_line(answer, all_scores=bool(top)))
    if predictor.truncated:
        note(f"Truncated to {predictor.definition.length} pieces: {predictor.truncated:,} of the inputs")
