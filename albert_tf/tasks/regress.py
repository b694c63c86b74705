"""One number for a text or a pair."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.numbers import decimal_mark, parse_number
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample
from albert_tf.tasks.reading.reader import TOTAL, Reader
from albert_tf.tasks.scoring.intervals import bootstrap_interval, shuffled_p_value
from albert_tf.tasks.scoring.reporter import Mistake, Reporter
from albert_tf.tasks.scoring.scorer import Scorer

MARK_SAMPLE = 2000
SKEWED_FROM = 1.5  # skewness; prices and counts have more, and ratings less


def log_shift_for(values: np.ndarray) -> float | None:
    """Returns the shift to add to the values before taking logarithms.

    Returns None unless logarithms would remove most of a long tail to the right.
    """
    from scipy.stats import skew

    if values.min() < 0 or not skew(values) > SKEWED_FROM:
        return None
    shift = 0.0 if values.min() > 0 else float(values[values > 0].min())
    return shift if abs(skew(np.log(values + shift))) < skew(values) / 2 else None


def as_learnt(card: Card, values: Any) -> Any:
    """Converts values from the user's units to the scale on which the model learns them."""
    return values if card.log_shift is None else np.log(np.maximum(np.add(values, card.log_shift), 1e-30))


def with_numbers(examples: Iterable[Example]) -> Iterator[Example]:
    """Turns targets into numbers, with the decimal mark that the first `MARK_SAMPLE` show."""
    stream = iter(examples)
    first = list(itertools.islice(stream, MARK_SAMPLE))
    mark = decimal_mark([(example.target, example.where) for example in first])
    for example in itertools.chain(first, stream):
        yield dataclasses.replace(example, target=parse_number(example.target, example.where, mark))


def correlations(truth: Sequence[float], guess: Sequence[float]) -> dict[str, float]:
    """Returns Pearson's and Spearman's correlations. Both are 0 if undefined, as for a constant or a single value."""
    from scipy import stats

    if len(truth) < 2:
        return {"pearson": 0.0, "spearman": 0.0}
    with warnings.catch_warnings(action="ignore"):
        values = {"pearson": stats.pearsonr(truth, guess)[0], "spearman": stats.spearmanr(truth, guess)[0]}
    return {name: float(np.nan_to_num(value)) for name, value in values.items()}


def spearman_interval(truth: Sequence[float], guess: Sequence[float]) -> list[float]:
    return bootstrap_interval(lambda *drawn: correlations(*drawn)["spearman"], truth, guess, lowest=-1.0)


def spearman_p_value(truth: Sequence[float], guess: Sequence[float]) -> float:
    from scipy.stats import rankdata

    return shuffled_p_value(np.vdot, rankdata(truth), rankdata(guess))


def ranks_near(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Returns which guesses count as right: those whose rank is within a quarter of all rows of the true rank."""
    from scipy.stats import rankdata

    return abs(rankdata(truth) - rankdata(guess)) <= len(truth) / 4


class RegressReader(Reader):
    numeric = True

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        total, terms, is_sum = 0.0, 0, False
        for example in with_numbers(super().read(path, columns)):
            is_sum = terms > 3 and abs(total) > 1e-6 and math.isclose(example.target, total, rel_tol=1e-6)
            total, terms = total + example.target, terms + bool(example.target)
            yield example
        if is_sum and not (example.is_blank or TOTAL.fullmatch(example.text)):  # `read_labelled` leaves those out
            raise AlbertError(
                f"{example.where}: this value is the sum of those above it; remove the row if it is a total, "
                "or else move it up"
            )

    def describe(self, examples: list[Example]) -> Card:
        values = np.array([example.target for example in examples])
        if values.min() == values.max():
            raise AlbertError(f"{examples[0].where}: every row has the value {values[0]:g}")
        card = dataclasses.replace(super().describe(examples), log_shift=log_shift_for(values))
        if card.log_shift is not None:
            note("A few values are far above the rest, so their logarithms are learnt; answers are in your units")
        values = as_learnt(card, values)
        return dataclasses.replace(card, value_mean=float(values.mean()), value_scale=float(values.std()))


class RegressScorer(Scorer):
    def compared_outputs(self, row: Row, outputs: Arrays) -> np.ndarray:
        return (as_learnt(self.card, outputs["value"]) - self.card.value_mean) / self.card.value_scale

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        truth, guess = self.tallies(examples, predictions)
        errors, of_constant = np.abs(truth - guess), np.abs(truth - np.median(truth))
        return correlations(truth, guess) | {
            "mean_error": float(errors.mean()),
            "constant_mean_error": float(of_constant.mean()),
            "median_error": float(np.median(errors)),
            "constant_median_error": float(np.median(of_constant)),
        }

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return np.array([[e.target for e in examples], [p["value"] for p in predictions]])

    def measure(self, *tallies: Any) -> float:
        return correlations(*tallies)["spearman"]

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return ranks_near(*self.tallies(examples, predictions))

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        return spearman_interval([e.target for e in examples], [p["value"] for p in predictions])

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        return spearman_p_value([e.target for e in examples], [p["value"] for p in predictions])

    def agree(self, one: Prediction, other: Prediction) -> float:
        gap = np.ptp(as_learnt(self.card, [one["value"], other["value"]]))
        return max(0.0, 1 - float(gap) / (4 * self.card.value_scale))


class RegressReporter(Reporter):
    mistake_score = "its distance from the expected value"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        return f"{prediction['value']:.6g}"

    def scatter(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[float, float]]:
        return [(example.target, p["value"]) for example, p in zip(examples, predictions, strict=True)]

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        return [(e.target, round(p["value"], 3)) for e, p in zip(examples, predictions, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction, shown in zip(examples, predictions, self.answers(examples, predictions), strict=True):
            yield abs(prediction["value"] - example.target), example, *shown


class Regress(Task):
    name = "regress"
    metric = "spearman"
    pools_windows = True
    probe_target = "value"
    default_batch = 16
    options = ("pooling",)
    architecture = "ForSequenceClassification"
    reader_class, scorer_class, reporter_class = RegressReader, RegressScorer, RegressReporter

    @classmethod
    def opens(cls, problem_type: str | None, outputs: int) -> bool:
        return outputs == 1 and problem_type != "multi_label_classification"

    @classmethod
    def transformers_config(cls, card: Card) -> dict[str, Any]:
        return super().transformers_config(dataclasses.replace(card, labels=("value",)))

    def samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example), {"value": float(as_learnt(self.card, example.target))})]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        return {"value": float(outputs[0]["value"][0])}
