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
    """Returns the 95% bootstrap interval of `measure`, which takes row indices.

    The rows of a group are drawn together.
    """
    places, sizes = np.concatenate(groups), np.array(list(map(len, groups)))
    owners = np.repeat(np.arange(len(groups)), sizes)

    def of_groups(drawn: np.ndarray) -> float:
        return measure(np.repeat(places, np.bincount(drawn, minlength=len(groups))[owners]))

    return bootstrap_interval(of_groups, np.arange(len(groups)), lowest=lowest)


class Scorer:
    """Scores a task's answers. The defaults suit a metric that is a mean of values from 0 to 1."""

    def __init__(self, task: "Task") -> None:
        self.task, self.card = task, task.card

    def label_counts(self, examples: list[Example]) -> Counter[str]:
        """Counts how often each label occurs. The result is empty for a task without labels."""
        return Counter()

    def group_key(self, example: Example) -> tuple[str, ...]:
        """Returns a key that keeps related examples on one side of a split, since they give each other away."""
        return example.key

    def class_of(self, example: Example) -> str | None:
        """Returns the class that a split keeps in proportion, or None if the task has no classes."""
        return None

    def best_thresholds(self, examples: list[Example], predictions: list[Prediction]) -> tuple[float, ...]:
        """Returns the best threshold of each label, if the task has any. The examples must not have been trained on."""
        return ()

    def compared_outputs(self, row: Row, outputs: Arrays) -> np.ndarray:
        """Returns the outputs that decoding reads, as one vector. An export is compared with its model on it."""
        counts = {name: len(row.ids) if self.task.is_per_token(name) else None for name in sorted(outputs)}
        return np.concatenate([outputs[name][:count].ravel() for name, count in counts.items()])

    def is_clear(self, prediction: Prediction) -> bool:
        """Returns whether an export must keep this answer. A near tie, or the lack of an answer, may change."""
        return True

    def agree(self, one: Prediction, other: Prediction) -> float:
        """Returns how far two predictions for the same input agree, from 0 to 1."""
        raise NotImplementedError

    def agree_clearly(self, one: Prediction, other: Prediction) -> float:
        """Does what `agree` does, but ignores the parts of an answer that are near ties."""
        return self.agree(one, other)

    def for_scoring(self, prediction: Prediction) -> Prediction:
        """Returns only the parts of a prediction that scoring needs, since all rows are held in memory at once."""
        return prediction

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        raise AlbertError(f"{self.task.name} has no metric")

    def metric_for(self, examples: list[Example]) -> str:
        return self.task.metric

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        """Returns the metric's 95% interval. This default suits a mean of values from 0 to 1."""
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
        """Returns the examples without repeats, and each model's answers to them. A repeat adds no evidence."""
        is_first = is_first_copy(self.task, examples)
        is_kept = np.repeat(is_first, [len(self.task.scored_inputs(example)) for example in examples])
        kept = (list(itertools.compress(predictions, is_kept)) for predictions in answers)
        return list(itertools.compress(examples, is_first)), *kept

    def trivial_score(self, examples: list[Example]) -> float:
        """Returns the best score that can be reached without understanding the text."""
        return 0.0

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        """Returns how often answers given without understanding the text would score as well."""
        from scipy.stats import binom

        right = round(self.score(examples, predictions)[self.metric_for(examples)] * len(examples))
        return float(binom.sf(right - 1, len(examples), self.trivial_score(examples)))

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        """Returns what `measure` needs, as [tallies, examples], so that examples can be resampled quickly."""
        raise NotImplementedError

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        """Returns, for each example, whether its whole answer is right."""
        return self.tallies(examples, predictions)[0] == 1

    def measure(self, *tallies: np.ndarray) -> float:
        """Computes the metric from the tallies."""
        return float(tallies[0].mean())

    def lead(self, examples: list[Example], ours: list[Prediction], theirs: list[Prediction]) -> list[float]:
        """Returns the 95% interval of the metric of `ours` minus that of `theirs`, on the same examples.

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
        """Returns the answers of TF-IDF with logistic regression, or None if the task has no such baseline."""
        return None
