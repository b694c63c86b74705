"""ALBERT beside BERT and DistilBERT, on the released weights: what sharing saves, and what each sentence task teaches.

    python -m benchmarks.claims FOLDER

Files are made in FOLDER, unless they are there.
"""

import dataclasses
import functools
import os
import statistics
import sys
from pathlib import Path

import albert_tf
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from albert_tf.modeling.objectives import Pretraining
from albert_tf.runtime.pretraining_scores import Scorer
from albert_tf.storage.folder import ModelFolder
from benchmarks.inference import our_file
from benchmarks.measure import apart, median_seconds, real_data, row
from benchmarks.runners import open_runner

ALBERT, BERT = "albert/albert-base-v2", "google-bert/bert-base-uncased"
FILES = [(ALBERT, False), (ALBERT, True), (BERT, False), ("distilbert/distilbert-base-uncased", False)]  # and if looped
LENGTH, PAIRS, ROUNDS = 64, 600, 5


def costs(folder: Path) -> None:
    paths = [
        our_file(name, folder / f"{index}.tflite", task="embed", length=LENGTH, looped=looped)
        for index, (name, looped) in enumerate(FILES)
    ]
    runners = [open_runner(path, 1) for path in paths]
    calls = [functools.partial(run, [1000] * LENGTH) for run in runners]
    rounds = [list(map(median_seconds, calls)) for _ in range(ROUNDS)]
    row("Model", "Parameters, millions", "File size, against ALBERT's", "Added memory, MB", "ms")
    for (name, looped), path, times in zip(FILES, paths, zip(*rounds, strict=True), strict=True):
        parameters = sum(ModelFolder.open(name).config.parameter_counts().values())
        size, memory = os.path.getsize(path) / os.path.getsize(paths[0]), apart("runners.added_memory", path, LENGTH)
        row(name + " --looped" * looped, parameters / 1e6, size, memory, 1000 * statistics.median(times))


def sentence_tasks(folder: Path) -> None:
    """Each head on both tasks, with pairs of whole sentences from held-out articles."""
    corpora = {name: folder / f"corpus-{index}" for index, name in enumerate((ALBERT, BERT))}
    for name, corpus in corpora.items():
        albert_tf.prepare(real_data("wikipedia"), corpus, start=name)
    refitted = folder / "order-head"
    albert_tf.pretrain(
        corpora[ALBERT], start=ALBERT, only_order_head=True, length=LENGTH, held_out_pairs=20, out=refitted
    )
    row("Head", "Sentence order", "Next sentence")
    for title, name, source in (
        ("ALBERT's refitted order head", ALBERT, refitted),
        ("BERT's next-sentence head", BERT, BERT),
    ):
        model, text = albert_tf.load_keras(str(source)), Corpus(corpora[name])
        model.card = dataclasses.replace(model.card, heads=("sop",))  # whatever it learnt, it is scored as that head
        pairs = PretrainingBatches(text.held_out, text.tokenizer, 1, LENGTH, mask_cap=0, whole_sentences=True)
        scorer = Scorer(Pretraining(model), text)
        scores = [scorer(dataclasses.replace(pairs, sentence_task=task).scored(PAIRS)) for task in ("sop", "nsp")]
        row(
            title, *("{:.1%} ({:.1%} to {:.1%})".format(each["sop_accuracy"], *each["sop_interval"]) for each in scores)
        )


def main(work: str) -> None:
    folder = Path(work).resolve()
    folder.mkdir(exist_ok=True)
    costs(folder)
    sentence_tasks(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
