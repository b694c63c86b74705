"""How a task's answers are scored: against labels, against chance and against another model's."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.tasks.features import Arrays, Example, Prediction, Row
from albert_tf.tasks.scoring.intervals import accuracy_interval, bootstrap_interval
from albert_tf.tasks.scoring.repeats import groups_of, is_first_copy

if TYPE_CHECKING:
    from albert_tf.tasks.base import Task

CLEAR_SCORE = 0.6  # no other answer is then within 0.2 of it


def _resampled(measure: Callable[[np.ndarray], float], groups: list[list[int]], lowest: float) -> list[float]:
    """The 95% interval of a measure of some rows' places. The rows of a group are drawn together."""
    places, sizes = np.concatenate(groups), np.array(list(map(len, groups)))
    owners = np.repeat(np.arange(len(groups)), sizes)

    def of_groups(drawn: np.ndarray) -> float:
        return measure(np.repeat(places, np.bincount(drawn, minlength=len(groups))[owners]))

    return bootstrap_interval(of_groups, np.arange(len(groups)), lowest=lowest)


class Scorer:
    """The defaults suit a metric that is a mean of values from 0 to 1."""

    def __init__(self, task: "Task") -> None:
        self.task, self.card = task, task.card

    def label_counts(self, examples: list[Example]) -> Counter[str]:
        """Empty for a task without labels."""
        return Counter()

    def group_key(self, example: Example) -> tuple[str, ...]:
        """Examples with the same key give each other away, so they are trained on, or held out, together."""
        return example.key

    def class_of(self, example: Example) -> str | None:
        """What a split keeps in proportion, if anything."""
        return None

    def best_thresholds(self, examples: list[Example], predictions: list[Prediction]) -> tuple[float, ...]:
        """For examples that were not trained on."""
        return ()

    def compared_outputs(self, row: Row, outputs: Arrays) -> np.ndarray:
        """The outputs that decoding reads, as one vector, by which an export is compared with its model."""
        counts = {name: len(row.ids) if self.task.is_per_token(name) else None for name in sorted(outputs)}
        return np.concatenate([outputs[name][:count].ravel() for name, count in counts.items()])

    def is_clear(self, prediction: Prediction) -> bool:
        """Whether it is an answer that an export must keep: neither a near tie, nor the lack of an answer."""
        return True

    def agree(self, one: Prediction, other: Prediction) -> float:
        """How far two predictions for the same input are the same answer, from 0 to 1."""
        raise NotImplementedError

    def agree_clearly(self, one: Prediction, other: Prediction) -> float:
        """As `agree`, for an answer of several parts without those that are near ties."""
        return self.agree(one, other)

    def for_scoring(self, prediction: Prediction) -> Prediction:
        """What must be kept of it, for every row of a file at once."""
        return prediction

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        raise AlbertError(f"{self.task.name} has no metric")

    def metric_for(self, examples: list[Example]) -> str:
        return self.task.metric

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        """The metric's 95% interval. This one suits a mean of values from 0 to 1."""
        return accuracy_interval(self.score(examples, predictions)[self.metric_for(examples)], len(examples))

    def score_with_interval(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        scores, metric = self.score(examples, predictions), self.metric_for(examples)
        examples, predictions = self.distinct(examples, predictions)
        bounds, groups = [*self.interval(examples, predictions), scores[metric]], groups_of(examples)
        if len(groups) < len(examples):
            tallies = self.tallies(examples, predictions)
            bounds += _resampled(lambda drawn: self.measure(*tallies[:, drawn]), groups, lowest=0.0)
        if scores[metric] == 1:  # every resample of rows without a mistake is perfect too
            bounds += accuracy_interval(1.0, len(groups))
        return {metric: scores[metric], "interval": [min(bounds), max(bounds)]} | scores

    def distinct(self, examples: list[Example], *answers: list[Prediction]) -> tuple[list[Any], ...]:
        """The first of each set of repeats, and each model's answers to them: the others are no more evidence."""
        is_first = is_first_copy(self.task, examples)
        is_kept = np.repeat(is_first, [len(self.task.scored_inputs(example)) for example in examples])
        kept = (list(itertools.compress(predictions, is_kept)) for predictions in answers)
        return list(itertools.compress(examples, is_first)), *kept

    def trivial_score(self, examples: list[Example]) -> float:
        """The metric of the best answer that takes no understanding."""
        return 0.0

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        """How often answers that take no understanding would do as well."""
        from scipy.stats import binom

        right = round(self.score(examples, predictions)[self.metric_for(examples)] * len(examples))
        return float(binom.sf(right - 1, len(examples), self.trivial_score(examples)))

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        """[tallies, examples]: what `measure` needs, so that examples can be resampled quickly."""
        raise NotImplementedError

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        """For each example, whether its whole answer is."""
        return self.tallies(examples, predictions)[0] == 1

    def measure(self, *tallies: np.ndarray) -> float:
        """The metric."""
        return float(tallies[0].mean())

    def lead(self, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]) -> list[float]:
        """The 95% interval of the metric of `ours` less that of `theirs`, on the same examples.

        Repeats count once.
        """
        return self.lead_on_distinct(*self.distinct(examples, ours, theirs))

    def lead_on_distinct(
        self, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]
    ) -> list[float]:
        first, second = self.tallies(examples, ours), self.tallies(examples, theirs)

        def difference(drawn: np.ndarray) -> float:
            return self.measure(*first[:, drawn]) - self.measure(*second[:, drawn])

        return _resampled(difference, groups_of(examples), lowest=-1.0)

    def tfidf_predictions(self, trained: list[Example], scored: list[Example]) -> list[Prediction] | None:
        """The answers of TF-IDF with logistic regression, where that is a baseline for the task."""
        return None
