"""Named entities, as character spans of a text of any length."""

import bisect
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from albert_tf.core.errors import AlbertError, note
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.markup import ROLE_MARK, with_role
from albert_tf.tables.rows import Source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import IGNORED, Arrays, Example, PerToken, Prediction, Row, Sample, window_starts
from albert_tf.tasks.labels.label_spellings import spellings
from albert_tf.tasks.reading.reader import Reader, UnknownLabelError, label_names
from albert_tf.tasks.reading.tag_schemes import Entity, best_tags, may_follow, runs, tag_parts, tags_of_kinds
from albert_tf.tasks.reading.tagged_files import read_tagged
from albert_tf.tasks.scoring.breakdown import all_found, micro_f1, overlap, per_label
from albert_tf.tasks.scoring.intervals import bootstrap_interval
from albert_tf.tasks.scoring.reporter import Mistake, Reporter
from albert_tf.tasks.scoring.scorer import CLEAR_SCORE, Scorer
from albert_tf.text.tokenizer import Span, Tokenizer, character_offsets

CHECKED_EXAMPLES = 1000
MOST_INSIDE_TOKENS = 0.05  # of the entities
OVERLAP = 32  # tokens that neighbouring windows share


def _entities(prediction: Prediction) -> set[Entity]:
    return {(_kind(entity), entity["start"], entity["end"]) for entity in prediction["entities"]}


def _kind(entity: dict[str, Any]) -> str:
    return with_role(entity["label"], entity.get("role"))


def label_and_role(kind: str) -> dict[str, str]:
    """Returns the `label` key, and the `role` key if there is a role, for an entity of this type."""
    label, _, role = kind.partition(ROLE_MARK)
    return {"label": label, "role": role} if role else {"label": kind}


def _joined_windows(rows: list[Row], outputs: list[Arrays]) -> tuple[list[int], list[Span], np.ndarray]:
    """Returns the ids, spans and scores of the whole text.

    Where two windows overlap, each gives the half that is nearer to its own middle.
    """
    ids: list[int] = []
    spans: list[Span] = []
    scores = []
    for row, next_row, output in zip(rows, [*rows[1:], None], outputs, strict=True):
        first, end = len(ids) - row.offset, len(row.spans)
        if next_row:
            overlap_start = next_row.offset - row.offset
            end = (overlap_start + end) // 2
        spans += row.spans[first:end]
        after_cls = slice(first + 1, end + 1)
        ids += row.ids[after_cls]
        scores.append(output["scores"][after_cls])
    return ids, spans, np.concatenate(scores)


def _counts(examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
    """Returns how many entities are right, expected and found, as [3, examples]."""
    pairs = zip(examples, predictions, strict=True)
    return np.transpose([(len(set(e.target) & _entities(p)), len(e.target), len(p["entities"])) for e, p in pairs])


def _share_inside_tokens(tokenizer: Tokenizer, examples: list[Example]) -> float:
    split = total = 0
    for example in examples[:CHECKED_EXAMPLES]:
        spans = tokenizer.encode_with_spans(example.text)[1]
        inside = {place for start, end in spans for place in range(start + 1, end)}
        split += sum(start in inside or end in inside for _, start, end in example.target)
        total += len(example.target)
    return split / max(total, 1)


class TagReader(Reader):
    reads_words = True

    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        return read_tagged(path, columns)

    def tidy(self, examples: list[Example], label_column: str) -> list[Example]:
        """Unifies the spellings of entity types. If the model learnt no roles, it is scored on the types alone."""
        kinds, known = [kind for e in examples for kind, _, _ in e.target], self.task.entity_types
        changes = spellings(kinds, known, examples[0].file)
        if not any(ROLE_MARK in kind for kind in known):
            changes |= {kind: label for kind in set(kinds) if (label := label_and_role(kind)["label"]) in known}
        return [
            dataclasses.replace(e, target=[(changes.get(kind, kind), start, end) for kind, start, end in e.target])
            for e in examples
        ]

    def tokenizer_for(self, examples: list[Example]) -> Tokenizer:
        """Returns the task's tokenizer, or a finer one if too many entities start or end inside a token.

        A tag belongs to a whole token, so an entity that ends inside one can never be found exactly.
        """
        tokenizer, share = self.task.tokenizer, _share_inside_tokens(self.task.tokenizer, examples)
        if share > MOST_INSIDE_TOKENS:
            finer = tokenizer.by_character()
            finer_share = _share_inside_tokens(finer, examples)
            if finer_share < share:
                note(
                    f"{share:.0%} of the entities start or end inside a token, "
                    "so each character gets a token of its own"
                )
                tokenizer, share = finer, finer_share
        if share > MOST_INSIDE_TOKENS:
            note(f"Warning: {share:.0%} of the entities start or end inside a token, and cannot be found exactly")
        return tokenizer

    def describe(self, examples: list[Example]) -> Card:
        kinds = sorted(label_names((kind, example.where) for example in examples for kind, _, _ in example.target))
        if not kinds:
            raise AlbertError(f"{examples[0].where}: every tag is O, so there is no entity to learn")
        labels = ("O", *(f"{edge}-{kind}" for kind in kinds for edge in "BI"))
        pairs = ((e.text, one, other) for e in examples for one, other in itertools.pairwise(e.target))
        touching = {one[0] for text, one, other in pairs if one[0] == other[0] and not text[one[2] : other[1]].strip()}
        apart = tuple(kind for kind in kinds if kind not in touching)
        return dataclasses.replace(super().describe(examples), labels=labels, iob2=True, apart=apart)

    @functools.cached_property
    def known_labels(self) -> Collection[str]:
        """The entity types."""
        return set(self.task.entity_types)

    def check_target(self, example: Example) -> None:
        for kind, _, _ in example.target:
            if kind not in self.known_labels:
                raise UnknownLabelError(f"{example.where}: the entity type {kind!r} was not seen in training")


def _covered_share(examples: list[Example], predictions: list[Prediction]) -> float:
    """Returns the share of true entities that redaction would hide completely, whatever types were predicted."""
    is_hidden = []
    for example, prediction in zip(examples, predictions, strict=True):
        hidden = {place for found in prediction["entities"] for place in range(found["start"], found["end"])}
        for _, start, end in example.target:
            is_hidden.append(all(place in hidden or example.text[place].isspace() for place in range(start, end)))
    return sum(is_hidden) / max(len(is_hidden), 1)


class TagScorer(Scorer):
    def label_counts(self, examples: list[Example]) -> Counter[str]:
        return Counter(kind for example in examples for kind, _, _ in example.target)

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        right, expected, found = _counts(examples, predictions)
        return {
            "f1": micro_f1(right, expected, found),
            "precision": float(right.sum() / max(found.sum(), 1)),
            "recall": float(right.sum() / max(expected.sum(), 1)),
            "covered": _covered_share(examples, predictions),
        }

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return _counts(examples, predictions)

    def is_right(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        return all_found(*self.tallies(examples, predictions))

    def measure(self, *tallies: np.ndarray) -> float:
        return micro_f1(*tallies)

    def interval(self, examples: list[Example], predictions: list[Prediction]) -> list[float]:
        return bootstrap_interval(self.measure, *self.tallies(examples, predictions))

    def p_value(self, examples: list[Example], predictions: list[Prediction]) -> float:
        """Returns the p-value against a baseline that puts the same entities on random words of their texts."""
        from scipy.stats import poisson

        by_luck = 0.0
        for example, prediction in zip(examples, predictions, strict=True):
            expected = Counter(kind for kind, _, _ in example.target)
            words = len(example.words or self.task.encode(example.text))
            by_luck += sum(expected[_kind(entity)] for entity in prediction["entities"]) / max(words, 1)
        return float(poisson.sf(_counts(examples, predictions)[0].sum() - 1, by_luck))

    def is_clear(self, prediction: Prediction) -> bool:
        return bool(prediction["entities"])

    def agree(self, one: Prediction, other: Prediction) -> float:
        return overlap(_entities(one), _entities(other))

    def agree_clearly(self, one: Prediction, other: Prediction) -> float:
        """Returns the overlap of the entities, ignoring unsure ones that only one prediction has.

        An unsure entity is wrong as often as right, so it costs no F1 whether it comes or goes.
        """
        clear = [entity for entity in one["entities"] + other["entities"] if entity["score"] >= CLEAR_SCORE]
        counted = _entities({"entities": clear}) | _entities(one) & _entities(other)
        return overlap(_entities(one) & counted, _entities(other) & counted)


class TagReporter(Reporter):
    mistake_score = "the number of entities that it missed or made up"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        entities = [f"{e['text']} ({_kind(e)}, {e['start']}-{e['end']})" for e in prediction["entities"]]
        return "; ".join(entities) or "(none)"

    def breakdown(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        found, right = Counter[str](), Counter[str]()
        for example, prediction in zip(examples, predictions, strict=True):
            found.update(kind for kind, _, _ in _entities(prediction))
            right.update(kind for kind, _, _ in _entities(prediction) & set(example.target))
        return {"per_label": per_label(self.task.scorer.label_counts(examples), found, right)}

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        def shown(example: Example, entities: Iterable[tuple[str, int, int]]) -> str:
            return "; ".join(f"{example.text[start:end]} ({kind})" for kind, start, end in sorted(set(entities)))

        return [(shown(e, e.target), shown(e, _entities(p))) for e, p in zip(examples, predictions, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction, shown in zip(examples, predictions, self.answers(examples, predictions), strict=True):
            if wrong := len(set(example.target) ^ _entities(prediction)):
                yield wrong, example, *shown


class Tag(Task):
    name = "tag"
    metric = "f1"
    pair = False
    has_labels = per_token = gives_probabilities = reads_windows = True
    probe_target = "tags"
    default_batch = 16
    options = ("min_score", "label_smoothing")
    architecture = "ForTokenClassification"
    reader_class, scorer_class, reporter_class = TagReader, TagScorer, TagReporter

    @functools.cached_property
    def valid_steps(self) -> np.ndarray:
        return may_follow(self.card.labels, self.card.iob2, self.card.apart)

    def rows(self, example: Example) -> list[Row]:
        ids, spans = self.tokenizer.encode_with_spans(self.texts(example)[0])
        capacity, rows = self.length - 2, []
        for start in window_starts(len(ids), capacity, OVERLAP):
            row = self.row(ids[start : start + capacity])
            row.offset, row.spans = start, spans[start : start + capacity]
            rows.append(row)
        return rows

    def _word_starts(self, example: Example, ids: list[int], spans: Sequence[tuple[int, int]]) -> np.ndarray:
        if not example.words:
            return self.tokenizer.word_starts(np.array(ids, int))
        firsts = [start for start, _ in example.words]
        return np.diff([bisect.bisect(firsts, start) for start, _ in spans], prepend=-1) > 0

    def samples(self, example: Example) -> list[Sample]:
        samples, entity_starts = [], [start for _, start, _ in example.target]

        def tag_at(place: int) -> str:
            latest = bisect.bisect(entity_starts, place) - 1
            if latest < 0 or place >= example.target[latest][2]:
                return "O"
            kind, start, _ = example.target[latest]
            return f"B-{kind}" if place == start else f"I-{kind}"

        for row in self.rows(example):
            ids, tags = row.ids[1:-1], PerToken([IGNORED] * len(row.ids))
            # Raw text has no given words, so every token at which `word_starts` may cut gets a tag too.
            is_tagged = self.tokenizer.word_starts(np.array(ids, int)) | self._word_starts(example, ids, row.spans)
            for index in np.flatnonzero(is_tagged).tolist():
                tags[index + 1] = self.label_ids.get(tag_at(row.spans[index][0]), IGNORED)
            samples.append(Sample([row], {"tags": tags}))
        return samples

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        return {"entities": self.entities(example, rows, outputs)}

    def entities(
        self, example: Example, rows: list[Row], outputs: list[Arrays], kinds: Collection[str] | None = None
    ) -> list[dict[str, Any]]:
        """Returns the entities of the best valid tag sequence over the whole text.

        With `kinds`, only those types are allowed.
        """
        ids, spans, token_scores = _joined_windows(rows, outputs)
        first_tokens = np.flatnonzero(self._word_starts(example, ids, spans))
        word_scores = token_scores[first_tokens]  # [words, labels]
        word_bounds = [*first_tokens, len(ids)]
        labels = self.card.labels
        allowed = None if kinds is None else tags_of_kinds(labels, kinds)
        best = best_tags(word_scores, self.valid_steps, allowed)
        tag_scores = word_scores[np.arange(len(best)), best]
        entities = []
        for kind, first_word, end_word in runs([labels[tag] for tag in best]):
            start = spans[word_bounds[first_word]][0]
            end = spans[word_bounds[end_word] - 1][1]
            if example.words:  # to the end of the given word, whose last characters may have no token
                last_word = bisect.bisect(example.words, (end, 0)) - 1
                end = example.words[last_word][1]
            score = float(tag_scores[first_word:end_word].mean())
            text = example.text[start:end]
            entities.append({"text": text, **label_and_role(kind), "start": start, "end": end, "score": score})
        return entities

    @functools.cached_property
    def entity_types(self) -> list[str]:
        return list(dict.fromkeys(kind for kind, _, _ in map(tag_parts, self.card.labels) if kind))

    def decode_text(self, example: Example, outputs: list[Arrays]) -> Prediction:
        found, scores = (outputs[0][name][: outputs[0]["count"]] for name in ("entities", "scores"))
        spans = character_offsets(example.text, found[:, :2]).tolist()
        entities = [
            {
                "text": example.text[start:end],
                **label_and_role(self.entity_types[kind]),
                "start": start,
                "end": end,
                "score": score,
            }
            for (start, end), kind, score in zip(spans, found[:, 2], scores.tolist(), strict=True)
        ]
        return {"entities": entities}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        return {"entities": [entity for entity in prediction["entities"] if entity["score"] >= min_score]}
