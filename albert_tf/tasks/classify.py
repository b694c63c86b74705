"""One label for a text or a pair."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

from albert_tf.errors import AlbertError, note
from albert_tf.folder import Card
from albert_tf.tasks.base import Arrays, Example, Prediction, Row, Sample, Task, check_label_count


class Classify(Task):
    name = "classify"
    metric = "accuracy"

    def describe(self, examples: list[Example]) -> Card:
        first_seen: dict[str, str] = {}
        spellings: dict[str, str] = {}
        for example in examples:
            if example.target not in first_seen:
                first_seen[example.target] = example.where
                check_label_count(len(first_seen), example.where)
                if "\n" in example.target:
                    raise AlbertError(f"{example.where}: the label has a line break in it")
                other = spellings.setdefault(example.target.casefold(), example.target)
                if other != example.target:
                    note(f"Warning: {example.where}: {example.target!r} and {other!r} are two classes")
        if len(first_seen) < 2:
            raise AlbertError(
                f"{examples[0].where}: every row has the label {examples[0].target!r}; two classes are needed"
            )
        return dataclasses.replace(super().describe(examples), labels=tuple(sorted(first_seen)))

    def check_target(self, example: Example) -> None:
        if example.target not in self.label_ids:
            raise AlbertError(
                f"{example.where}: the label {example.target!r} was not seen in training, which had "
                + ", ".join(map(repr, self.card.labels[:10]))
            )

    def samples(self, example: Example) -> list[Sample]:
        return [Sample(self.rows(example), {"label": self.label_ids[example.target]})]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        scores = dict(zip(self.card.labels, outputs[0]["scores"].tolist(), strict=True))
        label = max(scores, key=scores.__getitem__)
        return {"label": label, "score": scores[label], "scores": scores}

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        from sklearn import metrics

        truth = [self.label_ids[example.target] for example in examples]
        guess = [self.label_ids[prediction["label"]] for prediction in predictions]
        labels = self.card.labels
        with warnings.catch_warnings(action="ignore"):  # about classes that a small file lacks
            average = "binary" if len(labels) == 2 else "macro"
            scores: dict[str, Any] = {
                "accuracy": float(metrics.accuracy_score(truth, guess)),
                "f1": float(metrics.f1_score(truth, guess, average=average, zero_division=0)),
                "mcc": float(metrics.matthews_corrcoef(truth, guess)),
            }
            if len(labels) <= 50:
                counts = metrics.confusion_matrix(truth, guess, labels=range(len(labels)))
                scores["confusion"] = {"labels": list(labels), "counts": counts.tolist()}
        return scores

    def mistakes(
        self, examples: list[Example], predictions: list[Prediction]
    ) -> Iterator[tuple[float, Example, Any, Any]]:
        for example, prediction in zip(examples, predictions, strict=True):
            if prediction["label"] != example.target:
                yield prediction["score"], example, example.target, prediction["label"]

    def agree(self, one: Prediction, other: Prediction) -> float:
        return float(one["label"] == other["label"])
