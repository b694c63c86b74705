"""The span of a context that answers a question, or no answer."""

import dataclasses
import re
import string
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tables.rows import Source, open_source
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row, Sample, softmax, window_starts
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.reading.squad import is_nested, questions, read_squad
from albert_tf.tasks.scoring.reporter import NO_ANSWER, Mistake, Reporter
from albert_tf.tasks.scoring.scorer import CLEAR_SCORE, Scorer
from albert_tf.text.tokenizer import character_offsets

MAX_QUESTION, OVERLAP = 64, 128  # in tokens

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def question_limit(length: int) -> int:
    return min(MAX_QUESTION, (length - 3) // 2)


def overlap_for(card: Card) -> int:
    """Returns how many tokens neighbouring windows share: enough for the longest answer to fit in one window."""
    return max(OVERLAP, card.max_answer)


def _words(text: str) -> list[str]:
    """Returns an answer's words as SQuAD compares them: in lower case, with no punctuation or articles."""
    return re.sub(r"\b(?:an?|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def overlap_f1(one: str, other: str) -> float:
    ours, theirs = _words(one), _words(other)
    shared = (Counter(ours) & Counter(theirs)).total()
    return 2 * shared / (len(ours) + len(theirs)) if ours or theirs else 1.0


def _golds(example: Example) -> list[str]:
    return [text for text, _ in example.target if _words(text)] or [""]


class _Candidate(NamedTuple):
    """A candidate answer, as a span of characters. The span (0, 0) means no answer."""

    logit: float  # the start logit of its first token plus the end logit of its last
    probability: float
    start: int = 0
    end: int = 0


def _candidates(row: Row, output: Arrays, longest: int) -> tuple[_Candidate, _Candidate]:
    """Returns two candidates for one window: its best span, and "no answer"."""
    starts, ends = output["start_logits"][: len(row.ids)], output["end_logits"][: len(row.ids)]
    start_probabilities, end_probabilities = softmax(starts), softmax(ends)
    no_answer = _Candidate(starts[0] + ends[0], start_probabilities[0] * end_probabilities[0])
    if not row.spans:
        return _Candidate(-np.inf, 0.0), no_answer

    context = slice(row.segment_b_start, -1)
    padded_ends = np.pad(ends[context], (0, longest - 1), constant_values=-np.inf)
    # [first token, tokens after it]: a band, which keeps the work linear in the window.
    logits = starts[context, None] + np.lib.stride_tricks.sliding_window_view(padded_ends, longest)
    first, tokens_after = divmod(int(logits.argmax()), longest)
    last = first + tokens_after
    probability = start_probabilities[context][first] * end_probabilities[context][last]
    return _Candidate(logits.max(), probability, row.spans[first][0], row.spans[last][1]), no_answer


class AnswerReader(Reader):
    def read(self, path: Source, columns: Columns) -> Iterator[Example]:
        return read_squad(path, columns)

    def read_inputs(self, path: Source, columns: Columns) -> Iterator[Example]:
        if not is_nested(path := open_source(path)):
            yield from super().read_inputs(path, columns)
            return
        for where, record in questions(path):
            if not all(isinstance(record.get(key), str) for key in ("question", "context")):
                raise AlbertError(f"{where}: needs a question and a context")
            yield Example(record["question"], record["context"], where=where, record=record)

    def describe(self, examples: list[Example]) -> Card:
        no_answer = any(not example.target for example in examples)
        # An answer that starts or ends inside a word can have a token more at each end than it has alone.
        sizes = [len(self.task.encode(text)) + 2 for example in examples for text, _ in example.target[:1]]
        max_answer = max([self.card.max_answer, *sizes])
        return dataclasses.replace(super().describe(examples), no_answer=no_answer, max_answer=max_answer)


class AnswerScorer(Scorer):
    def group_key(self, example: Example) -> tuple[str, ...]:
        return example.key[1:2]

    def score(self, examples: list[Example], predictions: list[Prediction]) -> dict[str, Any]:
        exact, f1, abstained = [], [], []
        for example, prediction in zip(examples, predictions, strict=True):
            answer = prediction["answer"]
            exact.append(any(_words(answer) == _words(gold) for gold in _golds(example)))
            f1.append(max(overlap_f1(answer, gold) for gold in _golds(example)))
            if not example.target:
                abstained.append(exact[-1])
        scores: dict[str, list[Any]] = {"exact_match": exact, "f1": f1, "no_answer_accuracy": abstained}
        return {name: float(np.mean(values)) for name, values in scores.items() if values}

    def tallies(self, examples: list[Example], predictions: list[Prediction]) -> np.ndarray:
        pairs = zip(examples, predictions, strict=True)
        return np.array([[self.score([example], [prediction])[self.task.metric] for example, prediction in pairs]])

    def trivial_score(self, examples: list[Example]) -> float:
        """Returns the better F1 of two baselines: never answering, and answering with the whole passage."""
        never = self.score(examples, [{"answer": ""}] * len(examples))
        whole = self.score(examples, [{"answer": example.text_b} for example in examples])
        return max(never["f1"], whole["f1"])

    def is_clear(self, prediction: Prediction) -> bool:
        # The score is the probability of the start times that of the end, so the limit is squared.
        return bool(prediction["answer"]) and prediction["score"] >= CLEAR_SCORE**2

    def agree(self, one: Prediction, other: Prediction) -> float:
        return overlap_f1(one["answer"], other["answer"])


class AnswerReporter(Reporter):
    mistake_score = "the share of the answer that is wrong, times the probability that the model gave it"

    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        return f"{' '.join(prediction['answer'].split()) or NO_ANSWER}\t{prediction['score']:.4f}"

    def answers(self, examples: list[Example], predictions: list[Prediction]) -> list[tuple[Any, Any]]:
        return [(_golds(e)[0], p["answer"]) for e, p in zip(examples, predictions, strict=True)]

    def mistakes(self, examples: list[Example], predictions: list[Prediction]) -> Iterator[Mistake]:
        for example, prediction in zip(examples, predictions, strict=True):
            if miss := 1 - max(overlap_f1(prediction["answer"], gold) for gold in _golds(example)):
                yield miss * prediction["score"], example, _golds(example)[0], prediction["answer"]


class Answer(Task):
    """`text` is the question, and `text_b` the context."""

    name = "answer"
    metric = "f1"
    pair = True
    per_token = gives_probabilities = reads_windows = True
    default_length = 384
    default_batch = 8
    options = ("min_score",)
    architecture = "ForQuestionAnswering"
    reader_class, scorer_class, reporter_class = AnswerReader, AnswerScorer, AnswerReporter

    @classmethod
    def foreign_card(cls, card: Card, about: str) -> Card:
        return card.with_flags(pair=False, abstain=bool(re.search(r"squad[-_ ]?v?2", about)))

    def rows(self, example: Example) -> list[Row]:
        asked, context = self.texts(example)
        whole = self.encode(asked)
        question = whole[: question_limit(self.length)]
        ids, spans = self.tokenizer.encode_with_spans(context or "")
        capacity, rows = self.room_in_pair - len(question), []
        for start in window_starts(len(ids), capacity, overlap_for(self.card)):
            row = self.row(question, ids[start : start + capacity])
            row.offset, row.spans, row.truncated = start, spans[start : start + capacity], question != whole
            rows.append(row)
        return rows

    def samples(self, example: Example) -> list[Sample]:
        text, start = example.target[0] if example.target else ("", 0)
        start, end = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
        samples = []
        for row in self.rows(example):
            inside = [i + row.segment_b_start for i, (a, b) in enumerate(row.spans) if a < end and b > start]
            whole = inside and row.spans[0][0] <= start and end <= row.spans[-1][1]
            # A window without the whole answer points at [CLS].
            first, last = (inside[0], inside[-1]) if whole else (0, 0)
            samples.append(Sample([row], {"start": first, "end": last}))
        return samples

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        longest = [min(self.card.max_answer, len(row.ids)) for row in rows]
        spans, no_answers = zip(*map(_candidates, rows, outputs, longest), strict=True)
        best, no_answer = max(spans, key=lambda span: span.logit), min(no_answers)
        if best.logit == -np.inf or (self.card.no_answer and no_answer.logit > best.logit):
            best = no_answer
        answer = (example.text_b or "")[best.start : best.end]
        return {"answer": answer, "start": best.start, "end": best.end, "score": float(best.probability)}

    def decode_text(self, example: Example, outputs: list[Arrays]) -> Prediction:
        context = example.text_b or ""
        start, end = character_offsets(context, outputs[0]["span"]).tolist()
        return {"answer": context[start:end], "start": start, "end": end, "score": float(outputs[0]["score"])}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        return prediction if prediction["score"] >= min_score else {**prediction, "answer": "", "start": 0, "end": 0}
