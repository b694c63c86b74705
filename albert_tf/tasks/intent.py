"""A request's intent and its slots, from one pass of one encoder: `classify` and `tag` together."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample
from albert_tf.tasks.reading.intent_files import read_requests
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.reading.tag_schemes import tags_of_kinds
from albert_tf.tasks.scoring.reporter import Mistake, Reporter
from albert_tf.tasks.scoring.scorer import Scorer
from albert_tf.tasks.tag import Tag
from albert_tf.text.tokenizer import Tokenizer

TAG_SCORES = "tag_scores"


def as_class(example: Example) -> Example:
    """Returns the example with its intent as the target, for `classify`. `tag` takes the example unchanged."""
    return dataclasses.replace(example, target=example.label)


def _as_classes(examples: list[Example]) -> list[Example]:
    return list(map(as_class, examples))


class IntentReader(Reader):
    task: "Intent"
    reads_words = True

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        return read_requests(path, columns, self.card.columns)

    def scored_part(self, examples: list[Example]) -> tuple[Task, list[Example]]:
        if not examples or not all(example.unstated for example in examples):
            return self.task, examples
        note("No row has entities, so the file tells only of the labels")
        return self.task.classifier, _as_classes(examples)

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        if all(example.unstated for example in examples):
            raise AlbertError(
                f"{examples[0].where}: no row has `spans`, `tags` or marks such as [Oslo](city); "
                "for labels alone, use --task classify"
            )
        examples = self.task.tagger.reader.tidy(examples, label_column)
        classes = [dataclasses.replace(e, target=e.label, record={"entities": e.target}) for e in examples]
        kept = self.task.classifier.reader.tidy(classes, label_column)
        return [dataclasses.replace(e, label=e.target, target=(e.record or {})["entities"], record=None) for e in kept]

    def tokenizer_for(self, examples: list[Example]) -> Tokenizer:
        return self.task.tagger.reader.tokenizer_for(examples)

    def describe(self, examples: list[Example]) -> Card:
        labels = self.task.classifier.reader.describe(_as_classes(examples)).labels
        card, kinds = self.task.tagger.reader.describe(examples), {label: set[str]() for label in labels}
        for example in examples:
            kinds[example.label].update(kind for kind, _, _ in example.target)
        slots = {label: tuple(sorted(own)) for label, own in kinds.items()}
        own = {"task": self.task.name, "head_pooling": "mean", "labels": labels, "tags": card.labels, "slots": slots}
        return dataclasses.replace(card, **own)  # type: ignore[arg-type]

    def check_target(self, example: Example) -> None:
        self.task.classifier.reader.check_target(as_class(example))
        self.task.tagger.reader.check_target(example)


class IntentScorer(Scorer):
    task: "Intent"

    def label_counts(self, examples: list[Example]) -> Counter[str]:
        return Counter(example.label for example in examples)

    def class_of(self, example: Example) -> str:
        return example.label

    def for_scoring(self, prediction: Prediction) -> Prediction:
        return self.task.classifier.scorer.for_scoring(prediction) | {"entities": prediction["entities"]}

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        (has_label,) = self.task.classifier.scorer.tallies(_as_classes(examples), predictions)
        return (has_label & self.task.tagger.scorer.is_right(examples, predictions))[None]

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        return {
            "exact_match": self.measure(*self.tallies(examples, predictions)),
            "accuracy": float(self.task.classifier.scorer.tallies(_as_classes(examples), predictions).mean()),
            **self.task.tagger.scorer.score(examples, predictions),
        }

    def trivial_score(self, examples: list[Example]) -> float:
        """Returns the best exact match of always giving the same intent and no entities."""
        return max(self.label_counts([e for e in examples if not e.target]).values(), default=0) / len(examples)

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        """Returns the larger p-value of the two heads, since both must have learnt.

        The tagging head is tested only if these rows have entities.
        """
        of_labels = self.task.classifier.scorer.p_value(_as_classes(examples), predictions)
        has_entities = any(example.target for example in examples)
        return max(of_labels, self.task.tagger.scorer.p_value(examples, predictions) if has_entities else 0.0)

    def is_clear(self, prediction: Prediction) -> bool:
        return self.task.classifier.scorer.is_clear(prediction)

    def agree(self, one: Prediction, other: Prediction) -> float:
        return self.task.classifier.scorer.agree(one, other) * self.task.tagger.scorer.agree(one, other)


class IntentReporter(Reporter):
    task: "Intent"
    mistake_score = "the number of entities that it missed or made up, plus its score of a wrong label"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        parts = self.task.classifier, self.task.tagger
        return "\t".join(part.reporter.format_line(prediction, all_scores) for part in parts)

    def table_cells(self, prediction: Prediction, all_scores: bool) -> dict[str, Any]:
        return self.task.classifier.reporter.table_cells(prediction, all_scores) | {"entities": prediction["entities"]}

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        per_entity = self.task.tagger.reporter.breakdown(examples, predictions)["per_label"]
        of_labels = self.task.classifier.reporter.breakdown(_as_classes(examples), predictions)
        return {"per_label": of_labels.pop("per_label"), "per_entity": per_entity, **of_labels}

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        def shown(label: str, entities: str) -> str:
            return f"{label}: {entities}" if entities else label

        rows = zip(examples, predictions, self.task.tagger.reporter.answers(examples, predictions), strict=True)
        return [(shown(e.label, expected), shown(p["label"], found)) for e, p, (expected, found) in rows]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction, shown in zip(examples, predictions, self.answers(examples, predictions), strict=True):
            size = sum(mistake[0] for mistake in self.task.tagger.reporter.mistakes([example], [prediction]))
            if size or prediction["label"] != example.label:
                yield size + prediction["score"] * (prediction["label"] != example.label), example, *shown


class Intent(Task):
    name = "intent"
    metric = "exact_match"
    pair = False
    has_labels = gives_probabilities = picks_one_label = has_slots = reads_windows = True
    probe_target = "label"
    default_batch = 16
    options = ("top", "min_score", "label_smoothing", "class_weights", "off_topic")
    architecture = "ForIntentAndSlots"  # which transformers does not have
    reader_class, scorer_class, reporter_class = IntentReader, IntentScorer, IntentReporter

    @functools.cached_property
    def classifier(self) -> Classify:
        return Classify(self.tokenizer, self.card, self.length)

    @functools.cached_property
    def tagger(self) -> Tag:
        return Tag(self.tokenizer, dataclasses.replace(self.card, labels=self.card.tags), self.length)

    @functools.cached_property
    def allowed(self) -> np.ndarray:
        """Which tags each intent may have, as booleans of [labels, tags]."""
        return np.array([tags_of_kinds(self.card.tags, self.card.slots.get(label, ())) for label in self.card.labels])

    def head_tasks(self) -> dict[str, Task]:
        return {"classifier": self, "tagger": self.tagger}

    def is_per_token(self, output: str) -> bool:
        return output == TAG_SCORES

    def rows(self, example: Example) -> list[Row]:
        self.texts(example)  # refuses a pair
        return self.tagger.rows(example)

    def samples(self, example: Example) -> list[Sample]:
        label = {"label": self.label_ids[example.label]}
        return [Sample(sample.rows, label | sample.targets) for sample in self.tagger.samples(example)]

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        scores = np.mean([output["scores"] for output in outputs], axis=0)  # over the windows
        answer = self.classifier.decode(example, rows[:1], [{"scores": scores}])
        of_tags = [{"scores": output[TAG_SCORES]} for output in outputs]
        slots = self.card.slots.get(answer["label"], ())
        return answer | {"entities": self.tagger.entities(example, rows, of_tags, slots)}

    @property
    def entity_types(self) -> list[str]:
        return self.tagger.entity_types

    def decode_text(self, example: Example, outputs: list[Arrays]) -> Prediction:
        of_entities = outputs[0] | {"scores": outputs[0]["entity_scores"]}
        return self.classifier.decode(example, [], outputs) | self.tagger.decode_text(example, [of_entities])

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        """Limits the intent as `classify` does. A request whose intent is refused loses its entities too."""
        limited = self.classifier.limit(prediction, top, min_score)
        return limited if limited["label"] is not None else limited | {"entities": []}
