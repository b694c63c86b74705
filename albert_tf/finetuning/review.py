"""`review`: the rows of a labelled file that deserve a second look."""

import dataclasses
from pathlib import Path

from albert_tf.core.errors import AlbertError, note
from albert_tf.finetuning.doubts import DOUBTFUL, conflicts, judge, labels_of
from albert_tf.finetuning.given import open_start
from albert_tf.finetuning.next_rows import next_rows
from albert_tf.finetuning.start import needs_multilingual
from albert_tf.fitting.frozen import FrozenEncoder
from albert_tf.fitting.heads import linear_problem
from albert_tf.fitting.long_text import reading_in_windows
from albert_tf.fitting.splits import assign_folds
from albert_tf.options.flags import takes
from albert_tf.options.training import ReviewOptions
from albert_tf.runtime.predictor import load
from albert_tf.schema.results import ReviewResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MINI, MULTILINGUAL_MODEL, REVIEW_MODEL
from albert_tf.tables.columns import Columns
from albert_tf.tables.folders import as_sources
from albert_tf.tables.rows import Record, Several, Source, as_source
from albert_tf.tables.writing import table_file, write_records
from albert_tf.tasks import TASKS
from albert_tf.tasks.features import Example
from albert_tf.tasks.scoring.breakdown import confusions
from albert_tf.training.inputs import check_examples_vocabulary, checked_length

JOINER = ", "
ROWS = 50  # the default of --rows: how many texts are listed for labelling


@takes(ReviewOptions)
def review(options: ReviewOptions) -> ReviewResult:
    """Lists the rows whose label is probably wrong, worst first. It never changes them.

    With `model` and `unlabelled`, it lists the texts that are most worth labelling.

    >>> review("tickets.csv", out="doubtful.csv")["doubtful"]
    """
    if options.train is None:
        return _choose_rows(options)
    return _find_wrong_labels(options, as_sources(options.train))


def _choose_rows(options: ReviewOptions) -> ReviewResult:
    assert options.model and options.unlabelled is not None
    source, model = as_source(options.unlabelled), load(options.model)
    out = table_file(Path(options.out), "review", (source,), options.force) if options.out else None
    if not model.definition.labels_one_text:
        raise AlbertError(f"{options.model}: review --model is for a model that gives one label to a single text")
    inputs = model.definition.reader.read_inputs(source, model.columns(options.columns))
    if not (texts := [each for each in inputs if not each.is_blank]):
        raise AlbertError(f"{source}: there is no text in it")
    rows = next_rows(model, texts, options.rows or ROWS)
    if out:
        write_records(out, ["text", "label"], rows)
        note(f"Correct the labels in {out.path}, and add that file to finetune's --train")
    return {"examples": len(texts), **({"out": str(out.path)} if out else {}), "next_rows": rows}  # type: ignore[typeddict-item]


def _find_wrong_labels(options: ReviewOptions, train: Source | Several) -> ReviewResult:
    kind = TASKS[options.task]
    out = table_file(Path(options.out), "review", (train,), options.force) if options.out else None
    source = ModelFolder.open(options.start or REVIEW_MODEL)
    length = checked_length(None, kind.default_length, source.config.max_position_embeddings)
    blank = kind(source.tokenizer(), source.card.for_new_task(kind.name, length))
    examples = blank.reader.read_labelled(train, Columns.of(options.columns), check=False)
    task = kind(blank.tokenizer, dataclasses.replace(blank.reader.describe(examples), head_pooling="mean"))
    if options.start is None and needs_multilingual(open_start(MINI).tokenizer(), examples):
        source = ModelFolder.open(MULTILINGUAL_MODEL)
        task = kind(source.tokenizer(), task.card)
    task = reading_in_windows(task, examples)
    check_examples_vocabulary(task, examples, source.name)
    if any(seen := [not is_new for is_new in source.trained_rows().unseen(task, examples)]):
        raise AlbertError(
            f"{source.name} was trained on {sum(seen):,} of these rows, so it cannot judge them; leave out --from"
        )

    is_pair = any(example.text_b is not None for example in examples)
    in_several_files = len({example.file for example in examples}) > 1

    def record(example: Example, suggested: tuple[str, ...], score: float | None) -> Record:
        texts = {"text": example.text} | ({"text_b": example.text_b} if is_pair else {})
        labels = {"label": JOINER.join(labels_of(task, example)), "suggested": JOINER.join(suggested)}
        place = ({"file": example.file} if in_several_files else {}) | {"row": example.row}
        return {**place, **texts, **labels, "score": score and round(score, 4)}

    target, _ = linear_problem(FrozenEncoder.of(source, task), task, [task.samples(each)[0] for each in examples])
    judgements = judge(task, examples, target.out_of_fold(assign_folds(task, examples, 0)))
    doubtful = [each for each in judgements if each.score >= DOUBTFUL]
    rows, copies = [record(each.example, each.suggested, each.score) for each in doubtful], conflicts(task, examples)
    result: ReviewResult = {"examples": len(examples), "doubtful": len(rows)}
    if out:
        listed = {id(each.example) for each in doubtful}
        others = [record(example, (), None) for group in copies for example in group if id(example) not in listed]
        write_records(out, list(record(examples[0], (), None)), rows + others)
        result["out"] = str(out.path)
    swaps = [
        (a, b) for j in judgements for a in j.given for b in j.suggested if a not in j.suggested and b not in j.given
    ]
    result["doubtful_rows"] = rows
    result["conflicts"] = [
        {"text": group[0].text, "rows": [e.row for e in group], "labels": ["+".join(labels_of(task, e)) for e in group]}
        for group in copies
    ]
    result["confusions"] = confusions([given for given, _ in swaps], [suggested for _, suggested in swaps])
    return result
