"""What `finetune` gives with no flag, scored on the default TFLite file, beside baselines from the same run.

    python -m benchmarks.suite FOLDER [tune | report | ten | SET]... [--from MODEL] [--frozen] [--more] [--seeds N]
        [--baselines NAME...]

Choose defaults on `tune`, and run `report` only to report. `ten` is the ten classification sets of both that the means
are taken over. Samples, runs and files are made in FOLDER, unless they are there.
"""

import argparse
import dataclasses
import functools
from pathlib import Path

import numpy as np

from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MINI
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example, Prediction
from benchmarks.baselines import BASELINES, Answers, frozen
from benchmarks.default_run import default_file
from benchmarks.measure import real_data, row
from benchmarks.sets import CASES, LISTS, Case, with_more_rows

BINS = 10
OF_THE_RUN = ("Start", "Seeds", "As finetune printed", "Calibration error", "Minutes", "GB", "MB")

Scores = list[float]  # the main one, and macro F1 where a text may have several labels; none if a baseline has none


def calibration_error(examples: list[Example], predictions: list[Prediction]) -> float:
    """Top-label ECE, in bins of equal width."""
    scores = np.array([prediction["score"] for prediction in predictions])
    right = np.array([p["label"] == example.target for example, p in zip(examples, predictions, strict=True)])
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def _scores(task: Task, examples: list[Example], answers: Answers) -> Scores:
    if answers is None:
        return []
    scores = task.scorer.score(examples, answers)
    return [100 * scores[name] for name in [task.metric, *["f1_macro"] * task.has_thresholds]]


def _shown(scores: Scores) -> str:
    return " / ".join(f"{score:.1f}" for score in scores)


def _read_training_file(case: Case, train: Path) -> tuple[Task, list[Example]]:
    """The task with the file's labels, and its rows. No baseline uses the task's vocabulary."""
    kind, tokenizer = TASKS[case.task], ModelFolder.open(MINI).tokenizer()
    reader = kind(tokenizer, Card(case.task, length=kind.default_length)).reader
    examples = reader.read_labelled(train, Columns(), check=False)
    return kind(tokenizer, reader.describe(examples)), examples


def _tuned(run: Path, case: Case, seeds: int, train: Path, test: Path) -> tuple[Scores, list[object]]:
    """The mean over the seeds, and the cells of `OF_THE_RUN`."""
    scores, errors, results = [], [], []
    for seed in range(seeds):
        predictor, result = default_file(run.with_name(f"{run.name}-{seed}"), train, seed, case.flags())
        task = predictor.definition
        examples = task.reader.read_labelled(test, predictor.columns(None), check=False)
        answers = predictor.run_scored(examples)
        scores.append(_scores(task, examples, answers))
        errors += [calibration_error(examples, answers)] if task.picks_one_label else []
        results.append(result)
    printed = _shown([100 * result[task.metric] for result in results]).replace(" /", ",")
    costs = [max(result[name] for result in results) for name in ("minutes", "GB", "MB")]
    start, error = Path(results[0]["start"]).name, f"{max(errors):.3f}" if errors else ""
    cells = [start, ", ".join(map(_shown, scores)), printed, error, *costs]
    return np.mean(scores, axis=0).tolist(), cells


def measure(name: str, options: argparse.Namespace) -> list[Scores]:
    """Prints a line for each file that the set is scored on. Returns the first one's: ours, then each baseline's."""
    case, folder = CASES[name], Path(options.folder).resolve()
    case = dataclasses.replace(case, start=case.start or options.start)
    train, test = case.files(folder)
    if options.more:
        train = with_more_rows(train, folder / f"{name}-more.csv")
    task, trained = _read_training_file(case, train)
    contenders = [BASELINES[each] for each in options.baselines]
    if options.frozen:
        contenders.insert(0, functools.partial(frozen, options.start))
    run = folder / "-".join(
        filter(None, [name, options.more and "more", options.start and Path(options.start).name.replace(".", "_")])
    )
    lines = []
    for path in (test, *map(real_data, case.also_scored_on)):
        examples = task.reader.read_labelled(path, Columns(), check=False)
        scores = [_scores(task, examples, answer(task, trained, examples)) for answer in contenders]
        cells: list[object] = []
        if not options.frozen:
            ours, cells = _tuned(run, case, options.seeds, train, path)
            scores.insert(0, ours)
        row(name, path.name, *map(_shown, scores), *cells)
        lines.append(scores)
    return lines[0]


def _print_mean(title: str, sets: list[list[Scores]]) -> None:
    row(title, "", *(_shown(np.mean(column, axis=0).tolist()) for column in zip(*sets, strict=True)))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=list(LISTS))
    parser.add_argument("--from", dest="start", help="the model to start from")
    parser.add_argument("--frozen", action="store_true", help="score that model as the baselines are, with no tuning")
    parser.add_argument("--more", action="store_true", help="for the ten sets: train on more.csv as well")
    parser.add_argument("--baselines", nargs="*", choices=list(BASELINES), default=list(BASELINES))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_intermixed_args()
    if unknown := set(options.sets) - {"ten", *LISTS, *CASES}:
        parser.error(f"no set is named {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    if options.frozen and not options.start:
        parser.error("--frozen needs --from")
    return options


def main() -> None:
    options, in_means = _parse(), []
    Path(options.folder).mkdir(exist_ok=True)
    for part, cases in LISTS.items():
        chosen = [name for name, case in cases.items() if {part, name, case.in_mean and "ten"} & set(options.sets)]
        if not chosen:
            continue
        print(f"\n{part}/")
        ours, of_the_run = ("Frozen", ()) if options.frozen else ("Score", OF_THE_RUN)
        row("Set", "On", ours, *options.baselines, *of_the_run)
        found = {name: measure(name, options) for name in chosen}
        own = [found[name] for name in chosen if cases[name].in_mean]
        if len(own) == sum(case.in_mean for case in cases.values()):
            _print_mean(f"Mean of the first {len(own)}", own)
            in_means += own
    if len(in_means) == sum(case.in_mean for case in CASES.values()):
        print()
        _print_mean("The ten sets", in_means)


if __name__ == "__main__":
    main()
