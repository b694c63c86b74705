"""What `compress` gives with no flag, scored on rows that neither model saw, in the default TFLite files.

    python -m benchmarks.compress_defaults FOLDER [CASE...]

The teachers are trained in FOLDER, unless they are there. A case may also be one of `benchmarks.suite`.
"""

import sys
import time
from pathlib import Path

import albert_tf
from albert_tf.storage.hub import BASE_MODEL, BEST_MODEL
from benchmarks.default_run import default_file
from benchmarks.measure import row
from benchmarks.sets import CASES, Case, Files, whole, with_more_rows


def _more_news(folder: Path) -> Files:
    train, test = CASES["ag_news"].files(folder)
    return with_more_rows(train, folder / "ag_news-more.csv"), test


TEACHERS = CASES | {
    "ag_news-more": Case(_more_news, start=BASE_MODEL),
    "mrpc": Case(whole("glue/MRPC/train.tsv", "glue/MRPC/dev.tsv"), start=BEST_MODEL),
    "wnut-whole": Case(whole("wnut17/wnut17train.conll", "wnut17/emerging.dev.conll"), "tag", start=BEST_MODEL),
}


def measure(folder: Path, name: str) -> None:
    case, run, out = TEACHERS[name], folder / f"{name}-0", folder / f"{name}-student"
    train, test = case.files(folder)
    teacher, began = default_file(run, train, 0, case.flags())[0], time.monotonic()
    result = albert_tf.compress(run, train, out=out)
    minutes = (time.monotonic() - began) / 60
    albert_tf.export_model(out, out.with_suffix(".tflite"), force=True)
    models = teacher, albert_tf.load(out.with_suffix(".tflite"))
    examples = teacher.definition.reader.read_labelled(test, teacher.columns(None), check=False)
    scores = (100 * model.score(examples)[teacher.definition.metric] for model in models)
    row(
        name,
        result["student"],
        *scores,
        result.get("points_lost", ""),
        result.get("within_max_drop", ""),
        result["speedup"],
        result["layers"],
        minutes,
    )


def main(work: str, *chosen: str) -> None:
    folder = Path(work).resolve()
    folder.mkdir(exist_ok=True)
    row("Case", "Kind", "Teacher", "Student", "Printed loss", "Passed", "Faster", "Layers", "Minutes")
    for name in chosen or ("ag_news-more", "hwu64", "mrpc", "wnut-whole"):
        measure(folder, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
