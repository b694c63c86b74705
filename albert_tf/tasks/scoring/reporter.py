"""How a task's answers are shown: on a line, in a table and in a report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from albert_tf.tasks.features import Example, Prediction

if TYPE_CHECKING:
    from albert_tf.tasks.base import Task

NO_ANSWER = "(no answer)"

Mistake = tuple[float, Example, Any, Any]  # how bad it is, its example, what was expected and what was predicted


class Reporter:
    """Formats a task's answers. The defaults show an answer as it is, and add nothing to a report."""

    mistake_score: ClassVar[str] = "the probability that the model gave its wrong answer"  # for a report

    def __init__(self, task: "Task") -> None:
        self.task, self.card = task, task.card

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        """Returns the prediction as a line for people to read.

        With `all_scores`, the line also shows the prediction's `scores`, which must be sorted best first.
        """
        raise NotImplementedError

    def table_cells(self, prediction: Prediction, all_scores: bool) -> dict[str, Any]:
        """Returns the prediction's cells for a CSV file, by column name."""
        return prediction

    def sample_answer(self, prediction: Prediction) -> Prediction:
        """Returns the part of the prediction that an export stores, so that an app can be checked against it."""
        return prediction

    def scatter(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[float, float]]:
        """Returns pairs of expected and predicted values, if a report can plot them against each other."""
        return []

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        """Returns the tables that `evaluate` adds to the scores."""
        return {}

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        """Returns each example's expected and predicted answers, as cells of a table."""
        raise NotImplementedError

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        return iter(())
