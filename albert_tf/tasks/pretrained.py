"""What the pre-training heads answer: masked words, and the order of two sentences."""

import numpy as np

from albert_tf.errors import AlbertError
from albert_tf.tasks.base import Arrays, Example, Prediction, Row, Task
from albert_tf.text.tokenizer import MASK, WORD_START

MAX_MASKS = 20
SUGGESTIONS = 5


class FillMask(Task):
    name = "fill-mask"
    answer_limits = ("top", "min_score")

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode_with_masks(text)

    def rows(self, example: Example) -> list[Row]:
        typed = example.text.count("[MASK]") + (example.text_b or "").count("[MASK]")
        if typed > MAX_MASKS:
            raise AlbertError(f"{example.where}: {typed} masks; the limit is {MAX_MASKS} in one text")
        rows = super().rows(example)
        if rows[0].ids.count(MASK) < typed:
            raise AlbertError(f"{example.where}: a [MASK] lies past the limit of {self.length} pieces")
        return rows

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        masks = []
        for index in range(rows[0].ids.count(MASK)):
            ids, scores = (outputs[0][key][index].tolist() for key in ("token_ids", "scores"))
            tokens = [piece.replace(WORD_START, "") for piece in self.tokenizer.pieces(ids)]
            found = zip(ids, tokens, scores, strict=True)
            masks.append([{"id": id_, "token": token, "score": score} for id_, token, score in found])
        return {"masks": masks}

    def limit(self, prediction: Prediction, top: int | None, min_score: float) -> Prediction:
        masks = [[guess for guess in mask[:top] if guess["score"] >= min_score] for mask in prediction["masks"]]
        return {"masks": masks}

    def agree(self, one: Prediction, other: Prediction) -> float:
        # Near ties swap freely, so the first choice need only be among the other's five.
        pairs = zip(one["masks"], other["masks"], strict=True)
        kept = [ours[0]["id"] in {choice["id"] for choice in theirs} for ours, theirs in pairs]
        return float(np.mean(kept)) if kept else 1.0


class Order(Task):
    name = "order"
    pair = True

    def decode(self, example: Example, rows: list[Row], outputs: list[Arrays]) -> Prediction:
        return {"in_order": float(outputs[0]["scores"][0])}

    def agree(self, one: Prediction, other: Prediction) -> float:
        return 1 - abs(one["in_order"] - other["in_order"])
