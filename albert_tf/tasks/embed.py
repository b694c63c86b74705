"""A vector for a text, or for each of its tokens."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import VALUES, Columns, Wanted, key
from albert_tf.tables.reading import TableRow, read_table
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.regress import correlations, ranks_near, spearman_interval, spearman_p_value, with_numbers
from albert_tf.tasks.scoring.reporter import Mistake, Reporter
from albert_tf.tasks.scoring.scorer import Scorer

CANDIDATES = 100  # pairs without scores are judged by finding the partner among this many


def _unit(vectors: Any) -> np.ndarray:
    return np.divide(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _numbers(vector: list[float]) -> str:
    return " ".join(f"{value:.6g}" for value in vector)


def _sides(predictions: list[Prediction]) -> tuple[np.ndarray, np.ndarray]:
    vectors = _unit([prediction["embedding"] for prediction in predictions])
    return vectors[0::2], vectors[1::2]


class EmbedReader(Reader):
    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        wanted = Wanted(("text", "text_b"), ("label",), self.card.columns, numeric=True)

        def example(row: TableRow) -> Example:
            cells, group = row.cells, columns.group_of(row.where, row.record)
            score = cells["label"].strip() if "label" in cells else None
            return Example(cells["text"], cells["text_b"], score, where=row.where, group=group)

        examples = map(example, read_table(path, columns, wanted))
        for first in examples:  # the first example tells whether the pairs have scores
            again = itertools.chain([first], examples)
            yield from again if first.target is None else with_numbers(again)

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        are_classes = {0, 1, 2} <= {example.target for example in examples} <= {-1, 0, 1, 2}
        if are_classes and key(label_column) not in VALUES:
            raise AlbertError(
                f"{examples[0].where}: 0, 1 and 2 in {label_column!r} look like classes; for NLI, use --task classify, "
                "or keep only the entailed pairs and drop the column; if 2 is the most alike, name the column 'score'"
            )
        return examples

    def describe(self, examples: list[Example]) -> Card:
        return dataclasses.replace(self.card, task=self.task.name, pair=False)


class EmbedScorer(Scorer):
    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        tallies = self.tallies(examples, predictions)
        return {"accuracy": self.measure(*tallies)} if examples[0].target is None else correlations(*tallies)

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        """Returns the expected scores and the cosines.

        For pairs without scores, it returns whether each text's partner was found.
        """
        first, second = _sides(predictions)
        if examples[0].target is not None:
            return np.array([[example.target for example in examples], (first * second).sum(-1)])
        found = []
        for start in range(0, len(first), CANDIDATES):
            nearest = (first[start : start + CANDIDATES] @ second[start : start + CANDIDATES].T).argmax(1)
            found += [examples[start + i].text_b == examples[start + j].text_b for i, j in enumerate(nearest)]
        return np.array([found])

    def measure(self, *tallies: Any) -> float:
        return super().measure(*tallies) if len(tallies) == 1 else correlations(*tallies)["spearman"]

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        tallies = self.tallies(examples, predictions)
        return tallies[0] if examples[0].target is None else ranks_near(*tallies)

    def metric_for(self, examples: list[Example]) -> str:
        return "accuracy" if examples[0].target is None else self.task.metric

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        if examples[0].target is None:
            return super().interval(examples, predictions)
        return spearman_interval([example.target for example in examples], np.multiply(*_sides(predictions)).sum(-1))

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        if examples[0].target is None:
            return super().p_value(examples, predictions)
        return spearman_p_value([example.target for example in examples], np.multiply(*_sides(predictions)).sum(-1))

    def trivial_score(self, examples: list[Example]) -> float:
        if examples[0].target is not None:
            return 0.0
        groups = (examples[start : start + CANDIDATES] for start in range(0, len(examples), CANDIDATES))
        return sum(max(Counter(example.text_b for example in group).values()) for group in groups) / len(examples)

    def agree(self, one: Prediction, other: Prediction) -> float:
        return float(_unit(one["embedding"]) @ _unit(other["embedding"]))


class EmbedReporter(Reporter):
    mistake_score = "the number of places by which its cosine is out of order"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        return _numbers(prediction["embedding"])

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        cosines = np.multiply(*_sides(predictions)).sum(-1).tolist()
        expected = ("a match" if example.target is None else example.target for example in examples)
        return [(target, round(cosine, 3)) for target, cosine in zip(expected, cosines, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        cosines = np.multiply(*_sides(predictions)).sum(-1)
        ranks = cosines.argsort().argsort()
        expected = np.full(len(ranks), len(ranks))
        if examples[0].target is not None:
            expected = np.argsort([example.target for example in examples]).argsort()
        for example, cosine, gap in zip(examples, cosines, abs(ranks - expected), strict=True):
            yield gap, example, "a match" if example.target is None else example.target, round(cosine, 3)


class Embed(Task):
    """Gives a vector for a text.

    It is trained and scored on pairs. A pair either has a similarity score, or has none and is taken as a match.
    """

    name = "embed"
    metric = "spearman"
    pair = False
    has_head = False
    options = ("pooling",)
    architecture = "Model"
    mediapipe = "TextEmbedder"
    reader_class, scorer_class, reporter_class = EmbedReader, EmbedScorer, EmbedReporter

    def scored_inputs(self, example: Example) -> list[Example]:
        return [Example(text or "", where=example.where) for text in (example.text, example.text_b)]

    def samples(self, example: Example) -> list[Sample]:
        rows = [self.rows(side)[0] for side in self.scored_inputs(example)]
        return [Sample(rows, {} if example.target is None else {"value": example.target})]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        return {"embedding": outputs[0]["embedding"].tolist()}


class EmbedTokensScorer(Scorer):
    def agree(self, one: Prediction, other: Prediction) -> float:
        return float((_unit(one["embeddings"]) * _unit(other["embeddings"])).sum(-1).mean())


class EmbedTokensReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        pairs = zip(prediction["pieces"], prediction["embeddings"], strict=True)
        return "\n".join(f"{token}\t{_numbers(vector)}" for token, vector in pairs)

    def sample_answer(self, prediction: Prediction) -> Prediction:
        return {}  # it would be a large part of the file


class EmbedTokens(Task):
    name = "embed-tokens"
    per_token = True
    has_head = False
    scorer_class, reporter_class = EmbedTokensScorer, EmbedTokensReporter

    @property
    def takes_pair(self) -> bool:
        return False

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        ids = rows[0].ids
        return {"pieces": self.tokenizer.tokens(ids), "embeddings": outputs[0]["hidden"][: len(ids)].tolist()}
