"""ALBERT's claims, at a size that two cores allow: sharing, the embedding size, and SOP against NSP.

    python -m benchmarks.claims FOLDER [STEPS [SEEDS [VARIANT...]]]

A VARIANT is the start of a name, such as `NSP`; the default is all.
Runs are kept in FOLDER, so the command goes on where it stopped; `claims.png` is written there too.
"""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import albert_tf
from albert_tf.data.pretraining import PretrainingBatches
from albert_tf.data.shards import Corpus
from albert_tf.runtime.pretraining_scores import Scorer
from benchmarks.measure import real_data, row

LENGTH, VOCABULARY, PAIRS = 32, 2000, 2000
VARIANTS: dict[str, dict[str, Any]] = {
    "ALBERT: all shared, E 64": {},
    "attention shared": {"architecture": {"sharing": "attention"}},
    "feed-forward shared": {"architecture": {"sharing": "feed-forward"}},
    "none shared": {"architecture": {"sharing": "none"}},
    "BERT: none shared, E 128": {"architecture": {"sharing": "none", "embedding_size": 128}},
    "E 32": {"architecture": {"embedding_size": 32}},
    "E 128": {"architecture": {"embedding_size": 128}},
    "NSP in place of SOP": {"sentence_task": "nsp"},
}
SCORES = ("MLM loss", "SOP accuracy", "NSP accuracy")


def _scores(folder: Path, corpus: Corpus) -> list[float]:
    model = albert_tf.load_keras(folder)
    model.card = dataclasses.replace(model.card, heads=("mlm", "sop"))
    scorer, pairs = Scorer(model, corpus), PretrainingBatches(corpus.held_out, corpus.tokenizer, 1, LENGTH)
    sop, nsp = (scorer(dataclasses.replace(pairs, sentence_task=task), PAIRS) for task in ("sop", "nsp"))
    return [sop["mlm_loss"], 100 * sop["sop_accuracy"], 100 * nsp["sop_accuracy"]]


def _interval(values: np.ndarray) -> np.ndarray:
    """Half-widths of Student's 95% interval over the seeds."""
    return stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)


def main(work: str, steps: str = "3000", seeds: str = "3", *variants: str) -> None:
    folder = Path(work)
    albert_tf.prepare(real_data("wikipedia"), folder / "corpus", vocab_size=VOCABULARY)
    corpus, results = Corpus(folder / "corpus"), {}
    row("Variant", "Parameters", *SCORES)
    for index, (name, options) in enumerate(VARIANTS.items()):
        if not name.startswith(variants or ""):
            continue
        runs = [folder / f"{index}-{seed}" for seed in range(int(seeds))]
        for seed, out in enumerate(runs):
            common: dict[str, Any] = {
                "steps": int(steps),
                "length": LENGTH,
                "held_out_pairs": 20,
                "checkpoint_every": 1000,
            }
            albert_tf.pretrain(folder / "corpus", out=out, seed=seed, **common, **options)
        results[name] = values = np.array([_scores(out, corpus) for out in runs])
        size = sum(albert_tf.load_keras(runs[0]).config.parameter_counts().values())
        row(name, f"{size:,}", *(f"{m:.2f} ± {h:.2f}" for m, h in zip(values.mean(0), _interval(values), strict=True)))

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        for name, values in reversed(results.items()):
            axes.errorbar(values.mean(0)[column], name, xerr=_interval(values)[column], fmt="o", color="C0")
        axes.set(xlabel=SCORES[column])
    figure.savefig(folder / "claims.png", dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
