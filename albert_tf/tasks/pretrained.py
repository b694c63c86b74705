"""What the pre-training heads answer: masked words, and the order of two sentences."""

from typing import Any, ClassVar

import numpy as np

from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Arrays, Example, Prediction, Row
from albert_tf.tasks.reading.reader import Reader
from albert_tf.tasks.scoring.reporter import NO_ANSWER, Reporter
from albert_tf.tasks.scoring.scorer import Scorer
from albert_tf.text.tokenizer import MASK_TEXT, Span

MAX_MASKS = 20
SUGGESTIONS = 5


class PretrainingTask(Task):
    """A task that a pre-training head answers. It is scored on raw text."""

    head: ClassVar[str]

    @classmethod
    def is_trained_in(cls, card: Card) -> bool:
        return not card.is_finetuned and cls.head in card.heads

    def right_answers(self, outputs: Arrays, masked_words: np.ndarray, swapped: int) -> list[bool]:
        """Returns whether each of the model's best guesses for one pre-training row is right."""
        raise NotImplementedError


def format_masks(masks: list[list[dict[str, Any]]]) -> str:
    lines = ["  ".join(f"{guess['token']} ({guess['score']:.2f})" for guess in mask) for mask in masks]
    return " | ".join(line or NO_ANSWER for line in lines) or "(no [MASK] in the text)"


class FillMaskReader(Reader):
    def from_sentences(self, text: str, following: tuple[str, str]) -> Example:
        words = text.replace(MASK_TEXT, "").split()
        while len(words) > 1 and len(self.task.encode(" ".join(words))) > self.task.length - 4:
            words = words[: len(words) * 3 // 4]
        middle = len(words) // 2
        return Example(" ".join([*words[:middle], MASK_TEXT, *words[middle + 1 :]]))


class FillMaskScorer(Scorer):
    def compared_outputs(self, row: Row, outputs: Arrays) -> np.ndarray:
        return outputs["scores"][: row.ids.count(self.task.tokenizer.special.mask)].ravel()

    def agree(self, one: Prediction, other: Prediction) -> float:
        # Near ties swap freely, so the first choice need only be among the other's five.
        pairs = zip(one["masks"], other["masks"], strict=True)
        kept = [ours[0]["id"] in {choice["id"] for choice in theirs} for ours, theirs in pairs]
        return float(np.mean(kept)) if kept else 1.0


class FillMaskReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        return format_masks(prediction["masks"])


class FillMask(PretrainingTask):
    name = "fill-mask"
    head = "mlm"
    options = ("top", "min_score")
    needs_marked_text = True
    reader_class, scorer_class, reporter_class = FillMaskReader, FillMaskScorer, FillMaskReporter

    def _mask_count(self, row: Row) -> int:
        return row.ids.count(self.tokenizer.special.mask)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode_with_masks(text)

    def offsets(self, text: str) -> list[Span]:
        spans, done = list[Span](), 0
        for part in text.split(MASK_TEXT):
            spans += [(done + start, done + end) for start, end in super().offsets(part)]
            done += len(part) + len(MASK_TEXT)
            spans.append((done - len(MASK_TEXT), done))
        return spans[:-1]

    def rows(self, example: Example) -> list[Row]:
        typed = example.text.count(MASK_TEXT) + (example.text_b or "").count(MASK_TEXT)
        if typed > MAX_MASKS:
            raise AlbertError(f"{example.where}: {typed} masks; the limit is {MAX_MASKS} in one text")
        rows = super().rows(example)
        if self._mask_count(rows[0]) < typed:
            raise AlbertError(f"{example.where}: a [MASK] lies past the limit of {self.length} tokens")
        return rows

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        masks = []
        for index in range(self._mask_count(rows[0])):
            ids, scores = (outputs[0][key][index].tolist() for key in ("token_ids", "scores"))
            tokens = [self.tokenizer.plain_text(token) for token in self.tokenizer.tokens(ids)]
            found = zip(ids, tokens, scores, strict=True)
            masks.append([{"id": id_, "token": token, "score": score} for id_, token, score in found])
        return {"masks": masks}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        masks = [[guess for guess in mask[:top] if guess["score"] >= min_score] for mask in prediction["masks"]]
        return {"masks": masks}

    def right_answers(self, outputs: Arrays, masked_words: np.ndarray, swapped: int) -> list[bool]:
        return list(outputs["token_ids"][: len(masked_words), 0] == masked_words)


class OrderScorer(Scorer):
    def agree(self, one: Prediction, other: Prediction) -> float:
        return 1 - abs(one["in_order"] - other["in_order"])


class OrderReporter(Reporter):
    def format_line(self, prediction: Prediction, all_scores: bool) -> str:
        return f"{prediction['in_order']:.6g}"


class Order(PretrainingTask):
    name = "order"
    head = "sop"
    pair = True
    scorer_class, reporter_class = OrderScorer, OrderReporter

    @classmethod
    def how_to_train(cls, model: str, card: Card) -> str | None:
        if card.is_finetuned:
            return None
        return (
            f"{model} has no trained sentence-order head (sop_classifier); fit one with: "
            f"albert-tf pretrain --from {model} --only-order-head --corpus YOUR_TEXT"
        )

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        return {"in_order": float(outputs[0]["scores"][0])}

    def right_answers(self, outputs: Arrays, masked_words: np.ndarray, swapped: int) -> list[bool]:
        return [outputs["scores"].argmax() == swapped]
