"""One label for a text or a pair."""

import dataclasses
import itertools
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import ANSWER, Columns, key
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, embedding_in
from albert_tf.tasks.labels.class_names import require_learnable, tidy_classes
from albert_tf.tasks.reading.reader import Reader, label_names
from albert_tf.tasks.scoring.breakdown import confusions, coverage, per_label
from albert_tf.tasks.scoring.intervals import shuffled_p_value
from albert_tf.tasks.scoring.reporter import NO_ANSWER, Mistake, Reporter
from albert_tf.tasks.scoring.scorer import CLEAR_SCORE, Scorer
from albert_tf.tasks.scoring.tfidf import predict_by_tfidf


def matthews(truth: np.ndarray, guess: np.ndarray) -> float:
    """Returns Matthews' correlation of label ids. scikit-learn's is too slow to call on a thousand resamples."""
    count, classes = len(truth), max(truth.max(), guess.max()) + 1
    expected, predicted = (np.bincount(ids, minlength=classes) / count for ids in (truth, guess))
    spread = ((1 - expected @ expected) * (1 - predicted @ predicted)) ** 0.5
    return float((np.mean(truth == guess) - expected @ predicted) / spread) if spread > 1e-9 else 0.0


def _runners_up(prediction: Prediction, all_scores: bool) -> list[tuple[str, float]]:
    return list(prediction["scores"].items())[1:] if all_scores else []


class ClassifyReader(Reader):
    reads_class_folders = True

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        """Yields the labelled examples. A FAQ's answer is joined into one line, since a label must be one line."""
        for example in super().read(path, columns):
            is_answer = key(columns.found.get("label", "")) == ANSWER
            yield dataclasses.replace(example, target=" ".join(example.target.split())) if is_answer else example

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        return tidy_classes(examples, self.card.labels, label_column)

    def describe(self, examples: list[Example]) -> Card:
        labels = label_names((example.target, example.where) for example in examples)
        if len(labels) < 2:
            raise AlbertError(f"{examples[0].where}: every row has the label {labels[0]!r}; two classes are needed")
        require_learnable(self.task, examples)
        return dataclasses.replace(super().describe(examples), labels=labels)

    def check_target(self, example: Example) -> None:
        self.require_label(example.target, example.where)


class ClassifyScorer(Scorer):
    def label_counts(self, examples: list[Example]) -> Counter[str]:
        return Counter(example.target for example in examples)

    def class_of(self, example: Example) -> str:
        return example.target

    def for_scoring(self, prediction: Prediction) -> Prediction:
        return {"label": prediction["label"], "score": prediction["score"]}

    def _label_ids(self, examples: list[Example], predictions: list[Prediction]) -> tuple[np.ndarray, np.ndarray]:
        truth = [self.task.label_ids[example.target] for example in examples]
        guess = [self.task.label_ids[prediction["label"]] for prediction in predictions]
        return np.array(truth), np.array(guess)

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        from sklearn import metrics

        truth, guess = self._label_ids(examples, predictions)
        labels = self.card.labels
        with warnings.catch_warnings(action="ignore"):  # about classes that a small file lacks
            macro = float(metrics.f1_score(truth, guess, average="macro", zero_division=0))
            f1 = {"f1": macro}
            if len(labels) == 2:  # `f1` is the F1 of the last label, as in GLUE
                f1 = {"f1": float(metrics.f1_score(truth, guess, zero_division=0)), "f1_macro": macro}
            scores: dict[str, Any] = {
                "accuracy": float(metrics.accuracy_score(truth, guess)),
                **f1,
                "mcc": matthews(truth, guess),
            }
            if len(labels) <= 50:
                counts = metrics.confusion_matrix(truth, guess, labels=range(len(labels)))
                scores["confusion"] = {"labels": list(labels), "counts": counts.tolist()}
        return scores

    def trivial_score(self, examples: list[Example]) -> float:
        return max(self.label_counts(examples).values()) / len(examples)

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        # Accuracy hides a rare class, and in macro F1 random guesses beat a constant answer. Both of those baselines
        # have a correlation of 0, so the test uses the correlation.
        return shuffled_p_value(matthews, *self._label_ids(examples, predictions))

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return np.equal(*self._label_ids(examples, predictions))[None]

    def tfidf_predictions(self, trained: list[Example], scored: list[Example]) -> list[Prediction]:
        labels = [example.target for example in trained]
        found = predict_by_tfidf(trained, labels, scored) if len(set(labels)) > 1 else None
        if found is None:
            found = np.repeat(labels[:1] or self.card.labels[:1], len(scored))
        return [{"label": label, "score": 1.0} for label in found.tolist()]

    def is_clear(self, prediction: Prediction) -> bool:
        return prediction["score"] >= CLEAR_SCORE

    def agree(self, one: Prediction, other: Prediction) -> float:
        return float(one["label"] == other["label"])


class ClassifyReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        label = NO_ANSWER if prediction["label"] is None else prediction["label"]
        shown = [(label, prediction["score"]), *_runners_up(prediction, all_scores)]
        return "\t".join(f"{label}\t{score:.4f}" for label, score in shown)

    def table_cells(self, prediction: Prediction, all_scores: bool) -> dict[str, Any]:
        cells = {"label": prediction["label"], "score": prediction["score"]}
        for rank, (label, score) in enumerate(_runners_up(prediction, all_scores), 2):
            cells |= {f"label_{rank}": label, f"score_{rank}": score}
        return cells

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        expected, predicted = [e.target for e in examples], [p["label"] for p in predictions]
        is_right = [one == other for one, other in zip(expected, predicted, strict=True)]
        right = Counter(itertools.compress(expected, is_right))
        return {
            "per_label": per_label(Counter(expected), Counter(predicted), right),
            "confusions": confusions(expected, predicted),
            "coverage": coverage([prediction["score"] for prediction in predictions], is_right, self.card.min_score),
        }

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        return [(e.target, p["label"]) for e, p in zip(examples, predictions, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction in zip(examples, predictions, strict=True):
            if prediction["label"] != example.target:
                yield prediction["score"], example, example.target, prediction["label"]


class Classify(Task):
    name = "classify"
    metric = "accuracy"
    has_labels = gives_probabilities = picks_one_label = pools_windows = True
    probe_target = "label"
    options = ("top", "min_score", "pooling", "label_smoothing", "class_weights", "off_topic", "embedding", "labels")
    architecture = "ForSequenceClassification"
    mediapipe = "TextClassifier"
    reader_class, scorer_class, reporter_class = ClassifyReader, ClassifyScorer, ClassifyReporter

    @classmethod
    def opens(cls, problem_type: str | None, outputs: int) -> bool:
        return outputs > 1 and problem_type in (None, "single_label_classification")

    def samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example), {"label": self.label_ids[example.target]})]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        scores = dict(zip(self.card.labels, outputs[0]["scores"].tolist(), strict=True))
        label = max(scores, key=scores.__getitem__)
        return {"label": label, "score": scores[label], "scores": scores, **embedding_in(outputs[0])}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        scores = prediction["scores"]
        if top:
            scores = dict(Counter(scores).most_common(top))
        label = prediction["label"] if prediction["score"] >= min_score else None
        return {**prediction, "label": label, "scores": scores}
