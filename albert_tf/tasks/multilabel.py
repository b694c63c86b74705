"""Any number of labels, or none, for a text or a pair."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.layout import SAMPLE_ROWS
from albert_tf.tables.reading import read_table
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, embedding_in
from albert_tf.tasks.labels.class_names import require_learnable
from albert_tf.tasks.labels.label_sets import are_marks, label_columns, listed_labels, marked_labels
from albert_tf.tasks.labels.label_spellings import label_key, spellings
from albert_tf.tasks.reading.reader import Reader, label_names
from albert_tf.tasks.scoring.breakdown import all_found, micro_f1, overlap, per_label
from albert_tf.tasks.scoring.intervals import bootstrap_interval, shuffled_p_value
from albert_tf.tasks.scoring.reporter import Mistake, Reporter
from albert_tf.tasks.scoring.scorer import Scorer
from albert_tf.tasks.scoring.tfidf import predict_by_tfidf
from albert_tf.tasks.scoring.thresholds import best_thresholds

NO_LABEL = "(none)"
UNTUNED_THRESHOLD = 0.5


def _marks(task: Task, label_sets: Iterable[Iterable[str]]) -> np.ndarray:
    """Returns which labels each row has, as booleans of [rows, labels]."""
    sets = list(label_sets)
    marks = np.zeros((len(sets), len(task.card.labels)), bool)
    for row, labels in enumerate(sets):
        marks[row, [task.label_ids[label] for label in labels]] = True
    return marks


def _answered(example: Example, prediction: Prediction) -> list[str]:
    """Returns the predicted labels, without those of which the example's file says nothing."""
    return [label for label in prediction["labels"] if label not in example.unstated]


def _macro_f1(truth: np.ndarray, guess: np.ndarray) -> float:
    """Returns the mean F1 over the labels that were expected or predicted."""
    totals = truth.sum(0) + guess.sum(0)
    return float(np.mean(2 * (truth & guess).sum(0)[totals > 0] / totals[totals > 0])) if totals.any() else 0.0


class MultilabelReader(Reader):
    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        of_texts = Columns(
            {role: name for role, name in columns.given.items() if role != "label"}, columns.found, group=columns.group
        )
        stream, known, names = read_table(path, of_texts, self.wanted()), self.card.labels, list[str]()
        # A trained model's labels decide how cells are read. For a new model, the whole file is read to decide it.
        while rows := list(itertools.islice(stream, SAMPLE_ROWS if known else None)):
            if not names:
                columns.found = dict(of_texts.found)
                names = label_columns(rows, columns, self.card)
                by_marks = are_marks(names, rows, known)
                stated = set(map(label_key, names))
                unstated = tuple(label for label in known if by_marks and label_key(label) not in stated)
                columns.found |= {} if by_marks else {"label": names[0].strip()}
                if not known:
                    note(f"{path}: labels from {', '.join(map(repr, names[:100]))}")
                if unstated:
                    note(f"{path}: no column for {', '.join(map(repr, unstated[:100]))}, which the score leaves out")
            sets = [marked_labels(row, names) for row in rows] if by_marks else listed_labels(rows, names[0], known)
            for (where, cells, record), labels in zip(rows, sets, strict=True):
                group = columns.group_of(where, record)
                yield Example(cells["text"], cells.get("text_b"), labels, where=where, unstated=unstated, group=group)

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        where = examples[0].file
        changes = spellings((label for example in examples for label in example.target), self.card.labels, where)
        return [dataclasses.replace(e, target=tuple({changes.get(x, x): 1 for x in e.target})) for e in examples]

    def describe(self, examples: list[Example]) -> Card:
        labels = label_names((label, example.where) for example in examples for label in example.target)
        if len(labels) < 2:
            raise AlbertError(f"{examples[0].where}: the rows have {len(labels)} different labels; two are needed")
        if all(len(example.target) == 1 for example in examples):
            note("Every row has one label, which --task classify suits better; several are joined by , ; | or #")
        require_learnable(self.task, examples)
        return dataclasses.replace(super().describe(examples), labels=labels)

    def check_target(self, example: Example) -> None:
        for label in example.target:
            self.require_label(label, example.where)


class MultilabelScorer(Scorer):
    def label_counts(self, examples: list[Example]) -> Counter[str]:
        return Counter(label for example in examples for label in example.target)

    def _truth_and_guess(self, examples: list[Example], predictions: list[Prediction]) -> tuple[np.ndarray, np.ndarray]:
        return _marks(self.task, [e.target for e in examples]), _marks(self.task, map(_answered, examples, predictions))

    def best_thresholds(self, examples: list[Example], predictions: list[Prediction]) -> tuple[float, ...]:
        truth = _marks(self.task, [e.target for e in examples])
        return tuple(best_thresholds(truth, _scores(predictions)).tolist())

    def is_clear(self, prediction: Prediction) -> bool:
        return bool(prediction["labels"])

    def for_scoring(self, prediction: Prediction) -> Prediction:
        return {"labels": prediction["labels"], "scores": _scores([prediction])[0]}

    def agree(self, one: Prediction, other: Prediction) -> float:
        return overlap(set(one["labels"]), set(other["labels"]))

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        truth, guess = self._truth_and_guess(examples, predictions)
        return {"f1_micro": micro_f1(truth & guess, truth, guess), "f1_macro": _macro_f1(truth, guess)}

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        truth, guess = self._truth_and_guess(examples, predictions)
        return np.stack([(truth & guess).sum(1), truth.sum(1), guess.sum(1)])

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return all_found(*self.tallies(examples, predictions))

    def measure(self, *tallies: np.ndarray) -> float:
        return micro_f1(*tallies)

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        return bootstrap_interval(self.measure, *self.tallies(examples, predictions))

    def trivial_score(self, examples: list[Example]) -> float:
        """Returns the best micro F1 of always answering with the commonest few labels."""
        counts = np.sort([*self.label_counts(examples).values(), 0])[::-1]
        answered = len(examples) * np.arange(1, len(counts) + 1)
        return float(np.max(2 * counts.cumsum() / (counts.sum() + answered)))

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        """Returns the p-value of a test that each label scores higher on the rows that have it.

        F1 cannot serve as the test, since the thresholds were chosen on these rows.
        """
        truth, guess = self._truth_and_guess(examples, predictions)
        if (guess == guess[0]).all():
            return 1.0
        return shuffled_p_value(np.vdot, truth - truth.mean(0), _scores(predictions))

    def tfidf_predictions(self, trained: list[Example], scored: list[Example]) -> list[Prediction] | None:
        found = predict_by_tfidf(trained, _marks(self.task, [e.target for e in trained]).astype(int), scored)
        if found is None:
            return None
        return [{"labels": [self.card.labels[index] for index in np.flatnonzero(marks)]} for marks in found]


class MultilabelReporter(Reporter):
    mistake_score = "how far the wrong labels' probabilities are from the truth, summed"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        """Returns the labels with their scores. A label that --top shows but that was not chosen is in brackets."""
        labels, scores = prediction["labels"], prediction["scores"]
        shown = scores if all_scores else labels
        return "\t".join(f"{x if x in labels else f'({x})'}\t{scores[x]:.4f}" for x in shown) or NO_LABEL

    def table_cells(self, prediction: Prediction, all_scores: bool) -> dict[str, Any]:
        cells = {"labels": "; ".join(prediction["labels"])}
        for rank, (label, score) in enumerate(prediction["scores"].items() if all_scores else (), 1):
            cells |= {f"label_{rank}": label, f"score_{rank}": score}
        return cells

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        answered, right = Counter[str](), Counter[str]()
        for example, prediction in zip(examples, predictions, strict=True):
            answered.update(_answered(example, prediction))
            right.update(set(prediction["labels"]) & set(example.target))
        return {"per_label": per_label(self.task.scorer.label_counts(examples), answered, right)}

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        pairs = zip(examples, predictions, strict=True)
        return [(", ".join(sorted(e.target)), ", ".join(sorted(_answered(e, p)))) for e, p in pairs]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction in zip(examples, predictions, strict=True):
            if wrong := set(example.target) ^ set(_answered(example, prediction)):
                # The model's own labels come first.
                scores = dict(zip(self.card.labels, _scores([prediction])[0], strict=False))
                size = sum(abs((label in example.target) - scores.get(label, 0)) for label in wrong)
                yield size, example, ", ".join(example.target), ", ".join(prediction["labels"])


class Multilabel(Task):
    name = "multilabel"
    metric = "f1_micro"
    has_labels = gives_probabilities = has_thresholds = pools_windows = True
    probe_target = "labels"
    default_batch = 16
    options = ("top", "min_score", "pooling", "embedding")
    architecture = "ForSequenceClassification"
    mediapipe = "TextClassifier"
    reader_class, scorer_class, reporter_class = MultilabelReader, MultilabelScorer, MultilabelReporter

    @classmethod
    def opens(cls, problem_type: str | None, outputs: int) -> bool:
        return problem_type == "multi_label_classification"

    @classmethod
    def transformers_config(cls, card: Card) -> dict[str, Any]:
        return super().transformers_config(card) | {"problem_type": "multi_label_classification"}

    @functools.cached_property
    def thresholds(self) -> tuple[float, ...]:
        return self.card.thresholds or (UNTUNED_THRESHOLD,) * len(self.card.labels)

    @functools.cached_property
    def _threshold_array(self) -> np.ndarray:
        return np.array(self.thresholds, np.float32)

    def samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example), {"labels": _marks(self, [example.target])[0].astype(np.float32)})]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        values = outputs[0]["scores"]
        # An export that takes text has chosen already.
        chosen = np.flatnonzero(outputs[0].get("chosen", values >= self._threshold_array))
        best_first = chosen[np.argsort(-values[chosen], kind="stable")]
        scores = dict(zip(self.card.labels, values.tolist(), strict=True))
        labels = [self.card.labels[index] for index in best_first]
        return {"labels": labels, "scores": scores, **embedding_in(outputs[0])}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        scores = dict(Counter(prediction["scores"]).most_common(top)) if top else prediction["scores"]
        labels = [label for label in prediction["labels"] if label in scores and scores[label] >= min_score]
        return {**prediction, "labels": labels, "scores": scores}


def _scores(predictions: list[Prediction]) -> np.ndarray:
    """Returns the scores as [rows, labels]. It accepts full predictions, and those that `for_scoring` reduced."""
    rows = (prediction["scores"] for prediction in predictions)
    return np.array([list(row.values()) if isinstance(row, dict) else row for row in rows], np.float32)
